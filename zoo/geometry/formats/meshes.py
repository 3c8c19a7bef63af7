"""From a file's faces to a `Shape`'s triangles, and back.

C counts the corners of all faces together.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from zoo.geometry.formats.checks import FormatError, check_counts
from zoo.geometry.formats.text import runs
from zoo.geometry.shape import Shape

_CHUNK = 2**18


def joined(parts: Sequence[np.ndarray], dtype: type, *row: int) -> np.ndarray:
    """Any number of arrays [n,*row], one after another."""
    return np.concatenate([np.empty((0, *row), dtype), *parts], dtype=dtype, casting="unsafe")


def vertex_indices(corners: np.ndarray, count: int, base: int = 0) -> np.ndarray:
    """The corners as int32, once each is known to be one of `count` vertices.

    `base` is the number that the file gives its first vertex.
    """
    if corners.size and (corners.min() < 0 or corners.max() >= count):
        wrong = int(corners[(corners < 0) | (corners >= count)][0]) + base
        raise FormatError(
            f"a face names vertex {wrong}, which does not exist: there are {count:,} vertices"
        )
    return corners.astype(np.int32, copy=False)


def with_faces(
    cloud: Shape, corners: np.ndarray, sizes: np.ndarray, labels: np.ndarray | None = None
) -> Shape:
    """A mesh on a cloud's points.

    Args:
        cloud: The vertices. Their labels pass to the faces, unless those have their own.
        corners: Integer [C], the vertices of one face after another.
        sizes: Integer [F], how many corners each face has.
        labels: Integer [F].
    """
    if not len(sizes):
        return cloud
    check_counts(faces=len(sizes))
    corners = vertex_indices(corners, len(cloud.points))
    if (sizes == 3).all():
        mesh = replace(cloud, triangles=np.ascontiguousarray(corners.reshape(-1, 3)))
    else:
        triangles, faces = _triangulate(cloud.points, corners, sizes.astype(np.int64))
        mesh = replace(cloud, triangles=triangles, triangle_faces=faces)
    if labels is None and cloud.labels is not None:
        labels = majority(cloud.labels[corners], sizes)
    return replace(mesh, labels=labels)


def with_labels(shape: Shape, labels: np.ndarray) -> Shape:
    """The shape with one label for each element, from as many or from one for each vertex."""
    if len(labels) == shape.element_count:
        return replace(shape, labels=labels)
    if len(labels) == len(shape.points):
        corners, sizes = polygons(shape)
        return replace(shape, labels=majority(labels[corners], sizes))
    held = f"{len(shape.points)} points"
    if shape.is_mesh:
        held = f"{shape.face_count} faces (and {len(shape.points)} vertices)"
    raise FormatError(f"it has {len(labels)} labels, but the shape has {held}")


def majority(votes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each face's commonest label [F] among its corners' [C].

    A tie goes to the lowest id that is an annotation, so the order of the corners never matters.
    """
    if (sizes == 3).all():
        ranked = np.sort(np.maximum(votes, -1).reshape(-1, 3), axis=1)
        low, middle, high = ranked[:, 0], ranked[:, 1], ranked[:, 2]
        return np.where((middle == high) | (low < 0), middle, low)
    ids, votes = np.unique(np.maximum(votes, -1), return_inverse=True)
    keys = np.repeat(np.arange(len(sizes)), sizes) * len(ids) + votes
    keys, counts = np.unique(keys, return_counts=True)
    faces, labels = keys // len(ids), ids[keys % len(ids)]
    order = np.lexsort((labels < 0, -counts, faces))
    best = order[np.diff(faces, prepend=-1) > 0]
    result = np.full(len(sizes), -1)
    result[faces[best]] = labels[best]
    return result


def polygons(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """The faces as their file had them: corners [C] and sizes [F]."""
    triangles, faces = shape.triangles, shape.triangle_faces
    if faces is None:
        return triangles.ravel(), np.full(len(triangles), 3)
    counts = np.bincount(faces)
    first = np.cumsum(counts) - counts
    sizes, starts = counts + 2, first + 2 * np.arange(len(counts))
    corners = np.empty(sizes.sum(), triangles.dtype)
    corners[starts], corners[starts + 1] = triangles[first, 0], triangles[first, 1]
    corners[runs(starts + 2, counts)] = triangles[:, 2]
    fanned = (triangles[1:, 0] == triangles[:-1, 0]) & (triangles[1:, 1] == triangles[:-1, 2])
    for face in np.unique(faces[1:][~fanned & (faces[1:] == faces[:-1])]):
        outline = _outline(triangles[first[face] : first[face] + counts[face]])
        corners[starts[face] : starts[face] + sizes[face]] = outline
    return corners, sizes


def unstrip(corners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Triangles [T,3] from strips, which end with their row or at an index of -1."""
    corners = np.insert(corners.astype(np.int64), np.cumsum(sizes, dtype=np.int64), -1)
    places = np.arange(len(corners))
    odd = (places - np.maximum.accumulate(np.where(corners == -1, places, -1)))[:-2] % 2 == 0
    a, b, c = corners[:-2], corners[1:-1], corners[2:]
    triangles = np.stack([np.where(odd, b, a), np.where(odd, a, b), c], axis=1)
    return triangles[(triangles != -1).all(axis=1)]


def weld(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct points [N,3] of float corners [C,3] in order of first use, and indices [C]."""
    key = np.zeros(len(corners), np.uint64)
    for axis in range(3):
        # Adding zero makes -0.0 and 0.0 the same bits.
        key ^= np.add(corners[:, axis], 0.0, dtype=np.float64).view(np.uint64)
        key ^= key >> np.uint64(29)
        key *= np.uint64(0x9E3779B97F4A7C15)
    # With each corner's index in the low bits, a plain sort serves as a stable argsort.
    low = np.uint64(2 ** len(corners).bit_length() - 1)
    key &= ~low
    key |= np.arange(len(corners), dtype=np.uint32)
    key.sort()
    order = (key & low).astype(np.int32)
    key &= ~low
    leaders = np.flatnonzero(np.concatenate([[True], key[1:] != key[:-1]]))
    del key
    owner = np.empty_like(order)
    owner[order] = np.repeat(order[leaders], np.diff(leaders, append=len(order)))
    clash = np.zeros(len(corners), bool)
    for axis in range(3):
        clash |= corners[:, axis] != corners[owner, axis]
    rows = np.flatnonzero(clash)
    _, first, group = np.unique(corners[rows], return_index=True, return_inverse=True, axis=0)
    owner[rows] = rows[first[group.ravel()]]
    used = owner == np.arange(len(owner), dtype=np.int32)
    return corners[used].astype(np.float64), (np.cumsum(used, dtype=np.int32) - 1)[owner]


def _triangulate(
    points: np.ndarray, corners: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Triangles [T,3] and their faces [T]. A face of under three corners keeps its place."""
    if not len(corners):
        raise FormatError("no face has any corners")
    counts = np.maximum(sizes - 2, 1)
    check_counts(faces=int(counts.sum()) // 2)
    starts, first = np.cumsum(sizes) - sizes, np.cumsum(counts) - counts
    faces = np.repeat(np.arange(len(sizes), dtype=np.int32), counts)
    triangles = np.empty((len(faces), 3), np.int32)
    normals = np.empty((len(faces), 3), np.float32)
    for start in range(0, len(faces), _CHUNK):
        rows = slice(start, start + _CHUNK)
        face = faces[rows]
        step = np.arange(start, start + len(face)) - first[face]
        fan = np.stack([np.zeros_like(step), step + 1, step + 2], axis=1)
        fan = starts[face, None] + np.minimum(fan, sizes[face, None] - 1)
        triangles[rows] = corners[np.maximum(fan, 0)]
        a, b, c = points[triangles[rows].T]
        normals[rows] = np.cross(b - a, c - a)

    # A fan covers a concave face wrongly, and then one of its triangles faces backwards.
    facing = np.add.reduceat(normals, first)
    facing /= np.abs(facing).max(axis=1, keepdims=True).clip(min=1e-37)
    areas = np.einsum("td,td->t", normals, facing[faces])
    concave = np.minimum.reduceat(areas, first) < -1e-6 * np.add.reduceat(areas, first)
    quads = np.flatnonzero(concave & (sizes == 4))
    triangles[first[quads]] = corners[starts[quads, None] + [1, 2, 3]]
    triangles[first[quads] + 1] = corners[starts[quads, None] + [1, 3, 0]]
    for index in np.flatnonzero(concave & (sizes > 4)):
        ring = corners[starts[index] : starts[index] + sizes[index]]
        rows = slice(first[index], first[index] + counts[index])
        triangles[rows] = ring[_clip_ears(points[ring], facing[index])]
    return triangles, faces


def _clip_ears(ring: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Indices [n-2,3] into a polygon's corners [n,3], wound as the polygon is."""
    import mapbox_earcut

    axis = int(np.abs(normal).argmax())
    flat = np.ascontiguousarray((ring - ring[0])[:, [(axis + 1) % 3, (axis + 2) % 3]])
    ears = mapbox_earcut.triangulate_float64(flat, np.array([len(ring)], np.uint32))
    # Corners on a straight edge may be left out; triangles with no area fill their places.
    result = np.zeros((len(ring) - 2, 3), np.int64)
    result[: len(ears) // 3] = np.sort(ears.reshape(-1, 3), axis=1)
    return result


def _outline(triangles: np.ndarray) -> list[int]:
    """The n+2 corners around n triangles [n,3] that tile one polygon."""
    onward: dict[int, list[int]] = {}
    for a, b, c in triangles.tolist():
        for start, end in ((a, b), (b, c), (c, a)):
            if start in onward.get(end, ()):
                onward[end].remove(start)
            elif start != end:
                onward.setdefault(start, []).append(end)
    # Hierholzer's walk, since an outline may pass through a corner twice.
    path, ring = [int(triangles[0, 0])], []
    while path:
        if onward.get(path[-1]):
            path.append(onward[path[-1]].pop())
        else:
            ring.append(path.pop())
    ring.reverse()
    return (ring + ring[-1:] * len(triangles) * 3)[: len(triangles) + 2]
