"""Scores each preset again, beside its card: `python -m benchmarks.presets --data DIR`.

Without `--data`, it writes the cards' table into `docs/presets.md`.
"""

import argparse
import re
import sys
from pathlib import Path

import zoo
from zoo import presets

PAGE = Path(__file__).parent.parent / "docs" / "presets.md"
_TOLERANCE = 0.3


def with_table(page: str) -> str:
    """The page's text, with its first table made anew from the cards."""
    rows = ["| Preset | Does | Score | On |", "|---|---|---|---|"]
    for name, card in presets.cards().items():
        score = card["score"]
        data = " ".join(score[key] for key in ("data", "category", "split") if key in score)
        link, result = f"[`{name}`](../zoo/presets/{name}/card.yaml)", f"`{score['metric']}`"
        cells = [
            link,
            card["summary"],
            f"{score['value']} {result}",
            f"{data}, {score['shapes']} shapes",
        ]
        rows.append(f"| {' | '.join(cells)} |")
    return re.sub(r"(?m)(^\|.*\n)+", lambda _: "\n".join(rows) + "\n", page, count=1)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.presets", description=__doc__)
    parser.add_argument("names", nargs="*", default=list(presets.cards()))
    parser.add_argument("--data", type=Path, help="holds the sets that the cards name")
    arguments = parser.parse_args()
    if arguments.data is None:
        PAGE.write_text(with_table(PAGE.read_text("utf-8")), "utf-8")
        return
    wrong = []
    for name in arguments.names:
        score = presets.cards()[name]["score"]
        data, category = arguments.data / score["data"], score.get("category")
        found = zoo.load(name).evaluate(data, score["split"], category).metrics[score["metric"]]
        print(f"{name}: {found:.2f}, and its card says {score['value']}", flush=True)
        wrong += [name] * (abs(found - score["value"]) > _TOLERANCE)
    sys.exit(f"these differ from their cards: {', '.join(wrong)}" if wrong else 0)


if __name__ == "__main__":
    main()
