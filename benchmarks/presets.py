"""Scores each preset again, beside its card: `python -m benchmarks.presets --data DIR`.

Without `--data`, it writes the cards' table into `docs/presets.md`.
"""

import argparse
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import zoo
from benchmarks.turned import write_turned
from zoo import presets
from zoo.datasets.classes import class_set
from zoo.geometry.shape import Shape

PAGE = Path(__file__).parent.parent / "docs" / "presets.md"
_TOLERANCE = 0.3
_STRANGERS = 20
"""Of each category."""


def with_table(page: str) -> str:
    """The page's text, with its first table made anew from the cards."""
    rows = [
        "| Preset | Does | Score | Turned | On | Unfamiliar: those / strangers |",
        "|---|---|---|---|---|---|",
    ]
    for name, card in presets.cards().items():
        score = card["score"]
        data = " ".join(score[key] for key in ("data", "category", "split") if key in score)
        cells = [
            f"[`{name}`](../zoo/presets/{name}/card.yaml)",
            card["summary"],
            f"{score['value']} `{score['metric']}`",
            str(score.get("turned", "")),
            f"{data}, {score['shapes']} shapes",
            f"{score['unfamiliar']:.0f}% / {card['strangers']['unfamiliar']:.0f}%",
        ]
        rows.append(f"| {' | '.join(cells)} |")
    return re.sub(r"(?m)(^\|.*\n)+", lambda _: "\n".join(rows) + "\n", page, count=1)


def figures(
    model: zoo.Model, card: dict[str, Any], root: Path
) -> Iterator[tuple[str, float, float]]:
    """Each figure of a card: its name, what it is now, and what the card says."""
    score, strangers = card["score"], card["strangers"]
    data, split, category = root / score["data"], score["split"], score.get("category")
    metrics = model.evaluate(data, split, category).metrics
    yield score["metric"], metrics[score["metric"]], score["value"]
    yield "unfamiliar", metrics["unfamiliar"], score["unfamiliar"]
    if "turned" in score:
        with tempfile.TemporaryDirectory() as folder:
            write_turned(card["task"], data, split, category, score["up"], Path(folder))
            metrics = model.evaluate(folder, split).metrics
        yield "turned", metrics[score["metric"]], score["turned"]
    listed = class_set(root / strangers["data"]).entries
    marked = [
        _is_marked(model, entry.load())
        for kind in strangers["categories"]
        for entry in [entry for entry in listed if entry.category == kind][:_STRANGERS]
    ]
    yield "strangers", 100 * sum(marked) / len(marked), strangers["unfamiliar"]


def _is_marked(model: zoo.Model, shape: Shape) -> bool:
    try:
        return model.predict(shape).unfamiliar
    except zoo.InputError:  # A model of rooms refuses what is too small to be one.
        return True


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
        for figure, found, stated in figures(zoo.load(name), presets.cards()[name], arguments.data):
            print(f"{name}, {figure}: {found:.2f}, and its card says {stated}", flush=True)
            wrong += [f"{name}'s {figure}"] * (abs(found - stated) > _TOLERANCE)
    sys.exit(f"these differ from their cards: {', '.join(wrong)}" if wrong else 0)


if __name__ == "__main__":
    main()
