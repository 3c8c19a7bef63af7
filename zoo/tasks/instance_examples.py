"""Training blocks for the instance models, from annotated rooms.

The two `*_tables` functions run once per room, and their results are cached. The `*_example`
functions then draw one block from such a table.
"""

import numpy as np

from zoo.datasets.cache import Arrays
from zoo.datasets.rooms import Room
from zoo.errors import InputError
from zoo.geometry.patch_rows import PLACE, TRAITS, patch_rows, take_rows
from zoo.geometry.patches import Patches, over_segment
from zoo.geometry.poses import turn
from zoo.geometry.room_blocks import (
    cells,
    nearest_patches,
    point_blocks,
    point_channels,
    room_extent,
)
from zoo.geometry.scans import Scan
from zoo.tasks.predictor import Options

_SPARSEST_BLOCK = 100
_MOST_POINTS = 4_000_000
"""Over all the versions of one room."""
_JOINED = (0.0, 0.3, 0.6, 0.9)
"""The shares of an object's inner contacts that are already joined, as in a second pass."""
_FUNCTIONS = 8


def point_tables(room: Room, options: Options, size: float, overlap: int, points: int) -> Arrays:
    """ "points" float16 [blocks,points,9] and their "objects" [blocks,points]."""
    scan, instances = room.scan(options.up, options.unit)
    rng, extent = np.random.default_rng(0), room_extent(scan)
    if room.channels is not None:
        rows = np.resize(rng.permutation(len(instances)), points)
        return {"points": room.channels[None, rows], "objects": instances[None, rows]}
    blocks = [
        np.resize(rng.permutation(rows), points)
        for rows in point_blocks(scan, size, overlap)
        if np.count_nonzero(instances[rows] >= 0) >= _SPARSEST_BLOCK
    ]
    if not blocks:
        raise InputError(room.shape.source, f"no block has {_SPARSEST_BLOCK} annotated points")
    return {
        "points": np.stack([point_channels(scan, b, extent).astype(np.float16) for b in blocks]),
        "objects": instances[np.stack(blocks)],
    }


def point_example(tables: Arrays, block: int, rng: np.random.Generator) -> Arrays:
    """The paper's example: a block, and the indicator of a random proper subset of its objects."""
    objects = tables["objects"][block]
    ids = rng.permutation(np.unique(objects[objects >= 0]))
    subset = ids[: np.clip(rng.binomial(len(ids), 0.5), 1, max(len(ids) - 1, 1))]
    return {
        "points": tables["points"][block].astype(np.float32),
        "functions": np.isin(objects, subset)[:, None].astype(np.float32),
        "weights": ((objects >= 0) / len(objects)).astype(np.float32),
    }


def patch_tables(room: Room, options: Options, versions: int) -> Arrays:
    """The patches of several versions of a room: turned, stretched, thinned, lit anew or unlit.

    Returns:
        "rows" [P,C], "reach" [P,18], "objects" [P] and "weights" [P] of all the versions, end to
        end; "starts", where each begins; and "blocks", the room's square metres of floor.
    """
    from scipy.sparse import coo_array

    scan, instances = room.scan(options.up, options.unit)
    known = instances >= 0
    objects = np.where(known, np.unique(instances * known, return_inverse=True)[1] + 1, 0)
    rng = np.random.default_rng([len(objects), int(objects.sum()), int(np.ptp(scan.points) * 1e3)])
    tables, phase = [], int(rng.integers(4))
    for version in range(int(np.clip(_MOST_POINTS // len(objects), 1, versions))):
        varied, kept = _varied(scan, (version + phase) % 4 > 0, rng)
        patches, owners = over_segment(varied.points, varied.colours, rng.lognormal(-0.7, 0.3))
        for share in _JOINED:
            counts = coo_array((np.ones(len(owners)), (owners, objects[kept]))).tocsr()
            groups = _partly_joined(patches, counts.argmax(axis=1), share, rng)
            counts = coo_array((np.ones(len(owners)), (groups[owners], objects[kept]))).tocsr()
            purity = counts.max(axis=1).toarray().ravel() / counts.sum(axis=1)
            tables.append(_table(patches.joined(groups), counts.argmax(axis=1), purity))
    return {
        **{key: np.concatenate([table[key] for table in tables]) for key in tables[0]},
        "starts": np.cumsum([0, *(len(table["rows"]) for table in tables)]),
        "blocks": np.array(len(cells(scan.points[:, :2], 1.0))),
    }


def patch_example(tables: Arrays, size: int, noise: float, rng: np.random.Generator) -> Arrays:
    """The `size` patches around a random one, with the indicators of some of their objects."""
    version = rng.integers(len(tables["starts"]) - 1)
    span = slice(*tables["starts"][version : version + 2])
    rows, reach, objects, weights = (
        tables[k][span] for k in ("rows", "reach", "objects", "weights")
    )
    chosen = nearest_patches(reach, rows[rng.integers(len(rows)), :2], size)
    block, objects, weights = take_rows(rows, chosen), objects[chosen], weights[chosen]
    # All but the flag for colour, once for the block and once for each patch.
    shifts = rng.standard_normal((len(block) + 1, TRAITS - 1), np.float32)
    block[:, PLACE : PLACE + TRAITS - 1] += noise * (shifts[0] + shifts[1:])
    shown = np.resize(rng.permutation(np.unique(objects)), _FUNCTIONS)
    example = {
        "points": block,
        "objects": objects,
        "weights": weights,
        "functions": ((objects[:, None] == shown) & (shown > 0)).astype(np.float32),
    }
    padded = {key: np.zeros((size, *part.shape[1:]), part.dtype) for key, part in example.items()}
    for key, part in example.items():
        padded[key][: len(part)] = part
    return {**padded, "counts": np.array(len(block), np.int32)}


def _varied(scan: Scan, coloured: bool, rng: np.random.Generator) -> tuple[Scan, np.ndarray]:
    """Another scan that the same room might have given, and the rows that it keeps."""
    kept = np.flatnonzero(rng.random(len(scan.points)) < rng.uniform(0.6, 1.2))
    scan = scan.part(kept := kept if len(kept) else np.arange(len(scan.points)))
    change = turn("z", rng.uniform(0, 2 * np.pi, 1))[0] * rng.uniform(0.85, 1.15, 3)
    colours = None
    if coloured and scan.colours is not None:
        light = 255 * np.linspace(0, 1, 256) ** rng.uniform(0.7, 1.4) * rng.uniform(0.7, 1)
        colours = light.astype(np.uint8)[scan.colours]
    return Scan(scan.points @ change.astype(np.float32), colours, scan.elements), kept


def _partly_joined(
    patches: Patches, objects: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Groups [P] within objects, across roughly the smoothest `share` of their inner contacts."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components, dijkstra

    count, (a, b) = len(patches), patches.pairs.T
    inner = (objects[a] == objects[b]) & (objects[a] > 0)
    seeds = np.flatnonzero(rng.random(count) < rng.uniform(0.1, 0.4))
    if not share or not inner.any() or not len(seeds):
        return np.arange(count)
    a, b, borders = a[inner], b[inner], patches.borders[inner]
    costs = (borders[:, 4:7] @ [1, 2, 5] / borders[:, 0] + 0.05) * rng.lognormal(0, 0.8, len(a))
    # Growing from seeds leaves large pieces of one object apart. Without them, the network would
    # learn that two large patches are never one.
    graph = coo_array((costs, (a, b)), (count, count)).tocsr()
    sources = dijkstra(graph, False, seeds, return_predecessors=True, min_only=True)[2]
    joined = (sources[a] == sources[b]) & (costs < np.quantile(costs, share))
    graph = coo_array((costs[joined], (a[joined], b[joined])), (count, count)).tocsr()
    return connected_components(graph, directed=False)[1]


def _table(patches: Patches, objects: np.ndarray, purity: np.ndarray) -> Arrays:
    # Recall counts objects, so a patch matters by its share of its own.
    shares = patches.areas / np.bincount(objects, patches.areas)[objects]
    weights = np.sqrt(shares) * np.maximum(2 * purity - 1, 0) * (objects > 0)
    order = np.argsort(-patches.areas, kind="stable")
    return {
        "rows": take_rows(patch_rows(patches), order),
        "reach": patches.reach[order].astype(np.float32),
        "objects": objects[order].astype(np.int32),
        "weights": weights[order].astype(np.float32),
    }
