"""Labels a point cloud with a served parts model, over REST. Needs only the standard library.

python rest_client.py http://127.0.0.1:8501 parts chair.xyz > chair.seg
"""

import argparse
import json
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen


def label(url: str, model: str, points: list[list[float]]) -> list[int]:
    """One label for each of `points` [N,3]."""
    # The server computes in float32, which cannot hold a small shape at map coordinates.
    centre = [(min(axis) + max(axis)) / 2 for axis in zip(*points, strict=True)]
    centred = [[x - c for x, c in zip(point, centre, strict=True)] for point in points]
    body = json.dumps({"instances": [{"points": centred, "counts": len(points)}]}).encode()
    path = f"{url.rstrip('/')}/v1/models/{quote(model, safe='')}:predict"
    with urlopen(Request(path, body, {"Content-Type": "application/json"}), timeout=60) as reply:
        (prediction,) = json.load(reply)["predictions"]
    return prediction["labels"][: len(points)]  # A batching server pads.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("url", help="http://HOST:PORT")
    parser.add_argument("model")
    parser.add_argument("file", type=Path, help="x y z on each line")
    given = parser.parse_args()
    try:
        rows = [line.split() for line in given.file.read_text("utf-8-sig").splitlines()]
        points = [[float(value) for value in row[:3]] for row in rows if row]
        print(*label(given.url, given.model, points), sep="\n")
    except HTTPError as error:
        sys.exit(f"{given.file}: {error.code} {error.read().decode(errors='replace').strip()}")
    except (OSError, ValueError) as error:
        sys.exit(f"{given.file}: {error}")


if __name__ == "__main__":
    main()
