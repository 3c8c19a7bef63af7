"""The answering half of a task: from a user's shape, through a graph, to a result."""

import importlib
import importlib.util
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from zoo.datasets.cache import Arrays
from zoo.errors import ZooError
from zoo.geometry.shape import Shape
from zoo.report.blocks import Block

Details = dict[str, Any]
Runner = Callable[[str, Arrays], Arrays]
"""Runs a signature by name, in this process or on a server."""


@dataclass(frozen=True)
class Options:
    """What the user says about their files. A task ignores what it has no use for.

    Attributes:
        up: The axis that points up: "x", "y" or "z". None finds it or takes the custom.
        unit: The unit of length: "m", "cm", "mm", "in" or "ft".
    """

    up: str | None = None
    unit: str = "m"


@dataclass(kw_only=True, eq=False)
class Result(ABC):
    """What a model found on one shape.

    Attributes:
        unfamiliar: The shape is unlike those that the model was trained on.
    """

    shape: Shape = field(repr=False)
    unfamiliar: bool = False

    @abstractmethod
    def values(self) -> dict[str, Any]:
        """The task's own keys of the JSON line."""

    @abstractmethod
    def summary(self) -> str:
        """A few words for the terminal."""

    @abstractmethod
    def block(self) -> Block:
        """The result, to draw."""

    def writers(self) -> dict[str, Callable[[Path], None]]:
        """The task's own result files: a function that writes each, by suffix (".seg")."""
        return {}

    def json(self) -> dict[str, Any]:
        return {"file": self.shape.source, **self.values(), "unfamiliar": self.unfamiliar}

    def _repr_html_(self) -> str:
        from zoo.report.page import notebook_html

        return notebook_html([self.block()])


@dataclass(eq=False)
class Evaluation:
    """A model's score on a data set.

    Attributes:
        metrics: JSON values. Shares are percentages. "shapes" counts what was scored.
        blocks: Tables, curves and a few of the shapes, to draw.
    """

    metrics: dict[str, Any]
    blocks: list[Block] = field(default_factory=list, repr=False)

    def _repr_html_(self) -> str:
        from zoo.report.page import notebook_html

        return notebook_html(self.blocks)


class Predictor(ABC):
    """Prepares inputs and reads outputs, the same way for a local graph and a served one.

    Attributes:
        details: What `Task.finish` returned.
        run: Runs the signatures of `Task.signatures`. Safe to call from many threads.
    """

    def __init__(self, details: Details, run: Runner) -> None:
        self.details = details
        self.run = run

    @abstractmethod
    def predict(self, shape: Shape, options: Options) -> Result:
        """The result for one shape. Raises `InputError` for a shape that cannot have one."""

    @abstractmethod
    def evaluate(
        self, data: Path, split: str, category: str | None, options: Options
    ) -> Evaluation:
        """The task's metrics on one split of a data set."""


def task_module(name: str) -> ModuleType:
    """The module of a task, which holds its `TASK` and `PREDICTOR` classes."""
    path = f"zoo.tasks.{name}"
    known = name.isidentifier() and importlib.util.find_spec(path)
    module = importlib.import_module(path) if known else None
    if module is None or not hasattr(module, "TASK"):
        raise ZooError(f"this version of Shape Zoo has no task {name!r}")
    return module
