"""Shape Zoo: parts, keypoints, instances, transfer, classification and search for 3D shapes.

Importing this package is quick: each name below loads what it needs when it is first used.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from zoo.errors import InputError, ZooError

if TYPE_CHECKING:
    from zoo.api import Client, Model, export, info, load, name, serve, train

__all__ = [
    "Client",
    "InputError",
    "Model",
    "ZooError",
    "export",
    "info",
    "load",
    "name",
    "serve",
    "train",
]

os.environ.setdefault("KERAS_BACKEND", "tensorflow")


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(importlib.import_module("zoo.api"), name)
    raise AttributeError(f"module 'zoo' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
