"""What `--from` gains on 20 shapes: `python -m benchmarks.fine_tuning OUT --data DIR [ROW...]`.

Each row trains the task's default config for each of `STEPS`, with and without a preset.
"""

import argparse
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import zoo
from benchmarks.subsets import write_subset
from zoo.datasets.collection import of_category
from zoo.datasets.segmented import segmented_entries

STEPS = (40, 300)
_CLASSES = (
    "Airplane",
    "Bearing",
    "Bird",
    "Bust",
    "Cup",
    "Fish",
    "FourLeg",
    "Human",
    "Mech",
    "Vase",
)


@dataclass(frozen=True)
class Trial:
    config: str
    preset: str
    metric: str
    write: Callable[[Path, Path], Path]


def _coseg(category: str) -> Callable[[Path, Path], Path]:
    def write(data: Path, out: Path) -> Path:
        entries = of_category(segmented_entries(data / "COSEG"), category, data)
        # From the end, since `parts-any` has seen the first ones.
        return write_subset(reversed(entries), 20, out)

    return write


def _classes(data: Path, out: Path) -> Path:
    """Two shapes of each of ten Labeled-PSB classes train, and the other 18 are the test."""
    listed, entries = segmented_entries(data / "LabeledPSB"), []
    for name in _CLASSES:
        for place, entry in enumerate(of_category(listed, name, data)):
            split = "test" if place % 10 else "train"
            entries.append(replace(entry, split=split, files=entry.files[:1]))
    return write_subset(entries, 2, out)


ROWS = {
    "chairs": Trial("parts", "parts-chair", "per_category_miou", _coseg("chairs")),
    "vases": Trial("parts", "parts-any", "per_category_miou", _coseg("vases")),
    "classes": Trial("classify", "classify-furniture", "accuracy", _classes),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.fine_tuning", description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    parser.add_argument("--data", type=Path, required=True, help="holds COSEG and LabeledPSB")
    arguments = parser.parse_intermixed_args()
    for row in arguments.rows:
        trial, out = ROWS[row], arguments.out / row
        data = trial.write(arguments.data, out / "data")
        for steps, start in product(STEPS, (None, trial.preset)):
            run, bindings = out / f"{start or 'new'}-{steps}", [f"train.steps = {steps}"]
            model = zoo.load(zoo.train(trial.config, data, run, gin=bindings, start=start))
            score = {trial.metric: model.evaluate(data).metrics[trial.metric]}
            print(json.dumps({"row": row, "steps": steps, "from": start, **score}), flush=True)


if __name__ == "__main__":
    main()
