"""The accuracy of transfer on FAUST, when no two shapes share a mesh, an order or a unit.

    python -m benchmarks.transfer MODEL --data FAUST [--sources 80 93] [--turn] [--clouds]

The registrations' common indices give the ground truth, and nothing else. The five regions are
model-labelled: each place belongs to the nearest of the head, the hands and the feet.
"""

import argparse
import json
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import potpourri3d
import trimesh
from scipy.sparse import csgraph
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import zoo
from zoo.geometry.formats import read_shape
from zoo.geometry.maps import geodesic_errors
from zoo.geometry.sampling import element_weights
from zoo.geometry.shape import Shape
from zoo.geometry.surface import edge_graph, triangle_edges

SCORED = 500
"""The places on each target whose geodesic error is measured."""


@dataclass(frozen=True)
class Remeshed:
    """A copy of a registration.

    Attributes:
        vertices: [N], the vertex of the subdivided registration that each vertex is.
        cells: For each vertex of the subdivided registration, the nearest one of `shape`.
    """

    shape: Shape
    vertices: np.ndarray
    cells: np.ndarray


def subdivided(path: Path) -> Shape:
    shape = read_shape(path)
    return Shape(*trimesh.remesh.subdivide(shape.points, shape.triangles))


def five_regions(fine: Shape) -> np.ndarray:
    """[N]: which of five farthest points each vertex is nearest to."""
    graph = edge_graph(fine.points, triangle_edges(fine.triangles))
    tips = [int(fine.points[:, 1].argmax())]
    for _ in range(4):
        tips.append(int(csgraph.dijkstra(graph, indices=tips, min_only=True).argmax()))
    return csgraph.dijkstra(graph, indices=tips).argmin(axis=0)


def remeshed(fine: Shape, seed: int, turn: bool) -> Remeshed:
    """An irregular mesh on 4,000 to 9,000 random vertices, shuffled, moved and rescaled."""
    rng = np.random.default_rng(seed)
    areas = np.bincount(fine.triangles.ravel(), element_weights(fine).repeat(3))
    # From even by area to as dense on the face and hands as the registrations are.
    chances = areas ** rng.uniform(0, 1)
    seeds = rng.choice(len(areas), rng.integers(4000, 9000), False, chances / chances.sum())
    graph = edge_graph(fine.points, triangle_edges(fine.triangles))
    owners = csgraph.dijkstra(graph, indices=seeds, min_only=True, return_predecessors=True)[2]
    places = np.zeros(len(areas), int)
    places[seeds] = np.arange(len(seeds))
    faces = places[owners][fine.triangles]
    faces = rng.permutation(faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)])
    points = fine.points[seeds] @ (Rotation.random(rng=rng).as_matrix() if turn else np.eye(3))
    points = (points + rng.normal(0, 5, 3)) * 10 ** rng.uniform(-2, 3)
    return Remeshed(Shape(points, faces), seeds, places[owners])


def face_regions(copy: Remeshed, regions: np.ndarray) -> np.ndarray:
    """[F]: the region of most of each face's corners."""
    return np.sort(regions[copy.vertices][copy.shape.triangles], axis=1)[:, 1]


def heat_errors(shape: Shape, truth: np.ndarray, found: np.ndarray) -> np.ndarray:
    """As `geodesic_errors`, by the heat method, whose paths may cross the faces."""
    used, triangles = np.unique(shape.triangles, return_inverse=True)
    solver = potpourri3d.MeshHeatMethodDistanceSolver(shape.points[used], triangles.reshape(-1, 3))
    place = KDTree(shape.points[used]).query(shape.points)[1]
    lengths = [
        solver.compute_distance(place[a])[place[b]] for a, b in zip(truth, found, strict=True)
    ]
    return np.abs(lengths) / np.sqrt(element_weights(shape).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--data", type=Path, required=True, help="FAUST as it unzips")
    parser.add_argument("--shapes", type=int, nargs=2, default=(80, 99), help="first and last")
    parser.add_argument("--sources", type=int, nargs="+", default=(80, 87, 93, 98))
    parser.add_argument("--method", choices=("map", "projection"))
    parser.add_argument("--turn", action="store_true", help="turn every shape at random")
    parser.add_argument("--clouds", action="store_true", help="drop the targets' faces")
    parser.add_argument("--heat", action="store_true", help="also measure by the heat method")
    arguments = parser.parse_args()

    folder, model = arguments.data / "training/registrations", zoo.load(arguments.model)
    regions = five_regions(subdivided(folder / "tr_reg_000.ply"))
    copies = {
        number: remeshed(subdivided(folder / f"tr_reg_{number:03}.ply"), number, arguments.turn)
        for number in range(arguments.shapes[0], arguments.shapes[1] + 1)
    }
    rows, started = [], time.process_time()
    for number in arguments.sources:
        source, rng = copies[number], np.random.default_rng(number)
        painted = face_regions(source, regions)
        carry = model.transfer(source.shape, painted, dense_map=True, method=arguments.method)
        used = np.unique(source.shape.triangles)
        for other, target in copies.items():
            if other == number:
                continue
            shape, right = target.shape, face_regions(target, regions)
            if arguments.clouds:
                shape, right = Shape(shape.points), regions[target.vertices]
            result = carry(shape).json()
            scored = rng.choice(len(shape.points), SCORED, replace=False)
            truth, found = source.cells[target.vertices[scored]], np.array(result["map"])[scored]
            truth, found = (v[np.isin(truth, used)] for v in (truth, found))
            errors = geodesic_errors(source.shape.points, source.shape.triangles, truth, found)
            row = {
                "right": 100 * np.mean(result["labels"] == right),
                "geodesic_error": errors.mean(),
                "unfamiliar": 100 * result["unfamiliar"],
            }
            if arguments.heat:
                row["heat_error"] = heat_errors(source.shape, truth, found).mean()
            rows.append(row)
            print(json.dumps({"source": number, "target": other, **row}), flush=True)
    means = {name: round(np.mean([row[name] for row in rows]), 4) for name in rows[0]}
    worst, seconds = min(row["right"] for row in rows), time.process_time() - started
    print(json.dumps({"pairs": len(rows), **means, "worst": worst, "seconds": round(seconds)}))


if __name__ == "__main__":
    main()
