"""What a config says to the loop: the bindings of `train`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike

import gin
import keras

from zoo.errors import InputError, ZooError
from zoo.tasks.base import Task
from zoo.training.configs import first_line, parsed
from zoo.training.optimizers import adamw, cosine

POLICIES = {False: "float32", True: "mixed_bfloat16", "float16": "mixed_float16"}


@gin.configurable("train", module="zoo")
@dataclass(frozen=True)
class Settings:
    """The loop's settings.

    Attributes:
        steps: None takes the number that the task derives from its data.
        optimizer: Makes a Keras optimiser. Each phase gets its own.
        clip_norm: The limit on the norm of the whole batch's gradient, or None.
        mixed_precision: True computes in bfloat16; "float16" in float16, with loss scaling.
        jit: Compile the whole step with XLA, when there is one replica.
        checkpoint_seconds: The most work that lies between two checkpoints, or else one step.
    """

    task: Task
    steps: int | None = None
    seed: int = 0
    optimizer: Callable[[], keras.Optimizer] = adamw
    learning_rate: float = 4e-3
    schedule: Callable[[int, int, float], float] = cosine
    clip_norm: float | None = 1.0
    mixed_precision: bool | str = False
    jit: bool = False
    checkpoint_seconds: float = 10.0

    def __post_init__(self) -> None:
        rules = {
            "task": (isinstance(self.task, Task), "a task, such as @Parts()"),
            "steps": (self.steps is None or _whole(self.steps, 1), "a whole number above 0"),
            "seed": (_whole(self.seed, 0) and self.seed < 2**32, "a whole number below 2**32"),
            "optimizer": (callable(self.optimizer), "a function, such as @adamw"),
            "learning_rate": (_real(self.learning_rate), "a number, 0 or more"),
            "schedule": (callable(self.schedule), "a function, such as @cosine"),
            "clip_norm": (self.clip_norm is None or _real(self.clip_norm), "a number or None"),
            "mixed_precision": (self.mixed_precision in list(POLICIES), "True, False or 'float16'"),
            "jit": (isinstance(self.jit, bool), "True or False"),
            "checkpoint_seconds": (_real(self.checkpoint_seconds), "a number, 0 or more"),
        }
        for name, (valid, expected) in rules.items():
            if not valid:
                raise ValueError(f"train.{name} must be {expected}, not {getattr(self, name)!r}")


@contextmanager
def configured(
    config: str | PathLike[str], bindings: Sequence[str] = ()
) -> Iterator[tuple[Settings, dict[str, str]]]:
    """Yields a config's settings and the text of its bindings. Gin is cleared afterwards."""
    with parsed(config, bindings) as bound:
        if "zoo.train.task" not in bound:
            raise InputError(config, "sets no train.task; start it with `include 'parts.gin'`")
        try:
            settings = Settings()  # type: ignore[call-arg]
        except (TypeError, ValueError, ZooError) as error:
            raise InputError(config, first_line(error)) from error
        yield settings, bound


@contextmanager
def precision(mixed: bool | str) -> Iterator[None]:
    """Layers that are made in this block compute in the precision that `mixed` names."""
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy(POLICIES[mixed])
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous)


def _whole(value: object, lowest: int) -> bool:
    return isinstance(value, int) and value >= lowest


def _real(value: object) -> bool:
    return isinstance(value, int | float) and value >= 0
