"""The convolutions of R. A backbone takes images [I,S,S,3] with a background of 0.

It returns the map [I,H,W,C] that regions are cut from, and its deepest map, whose mean tells an
unfamiliar shape. `width` is C, `depth` the deepest map's channels, and `cells(S)` is H.
"""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from zoo.models.component import Configured, component
from zoo.models.parts4feature.layers import Convolution, Tensor


@component
class VGGM(Configured, keras.layers.Layer):
    """The paper's VGG-CNN-M, which makes 12x12x512 of a 224-pixel view."""

    def __init__(self, widths: Sequence[int] = (96, 256, 512), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.widths = tuple(widths)
        first, second, self.width = widths
        self.depth = self.width
        self.strided = [Convolution(3, first, 7, 2, 0), Convolution(first, second, 5, 2, 1)]
        self.plain = [Convolution(n, self.width, 3) for n in (second, self.width, self.width)]
        self.built = True

    def cells(self, size: int) -> int:
        for layer in self.strided:
            size = ((size + 2 * layer.padding - layer.size) // 2 + 1 - 3) // 2 + 1
        return size

    def call(self, images: Tensor) -> tuple[Tensor, Tensor]:
        maps = images
        for layer in self.strided:
            # The pool and the ReLU commute, and this order touches a quarter of the values.
            maps = ops.relu(ops.max_pool(layer(maps), 3, 2))
        for layer in self.plain:
            maps = ops.relu(layer(maps))
        return maps, maps


class Block(keras.layers.Layer):
    def __init__(self, inputs: int, width: int, stride: int, matrix: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.first = Convolution(inputs, width, 3, stride, matrix=matrix)
        self.second = Convolution(width, width, 3, gain=0.2, matrix=matrix)
        self.shortcut = Convolution(inputs, width, 1, stride, matrix=matrix) if stride > 1 else None
        self.built = True

    def call(self, maps: Tensor) -> Tensor:
        kept = maps if self.shortcut is None else self.shortcut(maps)
        return ops.relu(kept + self.second(ops.relu(self.first(maps))))


@component
class ResNet(Configured, keras.layers.Layer):
    """Three residual stages, whose last two are merged at a stride of 8 pixels.

    With widths (64, 128, 256) and blocks (2, 2, 2), it is ResNet-18 without its last stage.

    Args:
        frozen: How many of the first stages stay as they are, and the stem with them.
        matrices: Let Muon update the stages. That costs too much for wide, pretrained ones.
        refine: Follow the merge with a residual block of its own, which always learns at full pace.
    """

    def __init__(
        self,
        widths: Sequence[int] = (32, 64, 128),
        blocks: Sequence[int] = (1, 1, 1),
        width: int = 96,
        frozen: int = 0,
        matrices: bool = True,
        refine: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if len(widths) != 3 or len(blocks) != 3 or min(blocks[1:]) < 1:
            raise ValueError("ResNet takes three widths and three block counts")
        self.widths, self.blocks = tuple(widths), tuple(blocks)
        self.width, self.depth, self.frozen = width, widths[-1], frozen
        self.matrices, self.refine = matrices, refine
        self.stem = Convolution(3, widths[0], 7, 2, matrix=matrices)
        self.stem.trainable = not frozen
        self.residuals = []
        for stage, count in enumerate(blocks):
            for place in range(count):
                shrinks = stage > 0 and place == 0
                block = Block(widths[stage - shrinks], widths[stage], 1 + shrinks, matrices)
                block.trainable = stage >= frozen
                self.residuals.append(block)
        self.from_fine = Convolution(widths[1], width, 1, gain=0.7)
        self.from_coarse = Convolution(widths[2], width, 1, gain=0.7)
        self.refiner = Block(width, width, 1, matrix=True) if refine else None
        self.built = True

    def cells(self, size: int) -> int:
        return -(-size // 8)

    def call(self, images: Tensor) -> tuple[Tensor, Tensor]:
        stages = [ops.relu(ops.max_pool(self.stem(images), 3, 2, "same"))]
        for block in self.residuals:
            stages.append(block(stages[-1]))
        fine, coarse = self.from_fine(stages[-1 - self.blocks[2]]), self.from_coarse(stages[-1])
        side = coarse.shape[1]
        # Stacking doubles the cells with a far cheaper gradient than a resize has.
        coarse = ops.reshape(ops.stack([coarse, coarse], 3), (-1, side, 2 * side, self.width))
        coarse = ops.reshape(ops.stack([coarse, coarse], 2), (-1, 2 * side, 2 * side, self.width))
        merged = ops.relu(fine + coarse[:, : fine.shape[1], : fine.shape[2]])
        return merged if self.refiner is None else self.refiner(merged), stages[-1]
