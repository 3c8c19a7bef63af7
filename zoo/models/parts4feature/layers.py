"""The two layers that the rest is made of.

Their kernels all start with one spread, and are scaled as they are used. Adam's steps have one
size, so every layer then learns at one pace. Neither keeps batch statistics, on which the part set
and the class set would disagree.
"""

from typing import Any

import keras
import numpy as np
from keras import ops

from zoo.models.component import Configured

Tensor = Any
Dimensions = tuple[int | None, ...]
_SPREAD = 0.05


class Fitted(Configured, keras.layers.Layer):
    """A component that the model builds, to fit the others. Its config holds no input shapes."""

    def get_build_config(self) -> None:
        return None

    def build_from_config(self, config: Any) -> None:
        pass


class Compact(keras.layers.Layer):
    """A layer whose saved weights take half the space wherever that loses nothing."""

    def save_own_variables(self, store: Any) -> None:
        for place, variable in enumerate(self._trainable_variables + self._non_trainable_variables):
            value = variable.numpy()
            with np.errstate(over="ignore"):
                half = value.astype(np.float16)
            store[str(place)] = half if np.array_equal(half, value) else value


class Linear(Compact):
    """A dense layer. A `gain` of 1 is He's initialisation."""

    def __init__(self, inputs: int, width: int, gain: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = gain * (2 / inputs) ** 0.5 / _SPREAD
        normal = keras.initializers.RandomNormal(stddev=_SPREAD)
        self.kernel = self.add_weight((inputs, width), normal, name="kernel")
        self.bias = self.add_weight((width,), "zeros", name="bias")
        self.built = True

    def call(self, rows: Tensor) -> Tensor:
        flat = ops.matmul(ops.reshape(rows, (-1, self.kernel.shape[0])), self.kernel)
        return ops.reshape(
            flat * self.scale + self.bias, (-1, *rows.shape[1:-1], self.bias.shape[0])
        )


class Convolution(Compact):
    """A convolution with a gain and a bias per channel.

    Args:
        padding: Zeros on every side; None is half the size.
        gain: The first value of the gains. 0 makes a residual block start as the identity.
        matrix: Hold the kernel as a matrix. The Muon optimiser leaves any other rank to Adam.
    """

    def __init__(
        self,
        inputs: int,
        width: int,
        size: int,
        stride: int = 1,
        padding: int | None = None,
        gain: float = 1.0,
        matrix: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.size, self.stride = size, stride
        self.padding = size // 2 if padding is None else padding
        normal = keras.initializers.RandomNormal(stddev=_SPREAD)
        scale = keras.initializers.Constant((2 / (size**2 * inputs)) ** 0.5 / _SPREAD)
        first = keras.initializers.Constant(gain)
        self.kernel_shape = (size, size, inputs, width)
        shape = (size**2 * inputs, width) if matrix else self.kernel_shape
        self.kernel = self.add_weight(shape, normal, name="kernel", autocast=False)
        self.gain = self.add_weight((width,), first, name="gain", autocast=False)
        self.bias = self.add_weight((width,), "zeros", name="bias")
        self.scale = self.add_weight((width,), scale, name="scale", trainable=False, autocast=False)
        self.built = True

    def call(self, maps: Tensor) -> Tensor:
        kernel = ops.cast(self.kernel * (self.gain * self.scale), self.compute_dtype)
        kernel = ops.reshape(kernel, self.kernel_shape)
        same = self.stride == 1 and 2 * self.padding + 1 == self.size
        if self.padding and not same:
            maps = ops.pad(maps, [(0, 0), *2 * [(self.padding, self.padding)], (0, 0)])
        return ops.add(ops.conv(maps, kernel, self.stride, "same" if same else "valid"), self.bias)

    def take(self, kernel: np.ndarray, bias: np.ndarray, pace: float) -> None:
        """Takes an ordinary kernel [size,size,in,out], to learn at a share of the usual pace."""
        scale = np.sqrt(np.mean(kernel**2, axis=(0, 1, 2))).clip(min=1e-12) * pace / _SPREAD
        self.kernel.assign((kernel / scale).reshape(self.kernel.shape))
        self.scale.assign(scale)
        self.gain.assign(np.ones_like(scale))
        self.bias.assign(bias)
