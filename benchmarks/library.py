"""What the owner of a large library waits for: `python -m benchmarks.library --data DIR`."""

import argparse
import json
import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import zoo
from benchmarks.timing import ZOO, medians, run_python, seconds_of
from zoo.datasets.classes import class_set
from zoo.geometry.views import Rig
from zoo.search import Index, Record, write_index
from zoo.tasks.classify_views import class_views

_INDEXED, _MESHES = 100_000, 100


def figures(root: Path, work: Path) -> Iterator[tuple[str, float]]:
    model = zoo.load("classify-modelnet10")
    rig = Rig(**model.description.details["rig"])
    for name in ("prepare", "prepare again"):
        yield f"{name}, s", seconds_of(lambda: class_views(class_set(root).entries, rig, "z"))

    files = sorted(root.glob("*/test/*.off"))
    files = files[:: len(files) // _MESHES][:_MESHES]
    for name in ("classify-modelnet10", "classify-furniture"):
        model = zoo.load(name)
        length = len(model.predict(files[0]).json()["embedding"])
        in_turn = seconds_of(partial(list, map(model.predict, files)))
        yield f"{name}, Python, meshes/s", len(files) / in_turn
        for kind, flags in {"--json": ["--json"], "pictures": ["--out", work / name]}.items():
            one, whole = (
                seconds_of(partial(run_python, *ZOO, "predict", name, *some, *flags))
                for some in (files[:1], files)
            )
            yield f"{name}, {kind}, meshes/s", (len(files) - 1) / (whole - one)

    rows = np.random.default_rng(0).normal(size=(_INDEXED, length)).astype(np.float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    records = {f"{number}.off": Record("", "z", row) for number, row in enumerate(rows)}
    write_index(work / "index", "", "", records)
    yield "open and search, ms", 1e3 * medians(lambda: Index(work / "index").nearest(rows[0]))[0]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.library", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds ModelNet10")
    root = parser.parse_args().data / "ModelNet10"
    with tempfile.TemporaryDirectory() as work:
        os.environ["ZOO_CACHE"] = f"{work}/cache"
        for name, value in figures(root, Path(work)):
            print(json.dumps({"name": name, "value": value}), flush=True)


if __name__ == "__main__":
    main()
