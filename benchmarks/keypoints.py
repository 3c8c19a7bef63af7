"""Trains `keypoints` with 30% of the annotations withheld, and prints its scores.

python -m benchmarks.keypoints OUT                 generated chairs
python -m benchmarks.keypoints OUT --faust DIR     FAUST's registrations, as shuffled clouds
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

import zoo
from zoo.datasets.generated import write_collection
from zoo.geometry.formats import read_shape


def write_faust(source: Path, root: Path, seed: int, validate: bool) -> None:
    """Ten farthest points of the first body are the landmarks; `seed` picks the first of them.

    Shapes 000 to 079 get seven of them, in no order, and 080 to 099 are the test. With `validate`,
    060 to 079 are the test instead, and the last twenty are not used.
    """
    bodies = [read_shape(path).points for path in sorted(source.rglob("tr_reg_???.ply"))]
    rng = np.random.default_rng(seed)
    landmarks = [rng.integers(len(bodies[0]))]
    while len(landmarks) < 10:
        gaps = np.linalg.norm(bodies[0][:, None] - bodies[0][landmarks], axis=2)
        landmarks.append(gaps.min(axis=1).argmax())
    trained = 60 if validate else 80
    for number, body in enumerate(bodies[: trained + 20]):
        training = number < trained
        path = root / ("train" if training else "test") / f"{number:03d}.xyz"
        path.parent.mkdir(parents=True, exist_ok=True)
        marked = rng.permutation(landmarks)[:7] if training else landmarks
        np.savetxt(path, rng.permutation(body), "%.4f")
        np.savetxt(path.with_suffix(".keypoints"), body[marked], "%.4f")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path, help="a folder for the data and the run")
    parser.add_argument("--faust", type=Path, help="the folder of FAUST")
    parser.add_argument("--seed", type=int, default=0, help="picks the chairs or the landmarks")
    parser.add_argument("--validate", action="store_true", help="score on validation shapes")
    parser.add_argument("--config", default="keypoints")
    parser.add_argument("--gin", action="append", default=[])
    args = parser.parse_args()

    data = args.out / "data"
    if not data.exists():
        if args.faust:
            write_faust(args.faust, data, args.seed, args.validate)
        else:
            write_collection(data, "chair", 300, args.seed, shuffle=True, withhold=0.3)
    began = time.process_time()
    run = zoo.train(args.config, data, args.out / "run", gin=args.gin)
    seconds = round(time.process_time() - began)
    split = "val" if args.validate and not args.faust else "test"
    model = zoo.load(run)
    found = model.description.details["keypoints"]
    print(
        json.dumps({"cpu_seconds": seconds, "found": found, **model.evaluate(data, split).metrics})
    )


if __name__ == "__main__":
    main()
