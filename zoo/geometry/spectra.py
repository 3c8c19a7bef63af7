"""The Laplace-Beltrami basis of a shape, and the calculus that goes with it.

Every shape is scaled to unit area, so nothing here depends on its unit.

Dimension letters: P points of the stand-in (see `surface`), L eigenfunctions, M functions.
"""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import ArpackError, eigsh
from scipy.spatial import KDTree

from zoo.errors import InputError
from zoo.geometry.shape import Shape
from zoo.geometry.surface import edge_graph, surface_of, unit


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A shape's stand-in, centred and of unit area, with its lowest eigenfunctions.

    Attributes:
        centre: float64 [3], and
        size: float64 [], the root of the area: `points * size + centre` lie on the shape.
        points: [P,3].
        normals: [P,3], outward.
        mass: [P], the area around each point. It sums to 1.
        edges: Integer [n,2], which join all the points, whatever pieces the shape is in.
        values: [L], ascending from 0.
        vectors: [P,L], orthonormal under `mass`. The first is constant.
        dense: [D,3], a finer sample of the shape, and
        cells: Integer [D], the point that stands for each.
    """

    centre: np.ndarray
    size: np.ndarray
    points: np.ndarray
    normals: np.ndarray
    mass: np.ndarray
    edges: np.ndarray
    values: np.ndarray
    vectors: np.ndarray
    dense: np.ndarray
    cells: np.ndarray

    def arrays(self) -> dict[str, np.ndarray]:
        """What `Spectrum(**arrays)` takes."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def distances(self, sources: np.ndarray | int) -> np.ndarray:
        """Geodesic distances [n,P] from n of the points, or [P] from one."""
        return csgraph.dijkstra(self._shortcuts, indices=sources).astype(np.float32)

    def farthest(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Points [n], each the farthest from those before it, and their distances [n,P]."""
        nearest = self.distances(int(np.linalg.norm(self.points, axis=1).argmin()))
        chosen, rows = [], []
        for index in range(count):
            chosen.append(int(nearest.argmax()))
            rows.append(self.distances(chosen[-1]))
            nearest = np.minimum(nearest, rows[-1]) if index else rows[-1]
        return np.array(chosen, int), np.array(rows, np.float32).reshape(count, len(nearest))

    def blurred(self, functions: np.ndarray, cutoff: float) -> np.ndarray:
        """Functions [P,M] after heat has flowed for the time 1 / `cutoff`, an eigenvalue."""
        coefficients = self.vectors.T @ (functions * self.mass[:, None])
        return self.vectors @ (np.exp(-self.values / cutoff)[:, None] * coefficients)

    def gradients(self, functions: np.ndarray) -> np.ndarray:
        """The tangent gradients [P,3,M] of functions [P,M]."""
        return (self._gradient @ functions).reshape(len(self.points), 3, -1)

    def local(self, points: np.ndarray) -> np.ndarray:
        """float32 [n,3]: points in the shape's coordinates, moved into those of the stand-in."""
        return ((points - self.centre) / self.size).astype(np.float32)

    def lift(self, functions: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Functions [P,M] at any points [n,3] of the shape, to first order: float32 [n,M].

        A point that is not finite gets NaN.
        """
        lifted = np.full((len(points), functions.shape[1]), np.nan, np.float32)
        slopes, finite = self.gradients(functions), np.flatnonzero(np.isfinite(points).all(axis=1))
        reach = 2 * np.sqrt(self.mass)
        for rows in np.array_split(finite, len(finite) // 2**16 + 1):
            local = self.local(points[rows])
            cells = self.cells[self._tree.query(local, workers=-1)[1]]
            offsets = local - self.points[cells]
            # A slope says nothing of a crumb that lies far from the stand-in.
            lengths = np.maximum(np.linalg.norm(offsets, axis=1), 1e-30)
            offsets *= np.minimum(1, reach[cells] / lengths)[:, None]
            lifted[rows] = functions[cells] + np.einsum("nd,ndm->nm", offsets, slopes[cells])
        return lifted

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.dense)

    @cached_property
    def _shortcuts(self) -> sparse.csr_array:
        """Edges to the neighbours' neighbours too, which straighten paths to within about 2%."""
        graph = edge_graph(self.points, self.edges).astype(bool)
        return edge_graph(self.points, np.stack(sparse.triu(graph @ graph + graph, 1).nonzero(), 1))

    @cached_property
    def _gradient(self) -> sparse.csr_array:
        """[3P,P]: the least-squares slope over each point's edges, in its tangent plane."""
        count = len(self.points)
        a, b = np.concatenate([self.edges, self.edges[:, ::-1]]).T
        steps = (self.points[b] - self.points[a]).astype(np.float64)
        weights = 1 / np.maximum((steps**2).sum(axis=1), 1e-12)
        steps -= self.normals[a] * (steps * self.normals[a]).sum(axis=1, keepdims=True)
        moments = np.tile(1e-2 * np.eye(3), (count, 1, 1))
        np.add.at(moments, a, weights[:, None, None] * steps[:, :, None] * steps[:, None])
        shares = np.einsum("eij,ej->ei", np.linalg.inv(moments)[a], steps * weights[:, None])
        rows = np.tile((3 * a[:, None] + [0, 1, 2]).ravel(), 2)
        columns = np.concatenate([b.repeat(3), a.repeat(3)])
        entries = np.concatenate([shares.ravel(), -shares.ravel()]).astype(np.float32)
        return sparse.csr_array((entries, (rows, columns)), shape=(3 * count, count))


def spectrum(shape: Shape, points: int = 3000, count: int = 100) -> Spectrum:
    """The spectrum of any mesh or cloud, in time linear in its size.

    Args:
        shape: It may be non-manifold, a triangle soup, or in several pieces.
        points: About how many points stand in for it.
        count: The eigenfunctions to find. A cloud with fewer points gives one for each.
    """
    import robust_laplacian

    surface = surface_of(shape, points)
    extent = np.ptp(surface.points, axis=0).max() / 2
    scaled = (surface.points - surface.points.mean(axis=0)) / extent
    try:
        if len(surface.triangles):
            stiffness, lumped = robust_laplacian.mesh_laplacian(scaled, surface.triangles)
        else:
            near = min(24, len(scaled) - 2)
            stiffness, lumped = robust_laplacian.point_cloud_laplacian(scaled, n_neighbors=near)
        area = lumped.diagonal().sum()
        if not area > 1e-4:
            raise InputError(shape.source, "is a line rather than a surface")
        mass = np.maximum(lumped.diagonal() / area, 1e-3 / len(scaled))
        mass /= mass.sum()
        stiffness = _joined(sparse.csr_array(stiffness), scaled)
        values, vectors = _eigenpairs(stiffness, mass, min(count, len(mass)))
    except (RuntimeError, ArpackError, ValueError) as error:
        raise InputError(shape.source, f"does not form a surface ({error})") from error
    middle, size = mass @ surface.points, np.sqrt(area) * extent
    return Spectrum(
        centre=surface.origin + middle,
        size=np.asarray(size),
        points=((surface.points - middle) / size).astype(np.float32),
        normals=unit(surface.normals).astype(np.float32),
        mass=mass.astype(np.float32),
        edges=np.stack(sparse.triu(stiffness, 1).nonzero(), axis=1).astype(np.int32),
        values=values.astype(np.float32),
        vectors=vectors.astype(np.float32),
        dense=((surface.dense - middle) / size).astype(np.float32),
        cells=surface.cells,
    )


def _joined(stiffness: sparse.csr_array, points: np.ndarray) -> sparse.csr_array:
    """Ties separate pieces together where they come closest, as if they were one object.

    Otherwise each piece would have eigenfunctions of its own, and no distance to the others.
    """
    spacing = np.median(KDTree(points).query(points, 2)[0][:, 1])
    while True:
        count, pieces = csgraph.connected_components(stiffness != 0, directed=False)
        if count == 1:
            return stiffness
        ties = []
        for piece in np.argsort(np.bincount(pieces))[:-1]:
            inside, outside = np.flatnonzero(pieces == piece), np.flatnonzero(pieces != piece)
            gaps, nearest = KDTree(points[outside]).query(points[inside])
            close = gaps <= gaps.min() + spacing
            ties.append(np.stack([inside[close], outside[nearest[close]]], axis=1))
        links = edge_graph(points, np.concatenate(ties)).astype(bool).astype(np.float64)
        stiffness = sparse.csr_array(stiffness + csgraph.laplacian(links))


def _eigenpairs(
    stiffness: sparse.csr_array, mass: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    scale = sparse.diags_array(mass**-0.5)
    symmetric = sparse.csc_array(scale @ stiffness @ scale)
    if len(mass) <= 4 * count:
        values, vectors = linalg.eigh(symmetric.toarray(), subset_by_index=(0, count - 1))
    else:
        start = np.random.default_rng(0).normal(size=len(mass))
        values, vectors = eigsh(symmetric, count, sigma=-1.0, v0=start, tol=1e-5)
    order = np.argsort(values)
    return np.maximum(values[order], 0), scale @ vectors[:, order]
