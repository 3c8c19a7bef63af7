"""Trains an instance model on rooms in the S3DIS layout, and prints its scores.

python -m benchmarks.instances OUT --rooms DIR [--config paper/instances --gin 'train.steps = 90']
python -m benchmarks.instances OUT --rooms DIR --points 10000000     time and memory of a big scan
"""

import argparse
import json
import resource
import time
from pathlib import Path

import numpy as np

import zoo
from zoo.datasets.rooms import room_entries
from zoo.geometry.shape import Shape

HELD_OUT = ("scene0001", "scene0005", "scene0006")
"""The rooms of Area_1 on which settings are chosen."""


def validation_layout(rooms: Path, root: Path) -> Path:
    """Links to Area_1's rooms, in which the held-out ones take the place of the test."""
    for room in sorted((rooms / "Area_1").iterdir()):
        link = root / ("test" if room.name.startswith(HELD_OUT) else "train") / room.name
        if not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(room.resolve())
    return root


def tiled(room: Shape, count: int) -> Shape:
    """A floor of copies of a room. No two points share a voxel more often than in the original."""
    copies = -(-count // len(room.points))
    places = np.stack([*np.divmod(np.arange(copies), int(copies**0.5)), np.zeros(copies)], axis=1)
    points = room.points + (places * (np.ptp(room.bounds, axis=0) + 0.1))[:, None]
    return Shape(points.reshape(-1, 3)[:count], colours=np.tile(room.colours, (copies, 1))[:count])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path, help="a folder for the run")
    parser.add_argument("--rooms", type=Path, required=True)
    parser.add_argument("--validate", action="store_true", help="leave Area_5 unused")
    parser.add_argument("--config", default="instances")
    parser.add_argument("--gin", action="append", default=[])
    parser.add_argument("--points", type=int, nargs="+", help="label scans of these sizes")
    args = parser.parse_args()

    run = args.out / "run"
    if args.points:
        model, room = zoo.load(run), room_entries(args.rooms)[-1].load().shape
        model.predict(room)
        for count in args.points:
            scan, began = tiled(room, count), time.process_time()
            summary = model.predict(scan).summary()
            seconds = round(time.process_time() - began, 1)
            peak = round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 2)
            print(f"{count:,} points: {summary}, {seconds} CPU seconds, at most {peak} GB")
        return
    data = validation_layout(args.rooms, args.out / "data") if args.validate else args.rooms
    began = time.process_time()
    zoo.train(args.config, data, run, gin=args.gin)
    seconds = round(time.process_time() - began)
    print(json.dumps({"cpu_seconds": seconds, **zoo.load(run).evaluate(data).metrics}))


if __name__ == "__main__":
    main()
