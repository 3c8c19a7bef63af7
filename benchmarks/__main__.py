"""Times our code beside its peers: `python -m benchmarks --data DIR [--json] [GROUP...]`."""

import argparse
import importlib
import json
from pathlib import Path

from zoo.quiet import import_tensorflow

GROUPS = {
    "steps": "dictionaries:steps",
    "predict": "dictionaries:predictions",
    "solver": "dictionaries:solver",
    "serving": "serving:rows",
    "reading": "reading:rows",
    "render": "render:rows",
    "parts4feature": "parts4feature:rows",
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)}; all by default")
    parser.add_argument(
        "--data", type=Path, required=True, help="holds ShapeNetPart and ModelNet10"
    )
    parser.add_argument("--json", action="store_true", help="one JSON line per row")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    import_tensorflow()
    for group in arguments.groups or GROUPS:
        module, function = GROUPS[group].split(":")
        for row in getattr(importlib.import_module(f"benchmarks.{module}"), function)(
            arguments.data
        ):
            if arguments.json:
                times = {"ours_seconds": row.ours, "peer_seconds": row.peer}
                line = json.dumps({"name": row.name, "ratio": row.ratio, **times, "note": row.note})
            else:
                times_text = f"{row.ours * 1e3:9.2f} ms against {row.peer * 1e3:9.2f} ms"
                line = f"{row.name:20}{row.ratio:7.2f}x {times_text}  {row.note}"
            print(line, flush=True)


if __name__ == "__main__":
    main()
