"""A trained parts model as the source of a classifier's true boxes."""

from functools import cached_property
from typing import Any

import gin
import numpy as np

from zoo import api
from zoo.errors import InputError
from zoo.geometry.shape import Shape


@gin.register
class PartsLabeller:
    """For `Classify.labeller`. `model` is a preset's name, a run or an export."""

    def __init__(self, model: str = "parts-any") -> None:
        self._name = model

    @cached_property
    def _model(self) -> api.Model:
        return api.load(self._name)

    @property
    def identity(self) -> str:
        return self._model.description.identity

    def __call__(self, shape: Shape, up: str) -> np.ndarray:
        result: Any = self._model.predict(shape, up)
        if not hasattr(result, "labels"):
            raise InputError(self._name, "gives no part labels; use a parts model")
        return np.asarray(result.labels)
