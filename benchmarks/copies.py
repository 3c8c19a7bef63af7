"""How often a changed copy finds its original: `python -m benchmarks.copies --data DIR`.

The library is ModelNet10's test split, and every ninth mesh of it is changed and searched for.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import trimesh

import zoo
from zoo.datasets.classes import class_set
from zoo.datasets.collection import of_split
from zoo.geometry.shape import Shape
from zoo.tasks.classify_predictor import Classification


def copies(shape: Shape, rng: np.random.Generator) -> Iterator[tuple[str, Shape]]:
    """Stretched by up to 5% along each axis; and subdivided, then snapped to a grid of 256."""
    yield "stretched", Shape(shape.points * rng.uniform(0.95, 1.05, 3), shape.triangles)
    points, triangles = trimesh.remesh.subdivide(shape.points, shape.triangles)
    cell = np.ptp(points, axis=0).max() / 256
    yield "remeshed", Shape(np.round(points / cell) * cell, rng.permutation(triangles))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.copies", description=__doc__)
    parser.add_argument("model", nargs="?", default="classify-modelnet10")
    parser.add_argument("--data", type=Path, required=True, help="holds ModelNet10")
    arguments = parser.parse_args()
    model, root = zoo.load(arguments.model), arguments.data / "ModelNet10"

    def embed(shape: Shape) -> np.ndarray:
        result = model.predict(shape)
        assert isinstance(result, Classification)
        return result.embedding

    entries, rng = of_split(class_set(root).entries, "test", root), np.random.default_rng(0)
    library = np.stack([embed(entry.load()) for entry in entries])
    found: dict[str, list[bool]] = {}
    for row in range(0, len(entries), 9):
        for kind, copy in copies(entries[row].load(), rng):
            found.setdefault(kind, []).append(np.argmax(library @ embed(copy)) == row)
    print(json.dumps({kind: 100 * float(np.mean(first)) for kind, first in found.items()}))


if __name__ == "__main__":
    main()
