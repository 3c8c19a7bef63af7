"""Every task through every interface, at two sizes: `python -m benchmarks.sweep --data DIR`.

Each timed call gets a file that nothing has seen, of a size of its own. So no time leaves out a
cache miss, or a wait for a new trace.
"""

import argparse
import json
import os
import statistics
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count, islice
from pathlib import Path

import numpy as np
import trimesh

import zoo
from benchmarks.instances import tiled
from benchmarks.serving import serving
from benchmarks.timing import ZOO, run_python, seconds_of
from zoo.datasets.rooms import room_entries
from zoo.geometry.formats import read_shape, write_ply
from zoo.geometry.sampling import sample
from zoo.geometry.shape import Shape
from zoo.tasks.predictor import Result

MODELS = {
    "parts": "parts-chair",
    "keypoints": "keypoints-chair",
    "instances": "instances-room",
    "classify": "classify-furniture",
    "transfer": None,
}
_CALLS = 3


def _finer(mesh: Shape) -> Shape:
    """The same surface with sixteen times the faces."""
    once = trimesh.remesh.subdivide(mesh.points, mesh.triangles)
    return Shape(*trimesh.remesh.subdivide(*once))


def _inputs(task: str, data: Path) -> tuple[Shape, Shape]:
    """A real shape of the usual size, and one of at least ten times that."""
    if task == "instances":
        room = replace(room_entries(data / "Rooms")[-1].load().shape, labels=None)
        return room, tiled(room, 10 * len(room.points))
    if task == "transfer":
        body = read_shape(max((data / "FAUST").rglob("tr_reg_*.ply")))
        return body, _finer(body)
    chair = read_shape(min((data / "LabeledPSB" / "Chair").glob("*.off")))
    if task == "classify":
        return chair, _finer(chair)
    return Shape(sample(chair, 2048).points), Shape(sample(chair, 20_480).points)


def _fresh(shape: Shape, stem: Path) -> Iterator[Path]:
    """Files of the shape, each a little stretched and a few elements shorter."""
    for number in count(1):
        points = shape.points * [1 + number / 1000, 1, 1]
        if shape.is_mesh:
            changed = Shape(points, shape.triangles[:-number])
        else:
            colours = None if shape.colours is None else shape.colours[:-number]
            changed = Shape(points[:-number], colours=colours)
        write_ply(path := Path(f"{stem}-{number}.ply"), changed)
        yield path


def _median(answer: Callable[[Path], Result], files: Iterator[Path]) -> float:
    def call(file: Path) -> object:
        return answer(file).json()

    return statistics.median(seconds_of(partial(call, next(files))) for _ in range(_CALLS))


def rows(task: str, data: Path, work: Path) -> Iterator[dict[str, object]]:
    shapes, model, painted = _inputs(task, data), MODELS[task], []
    if model is None:  # How well it is trained does not change the time of a transfer.
        list(islice(_fresh(shapes[0], work / "bodies" / "train" / "a"), 4))
        model = zoo.train("functions", work / "bodies", work / "run", gin=["train.steps = 200"])
        painted = [work / "source.ply", work / "source.seg"]
        write_ply(painted[0], shapes[0])
        np.savetxt(painted[1], shapes[0].points[:, 1] > shapes[0].points[:, 1].mean(), "%d")
    zoo.export(model, work / "repo", task)
    with serving(work / "repo") as address, zoo.Client(address, task) as client:
        models = {"python": zoo.load(model), "grpc": client}
        answers = {k: m.transfer(*painted) if painted else m.predict for k, m in models.items()}
        for size, shape in enumerate(shapes):
            files = _fresh(replace(shape, points=shape.points * 1.01), work / f"size-{size}")
            if not size:
                for answer in answers.values():
                    answer(next(files))
            times = {name: _median(answer, files) for name, answer in answers.items()}
            command = ["transfer" if painted else "predict", model, *painted, next(files)]
            times["command"] = seconds_of(
                partial(run_python, *ZOO, *command, "--out", work / "out")
            )
            yield {"task": task, "elements": shape.element_count, **times}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument(
        "--data", type=Path, required=True, help="holds LabeledPSB, Rooms and FAUST"
    )
    arguments = parser.parse_args()
    for task in arguments.tasks:
        with tempfile.TemporaryDirectory() as work:
            os.environ["ZOO_CACHE"] = f"{work}/cache"
            for row in rows(task, arguments.data, Path(work)):
                print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
