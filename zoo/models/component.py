"""What lets a layer be chosen in gin, and be saved and reloaded without it."""

import inspect
from typing import Any, TypeVar

import gin
import keras

C = TypeVar("C", bound=type)


def component(cls: C) -> C:
    """Registers a class under its own name with both gin and Keras.

    Bindings reach it only through a reference in a config (`@Name`), never when Python calls it.
    """
    return keras.saving.register_keras_serializable("zoo")(gin.register(cls))


class Configured:
    """A mixin for a layer or model that keeps each constructor argument as a same-named attribute.

    Its saved config then holds the defaults too, so changing a default alters no stored model.
    """

    name: str

    def get_config(self) -> dict[str, Any]:
        parameters = inspect.signature(type(self).__init__).parameters.values()
        names = [p.name for p in parameters if p.name != "self" and p.kind != p.VAR_KEYWORD]
        config = {name: keras.saving.serialize_keras_object(getattr(self, name)) for name in names}
        return {"name": self.name, **config}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return cls(**{k: keras.saving.deserialize_keras_object(v) for k, v in config.items()})


def built_dense(inputs: int, units: int, **kwargs: Any) -> keras.layers.Dense:
    """A dense layer whose variables exist before its first call."""
    layer = keras.layers.Dense(units, **kwargs)
    layer.build((None, inputs))
    return layer
