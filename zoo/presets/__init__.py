"""Trained models that ship with the package. Imports no TensorFlow.

Each is a folder with `model.keras`, `model.json` and a `card.yaml` that gives its data and that
data's terms, the command that made it, its score and its limits.
"""

from pathlib import Path
from typing import Any

_ROOT = Path(__file__).parent
CARD = "card.yaml"


def _folders() -> dict[str, Path]:
    return {card.parent.name: card.parent for card in sorted(_ROOT.glob(f"*/{CARD}"))}


def folder(name: str) -> Path | None:
    """The folder of the preset of that name, if there is one."""
    return _folders().get(name)


def cards() -> dict[str, dict[str, Any]]:
    """Each preset's card, by its name."""
    import yaml

    return {name: yaml.safe_load((path / CARD).read_bytes()) for name, path in _folders().items()}
