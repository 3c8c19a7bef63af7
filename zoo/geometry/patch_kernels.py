"""The compiled loops behind `zoo.geometry.patches`. Each is linear in the V voxels."""

import numba
import numpy as np

LEVELS = 4096


@numba.njit(cache=True, nogil=True)
def _root(parents: np.ndarray, item: int) -> int:
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item


@numba.njit(cache=True, nogil=True)
def grow_patches(
    neighbours: np.ndarray, costs: np.ndarray, tolerance: float, smallest: int
) -> np.ndarray:
    """Felzenszwalb and Huttenlocher's graph segmentation, with a counting sort of the links.

    Args:
        neighbours: int32 [V,J]. A voxel's own index stands for no link.
        costs: uint16 [V,J], below `LEVELS`.
        tolerance: How far, times a patch's size, a link may exceed the dearest one inside it.
        smallest: Patches of fewer voxels join their cheapest neighbour.

    Returns:
        int32 [V]: the patch of each voxel, numbered from 0 in order of appearance.
    """
    count, width = neighbours.shape
    levels = costs.ravel()
    starts = np.zeros(LEVELS + 1, np.int64)
    for level in levels:
        starts[level + 1] += 1
    starts = np.cumsum(starts)
    order = np.empty(len(levels), np.uint32)
    for place, level in enumerate(levels):
        order[starts[level]] = place
        starts[level] += 1

    parents = np.arange(count).astype(np.int32)
    sizes = np.ones(count, np.int32)
    limits = np.full(count, tolerance, np.float32)
    for tidying in (False, True):
        for link in order:
            row, slot = divmod(int(link), width)
            a, b = _root(parents, row), _root(parents, neighbours[row, slot])
            if a == b:
                continue
            if tidying:
                join = min(sizes[a], sizes[b]) < smallest
            else:
                join = levels[link] <= min(limits[a], limits[b])
            if join:
                if sizes[a] < sizes[b]:
                    a, b = b, a
                parents[b] = a
                sizes[a] += sizes[b]
                limits[a] = levels[link] + tolerance / sizes[a]

    patches = np.full(count, -1, np.int32)
    found = 0
    for voxel in range(count):
        root = _root(parents, voxel)
        if patches[root] < 0:
            patches[root] = found
            found += 1
        patches[voxel] = patches[root]
    return patches


@numba.njit(cache=True, nogil=True, fastmath=True)
def plane_normals(points: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """float32 [V,3]: the direction of least spread of each point with its neighbours [V,J]."""
    normals = np.zeros((len(points), 3), np.float32)
    width = neighbours.shape[1] + 1
    for row in range(len(points)):
        sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
        for other in neighbours[row]:
            x = np.float64(points[other, 0] - points[row, 0])
            y = np.float64(points[other, 1] - points[row, 1])
            z = np.float64(points[other, 2] - points[row, 2])
            sx, sy, sz = sx + x, sy + y, sz + z
            xx, xy, xz = xx + x * x, xy + x * y, xz + x * z
            yy, yz, zz = yy + y * y, yz + y * z, zz + z * z
        xx, xy, xz = xx - sx * sx / width, xy - sx * sy / width, xz - sx * sz / width
        yy, yz, zz = yy - sy * sy / width, yz - sy * sz / width, zz - sz * sz / width
        # The adjugate's leading eigenvector is the normal, and squaring brings it out.
        a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
        d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
        if a + d + f < 1e-20:
            normals[row, 2] = 1
            continue
        for _ in range(4):
            scale = 1 / (a + d + f) ** 2
            a, b, c, d, e, f = (
                (a * a + b * b + c * c) * scale,
                (a * b + b * d + c * e) * scale,
                (a * c + b * e + c * f) * scale,
                (b * b + d * d + e * e) * scale,
                (b * c + d * e + e * f) * scale,
                (c * c + e * e + f * f) * scale,
            )
        x, y, z = (a, b, c) if a >= max(d, f) else (b, d, e) if d >= f else (c, e, f)
        length = np.sqrt(x * x + y * y + z * z)
        normals[row, 0], normals[row, 1], normals[row, 2] = x / length, y / length, z / length
    return normals


@numba.njit(cache=True, nogil=True, fastmath=True)
def smoothed(
    normals: np.ndarray, colours: np.ndarray, neighbours: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One bilateral pass over normals and colours [V,3]: less noise, and the same edges."""
    new_normals, new_colours = normals.copy(), colours.copy()
    for a in range(len(normals)):
        total = 1.0
        for b in neighbours[a]:
            cosine = tint = 0.0
            for axis in range(3):
                cosine += normals[a, axis] * normals[b, axis]
                tint += (colours[a, axis] - colours[b, axis]) ** 2
            weight = np.exp((abs(cosine) - 1) / 0.1 - tint / 0.02)
            total += weight
            for axis in range(3):
                new_normals[a, axis] += (weight if cosine > 0 else -weight) * normals[b, axis]
                new_colours[a, axis] += weight * colours[b, axis]
        length = np.sqrt(new_normals[a, 0] ** 2 + new_normals[a, 1] ** 2 + new_normals[a, 2] ** 2)
        for axis in range(3):
            new_normals[a, axis] /= length
            new_colours[a, axis] /= total
    return new_normals, new_colours


@numba.njit(cache=True, nogil=True, fastmath=True)
def link_costs(
    points: np.ndarray, normals: np.ndarray, colours: np.ndarray, neighbours: np.ndarray
) -> np.ndarray:
    """uint16 [V,J]: how much the surface bends, steps and changes colour along each link."""
    costs = np.empty(neighbours.shape, np.uint16)
    for a in range(len(points)):
        for slot, b in enumerate(neighbours[a]):
            cosine = step_a = step_b = tint = 0.0
            for axis in range(3):
                offset = points[b, axis] - points[a, axis]
                cosine += normals[a, axis] * normals[b, axis]
                step_a += normals[a, axis] * offset
                step_b += normals[b, axis] * offset
                tint += (colours[a, axis] - colours[b, axis]) ** 2
            bend = np.sqrt(max(1 - abs(cosine), 0.0))
            cost = bend + 5 * (abs(step_a) + abs(step_b)) + np.sqrt(tint)
            costs[a, slot] = min(cost / 2, 1.0) * (LEVELS - 1)
    return costs


@numba.njit(cache=True, nogil=True, fastmath=True)
def patch_moments(
    patches: np.ndarray,
    areas: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    colours: np.ndarray,
    directions: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The `sums` [P,28] and the `reach` [P,D] along directions [D,3] of `patches.Patches`."""
    sums = np.zeros((patches.max() + 1, 28))
    reach = np.full((len(sums), len(directions)), -1e30)
    for voxel, patch in enumerate(patches):
        area = np.float64(areas[voxel])
        sums[patch, 0] += area
        for i in range(3):
            sums[patch, 1 + i] += area * points[voxel, i]
            sums[patch, 4 + i] += area * colours[voxel, i]
            sums[patch, 7 + i] += area * colours[voxel, i] ** 2
            for j in range(3):
                sums[patch, 10 + 3 * i + j] += area * points[voxel, i] * points[voxel, j]
                sums[patch, 19 + 3 * i + j] += area * normals[voxel, i] * normals[voxel, j]
        for d in range(len(directions)):
            along = 0.0
            for i in range(3):
                along += directions[d, i] * points[voxel, i]
            reach[patch, d] = max(reach[patch, d], along)
    return sums, reach
