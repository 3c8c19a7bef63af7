"""What a user waits for at the command line: `python -m benchmarks.waiting`.

Start-up is a multiple of TensorFlow's import, in the same run. Large files are generated.
"""

import json
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import trimesh

from benchmarks.timing import ZOO, medians, run_python
from zoo.datasets.generated import generate
from zoo.geometry.formats import write_ply
from zoo.geometry.sampling import sample
from zoo.geometry.shape import Shape


def _write_large(chair: Shape, folder: Path) -> None:
    write_ply(folder / "cloud.ply", Shape(sample(chair, 10**7).points))
    points, triangles = chair.points, chair.triangles
    while len(triangles) < 2 * 10**6:
        points, triangles = trimesh.remesh.subdivide(points, triangles)
    write_ply(folder / "mesh.ply", Shape(points, triangles[: 2 * 10**6]))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, chair = Path(name), replace(generate("chair", 0).shape, labels=None)
        write_ply(folder / "chair.ply", chair)
        predict = (*ZOO, "predict", "parts-chair", "--out", folder / "results")
        commands = {
            "--help": (*ZOO, "--help"),
            "list": (*ZOO, "list"),
            "info": (*ZOO, "info", folder / "chair.ply"),
            "predict": (*predict, folder / "chair.ply"),
        }
        jobs = [partial(run_python, *c) for c in (("-c", "import tensorflow"), *commands.values())]
        imported, *times = medians(*jobs, rounds=2)
        for command, seconds in zip(commands, times, strict=True):
            print(json.dumps({"name": command, "seconds": seconds, "imports": seconds / imported}))

        _write_large(chair, folder)
        for command, file in {"10M points": "cloud.ply", "2M faces": "mesh.ply"}.items():
            start, peak = time.perf_counter(), run_python(*predict, folder / file)
            seconds = time.perf_counter() - start
            print(json.dumps({"name": command, "seconds": seconds, "peak_gb": peak}), flush=True)


if __name__ == "__main__":
    main()
