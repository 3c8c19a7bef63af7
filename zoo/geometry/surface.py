"""A bounded, evenly spaced stand-in for any mesh or cloud, on which spectra are affordable.

The stand-in is built from positions in sorted order, so the order of a file's vertices and faces
changes nothing. Points are grouped along the surface and never through space: an arm that touches
the body stays apart from it.

Dimension letters: P points of the stand-in, D points of the denser surface that they summarise.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from zoo.errors import InputError
from zoo.geometry.sampling import sample, triangle_vectors
from zoo.geometry.shape import Shape

MIN_POINTS = 20
_DENSE_POINTS = 60_000
_MAX_TRIANGLES = 400_000
_MAX_PIECES = 64
_NEIGHBOURS = 10


@dataclass(frozen=True, eq=False)
class Surface:
    """A stand-in, in the coordinates of its shape less `origin`.

    Attributes:
        origin: float64 [3].
        points: [P,3].
        triangles: Integer [T,3]; empty where the shape is a cloud or was treated as one.
        normals: [P,3], of unit length, and outward where the surface has an outside.
        dense: [D,3].
        cells: Integer [D], the point that stands for each dense point.
    """

    origin: np.ndarray
    points: np.ndarray
    triangles: np.ndarray
    normals: np.ndarray
    dense: np.ndarray
    cells: np.ndarray


def surface_of(shape: Shape, count: int) -> Surface:
    """A stand-in of about `count` points; a cloud keeps up to twice as many, having no edges."""
    origin = shape.bounds.mean(axis=0)
    if shape.is_mesh:
        surface = _of_mesh(shape, origin, count)
        if surface is not None:
            return surface
    return _of_cloud(shape, origin, 2 * count)


def edge_graph(points: np.ndarray, edges: np.ndarray) -> sparse.csr_array:
    """The symmetric matrix [N,N] of the lengths of edges [n,2], which may repeat."""
    rows, columns = _adjacency(len(points), edges).nonzero()
    lengths = np.linalg.norm(points[rows] - points[columns], axis=1)
    # SciPy reads a stored zero as no edge.
    return sparse.csr_array((lengths + 1e-30, (rows, columns)), shape=(len(points),) * 2)


def triangle_edges(triangles: np.ndarray) -> np.ndarray:
    """The directed edges [3T,2] of triangles [T,3], three in a row for each."""
    return triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Rows scaled to unit length; rows of zeros stay."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def _of_mesh(shape: Shape, origin: np.ndarray, count: int) -> Surface | None:
    """None for a mesh so broken into crumbs that its edges say nothing of its form."""
    whole = shape.triangles[shape.finite[shape.triangles].all(axis=1)]
    points, triangles = _welded(np.nan_to_num(shape.points - origin, posinf=0, neginf=0), whole)
    area = _vertex_areas(points, triangles).sum() if len(triangles) else 0.0
    if not area:
        raise InputError(shape.source, "no face has any area")
    if len(points) > _DENSE_POINTS:
        points, triangles = _thinned(points, triangles, np.sqrt(2 * area / _DENSE_POINTS))
    if not len(triangles):
        return None
    points, triangles = _subdivided(points, triangles, 1.2 * np.sqrt(area / count))

    pieces = _pieces(len(points), triangle_edges(triangles))
    shares = np.bincount(pieces, _vertex_areas(points, triangles)) / area
    large = np.argsort(-shares)[:_MAX_PIECES]
    large = large[shares[large] > 8 / count]
    if shares[large].sum() < 0.9:
        return None
    points, triangles = _welded(points, triangles[np.isin(pieces[triangles[:, 0]], large)])
    triangles = _wound_outward(points, triangles)

    graph = edge_graph(points, triangle_edges(triangles))
    seeds, cells = _voronoi(points, graph, _vertex_areas(points, triangles), count)
    coarse = _distinct(cells[triangles])
    used, coarse = np.unique(coarse, return_inverse=True)
    if len(used) < 0.8 * len(seeds):  # Wires and rods too thin to keep a triangle.
        return None
    seeds = seeds[used]
    cells = _nearest_seed(points, graph, seeds)
    vectors = triangle_vectors(Shape(points, triangles))[1]
    normals = _sums(cells[triangles].ravel(), vectors.repeat(3, axis=0), len(seeds))
    return Surface(origin, points[seeds], coarse.reshape(-1, 3), unit(normals), points, cells)


def _of_cloud(shape: Shape, origin: np.ndarray, count: int) -> Surface:
    drawn = sample(replace(shape, triangle_faces=None), min(_DENSE_POINTS, 8 * count))
    points = np.unique(drawn.points - origin, axis=0)
    if len(points) > 2 * MIN_POINTS:
        # A scan's stray points would claim the area of all the emptiness around them.
        reach = KDTree(points).query(points, [_NEIGHBOURS + 1])[0][:, 0]
        points = points[reach <= 3 * np.quantile(reach, 0.9)]
    if len(points) < MIN_POINTS:
        cause = f"has {len(points)} distinct points; a spectrum needs at least {MIN_POINTS}"
        raise InputError(shape.source, cause)
    distances, near = KDTree(points).query(points, _NEIGHBOURS + 1)
    edges = np.stack([near[:, :1].repeat(_NEIGHBOURS, axis=1), near[:, 1:]], -1).reshape(-1, 2)
    graph = edge_graph(points, edges)
    seeds, cells = _voronoi(points, graph, distances[:, -1] ** 2, count)
    normals = _cloud_normals(points, near, edges)[seeds]
    return Surface(origin, points[seeds], np.zeros((0, 3), int), normals, points, cells)


def _adjacency(count: int, edges: np.ndarray) -> sparse.csr_array:
    half = sparse.csr_array((np.ones(len(edges), bool), tuple(edges.T)), shape=(count, count))
    return half + half.T


def _pieces(count: int, edges: np.ndarray) -> np.ndarray:
    return csgraph.connected_components(_adjacency(count, edges), directed=False)[1]


def _sums(groups: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    return np.stack([np.bincount(groups, column, count) for column in rows.T], axis=1)


def _vertex_areas(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    areas = np.linalg.norm(triangle_vectors(Shape(points, triangles))[1], axis=1)
    return np.bincount(triangles.ravel(), areas.repeat(3), len(points)) / 3


def _groups(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One index for each distinct row, in sorted order, and each row's place among those."""
    order = np.lexsort(rows.T)
    fresh = np.ones(len(rows), bool)
    fresh[1:] = np.diff(rows[order], axis=0).any(axis=1)
    places = np.empty(len(rows), np.int32)
    places[order] = np.cumsum(fresh) - 1
    return order[fresh], places


def _distinct(triangles: np.ndarray) -> np.ndarray:
    """Without repeated or collapsed triangles, in an order that ignores the given one."""
    triangles = triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]
    triangles = triangles[_groups(np.sort(triangles, axis=1))[0]]
    return np.take_along_axis(triangles, (triangles.argmin(axis=1)[:, None] + [0, 1, 2]) % 3, 1)


def _welded(points: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Joins equal vertices, which turns a soup into a mesh, and drops the unreferenced."""
    first, places = _groups(np.round(points / (1e-7 * np.abs(points).max() or 1.0)))
    triangles = _distinct(places[triangles])
    used = np.bincount(triangles.ravel(), minlength=len(first)) > 0
    return points[first[used]], (np.cumsum(used, dtype=np.int32) - 1)[triangles]


def _thinned(
    points: np.ndarray, triangles: np.ndarray, cell: float
) -> tuple[np.ndarray, np.ndarray]:
    """Collapses each connected patch within a grid cell to its mean."""
    boxes = _groups(np.floor(points / cell))[1]
    edges = triangle_edges(triangles)
    patches = _pieces(len(points), edges[boxes[edges[:, 0]] == boxes[edges[:, 1]]])
    means = _sums(patches, points, 0) / np.bincount(patches)[:, None]
    return _welded(means, patches[triangles])


def _subdivided(
    points: np.ndarray, triangles: np.ndarray, longest: float
) -> tuple[np.ndarray, np.ndarray]:
    """Halves edges until none is too long. Both sides of an edge cut it alike."""
    corners, done, total = points[triangles], [], len(triangles)
    while len(corners):
        lengths = np.linalg.norm(corners - np.roll(corners, -1, axis=1), axis=2)
        long = lengths.max(axis=1) > longest
        total += long.sum()
        if total > len(triangles) + _MAX_TRIANGLES:  # Slivers multiply fastest.
            return _subdivided(points, triangles, 2 * longest)
        done.append(corners[~long])
        turn = (lengths[long].argmax(axis=1)[:, None] + [0, 1, 2]) % 3
        a, b, c = np.take_along_axis(corners[long], turn[..., None], axis=1).transpose(1, 0, 2)
        middle = (a + b) / 2
        corners = np.concatenate([np.stack([a, middle, c], 1), np.stack([middle, b, c], 1)])
    soup = np.concatenate(done).reshape(-1, 3)
    return _welded(soup, np.arange(len(soup)).reshape(-1, 3))


def _wound_outward(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Winds neighbours alike, and each patch so that it faces away from its own centre."""
    edges = triangle_edges(triangles)
    places = _groups(np.sort(edges, axis=1))[1]
    shared = np.flatnonzero(np.bincount(places)[places] == 2)
    one, other = shared[np.argsort(places[shared], kind="stable")].reshape(-1, 2).T
    clash = edges[one, 0] == edges[other, 0]
    signs = _outward(one // 3, other // 3, clash, *triangle_vectors(Shape(points, triangles)))
    return np.where(signs[:, None] < 0, triangles[:, ::-1], triangles)


def _outward(
    a: np.ndarray, b: np.ndarray, clash: np.ndarray, centres: np.ndarray, vectors: np.ndarray
) -> np.ndarray:
    """Signs [n] for vectors [n,3] at `centres`, given which neighbours a and b disagree."""
    # Each element has two sides, numbered i and i + count. Sides that meet form a sheet.
    count = len(centres)
    links = np.stack([a, b + clash * count], axis=1)
    sheets = _pieces(2 * count, np.concatenate([links, (links + count) % (2 * count)]))
    front, back = sheets[:count], sheets[count:]
    patches, signs = np.minimum(front, back), np.where(front <= back, 1, -1)
    means = _sums(patches, centres, 0) / np.maximum(np.bincount(patches), 1)[:, None]
    volumes = np.bincount(patches, signs * ((centres - means[patches]) * vectors).sum(axis=1))
    return np.where(volumes[patches] < 0, -signs, signs)


def _cloud_normals(points: np.ndarray, near: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Fits planes, then hands one side along the tree of the flattest edges (Hoppe et al.)."""
    spread = points[near] - points[near].mean(axis=1, keepdims=True)
    normals = np.linalg.eigh(spread.transpose(0, 2, 1) @ spread)[1][..., 0]
    a, b = edges.T
    steep = np.abs((unit(points[a] - points[b]) * normals[a]).sum(axis=1))
    cost = 1.001 - np.abs((normals[a] * normals[b]).sum(axis=1)) + steep
    count = len(points)
    tree = csgraph.minimum_spanning_tree(sparse.csr_array((cost, (a, b)), shape=(count, count)))
    a, b = tree.nonzero()
    clash = (normals[a] * normals[b]).sum(axis=1) < 0
    return normals * _outward(a, b, clash, points, normals)[:, None]


def _voronoi(
    points: np.ndarray, graph: sparse.csr_array, areas: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Seeds [P] spread evenly by area with Lloyd's iteration along the graph, and cells [D]."""
    if len(points) <= count:
        return np.arange(len(points)), np.arange(len(points))
    # Equal steps of area along a Z-order curve start the seeds nearly even.
    grid = ((points - points.min(axis=0)) / np.ptp(points, axis=0).max() * 1023).astype(np.int64)
    code = sum(((grid >> bit) & 1) @ [1, 2, 4] << 3 * bit for bit in range(10))
    order = np.argsort(code, kind="stable")
    swept = np.cumsum(areas[order])
    seeds = np.unique(order[np.searchsorted(swept, (np.arange(count) + 0.5) / count * swept[-1])])
    for _ in range(6):
        cells = _nearest_seed(points, graph, seeds)
        weights = np.bincount(cells, areas, len(seeds)) + 1e-300
        means = _sums(cells, points * areas[:, None], len(seeds)) / weights[:, None]
        order = np.lexsort([np.linalg.norm(points - means[cells], axis=1), cells])
        seeds = order[np.unique(cells[order], return_index=True)[1]]
    return seeds, _nearest_seed(points, graph, seeds)


def _nearest_seed(points: np.ndarray, graph: sparse.csr_array, seeds: np.ndarray) -> np.ndarray:
    """Along the graph, or through space for a piece that has no seed."""
    sources = csgraph.dijkstra(graph, indices=seeds, min_only=True, return_predecessors=True)[2]
    lost = sources < 0
    if lost.any():
        sources[lost] = seeds[KDTree(points[seeds]).query(points[lost])[1]]
    places = np.empty(len(points), np.int32)
    places[seeds] = np.arange(len(seeds))
    return places[sources]
