"""The parts figures: `python -m benchmarks.parts OUT --data DIR [ROW...] [--models ...]`.

Each row is one `zoo train` with the default config, scored on the test split. The two PointNets
then get the processor time that it took. Finished runs are kept, so the command resumes.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path

HALF = ["Parts.removed = 0.5"]
ROWS = {
    "shapenet-chairs": ("ShapeNetPart", "chair", []),
    "shapenet-cars": ("ShapeNetPart", "car", []),
    "coseg-chairs": ("COSEG", "chairs", []),
    "coseg-vases": ("COSEG", "vases", []),
    "shapenet-chairs-half": ("ShapeNetPart", "chair", HALF),
    "coseg-chairs-half": ("COSEG", "chairs", HALF),
    "psb-four-legs": ("LabeledPSB", "FourLeg", []),
}
MODELS = ("parts", "paper/parts", "paper/parts-supervised")
# In a few minutes, PointNet does better on four times as many steps of a quarter the size.
SHORT = ["Parts.batch_size = 16", "Parts.points = 1024", "train.schedule = @cosine"]


def _zoo(*arguments: object) -> str:
    command = [sys.executable, "-m", "zoo.cli", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def measure(run: Path, config: str, data: list[object], bindings: list[str]) -> dict[str, float]:
    """Trains and scores once, and keeps the figures beside the run."""
    record = run.with_name(f"{run.name}.json")
    if not record.exists():
        start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
        _zoo("train", config, *data, "--out", run, *(f"--gin={line}" for line in bindings))
        seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        figures = {
            "seconds": seconds,
            "cpu_seconds": sum(after[:2]) - sum(before[:2]),
            "peak_gb": after.ru_maxrss / 2**20,
            "steps": json.loads((run / "run.json").read_text())["steps"],
            **json.loads(_zoo("evaluate", run, *data, "--json")),
        }
        record.write_text(json.dumps(figures))
    return json.loads(record.read_text())


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.parts", description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    arguments = parser.parse_intermixed_args()
    for row in arguments.rows:
        folder, category, bindings = ROWS[row]
        data: list[object] = ["--data", arguments.data / folder, "--category", category]
        default = measure(arguments.out / f"{row}-parts", "parts", data, bindings)
        for config in arguments.models:
            figures = default
            if config != "parts":
                steps = f"train.steps = {_steps_in(default['cpu_seconds'], arguments)}"
                run = arguments.out / f"{row}-{config.replace('/', '-')}"
                figures = measure(run, config, data, [*bindings, *SHORT, steps])
            shown = {key: value for key, value in figures.items() if key != "categories"}
            print(json.dumps({"row": row, "config": config, **shown}), flush=True)


def _steps_in(seconds: float, arguments: argparse.Namespace) -> int:
    """How many steps a PointNet command takes in that processor time, from two short runs."""
    data: list[object] = ["--data", arguments.data / "ShapeNetPart", "--category", "chair"]
    short, long = (
        measure(arguments.out / f"pace-{n}", "paper/parts", data, [*SHORT, f"train.steps = {n}"])
        for n in (2, 82)
    )
    pace = (long["cpu_seconds"] - short["cpu_seconds"]) / 80
    return round((seconds - short["cpu_seconds"]) / pace)


if __name__ == "__main__":
    main()
