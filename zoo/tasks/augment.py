"""Random deformations of training clouds, applied to whole batches in the input pipeline."""

from dataclasses import dataclass

import gin
import numpy as np
import tensorflow as tf

from zoo.datasets.cache import Arrays
from zoo.geometry.poses import AXES, Stance
from zoo.models.dictionaries.frames import principal


@gin.register
@dataclass(frozen=True)
class Deformation:
    """How far a shape may be changed and still be one of its kind. Lengths are in diagonals.

    Attributes:
        stretch: The largest logarithm of each axis's scale.
        slide: From 0 to 1, how much stretches of each axis grow at the cost of others. It moves
            a seat up its legs, and keeps flat things flat.
        swell: How much regions grow or shrink.
        tilt: The spread of the angles of a small turn, in radians.
        symmetries: Mirror and spin shapes in the ways that `survey` found usual.
    """

    stretch: float = 0.2
    slide: float = 0.6
    swell: float = 0.1
    tilt: float = 0.03
    symmetries: bool = True

    def draw(self, stance: Stance, up: str, rng: np.random.Generator) -> Arrays:
        """One example's random choices, for `apply`."""
        scales = np.exp(rng.uniform(-self.stretch, self.stretch, 3))
        angles = rng.normal(0, self.tilt if stance.aligned else 0.15, 3)
        flips = np.where(rng.random(3) < 0.5, -1, 1)
        if not stance.aligned:
            scales *= flips
        elif self.symmetries:
            scales[list(stance.mirrors)] *= flips[list(stance.mirrors)]
        if stance.spin and self.symmetries:
            angles[AXES.index(up)] = rng.uniform(0, 2 * np.pi)
        draws = {
            "scales": scales,
            "angles": angles,
            "slides": rng.uniform((0, 4, 0), (self.slide, 14, 2 * np.pi), (3, 3)).T,
            "swells": np.vstack([rng.normal(0, 4, (3, 3)), rng.uniform(0, 2 * np.pi, 3)]),
        }
        return {name: value.astype(np.float32) for name, value in draws.items()}

    def apply(self, batch: dict[str, tf.Tensor], aligned: bool) -> tf.Tensor:
        """The batch's "points" [B,N,3], deformed by its `draw`s."""
        from tensorflow_graphics.geometry.transformation import rotation_matrix_3d

        points, scales = batch["points"], batch["scales"][:, None]
        amount, pace, phase = tf.unstack(batch["slides"][:, None], axis=2)
        points += amount / pace * tf.sin(pace * points + phase)
        points *= 1 + self.swell * tf.sin(points @ batch["swells"][:, :3] + batch["swells"][:, 3:])
        if not aligned:
            # Stretching first shows the network how the axes of near-round shapes swap.
            points = principal(points * tf.abs(scales), tf.ones_like(points[..., :1]))
            scales = tf.sign(scales)
        return (points * scales) @ rotation_matrix_3d.from_euler(batch["angles"])
