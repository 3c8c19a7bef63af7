"""The paper's ablations at one short budget: `python -m benchmarks.ablations OUT --data DIR`.

Each row is `classify`, trained on 100 meshes of each ModelNet10 class and scored on the whole test
split. Finished runs are kept, so the command resumes.
"""

import argparse
import json
from pathlib import Path

import zoo
from benchmarks.subsets import write_subset
from zoo.datasets.classes import class_set

CLASS_STEPS = 800
_NO_ALPHA = "MultiAttention.part_attention = False"
_NO_BETA = "MultiAttention.pattern_attention = False"
ROWS = {
    "full": [],
    "alpha-only": [_NO_BETA],
    "beta-only": [_NO_ALPHA],
    "no-attention": [_NO_ALPHA, _NO_BETA],
    "mean": ["Parts4Feature.aggregator = @MeanPool()"],
    "maximum": ["Parts4Feature.aggregator = @MaxPool()"],
    "netvlad": ["Parts4Feature.aggregator = @NetVLAD()"],
    "no-detector": ["Parts4Feature.detector = None"],
    "no-parts": ["Classify.part_share = 0.0"],
    "self-labelled": [],
}
_ONE_PHASE = ("no-parts", "self-labelled")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.ablations", description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    parser.add_argument("--data", type=Path, required=True, help="holds ModelNet10")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_intermixed_args()
    data = arguments.out / "ModelNet10"
    if not data.exists():
        write_subset(class_set(arguments.data / "ModelNet10").entries, 100, data)
    for row in arguments.rows:
        shared = [
            f"train.steps = {CLASS_STEPS * (1 if row in _ONE_PHASE else 2)}",
            f"train.seed = {arguments.seed}",
            "train.mixed_precision = True",
            "Classify.aligned = True",
            "Classify.scanned = 0.0",
        ]
        config = "classify-self-labelled" if row == "self-labelled" else "classify"
        run = arguments.out / f"{row}-{arguments.seed}"
        metrics = (
            zoo.load(zoo.train(config, data, run, gin=shared + ROWS[row])).evaluate(data).metrics
        )
        shown = {key: metrics[key] for key in ("accuracy", "retrieval_map", "detection_ap")}
        print(json.dumps({"row": row, **shown}), flush=True)


if __name__ == "__main__":
    main()
