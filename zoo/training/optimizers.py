"""The optimisers and learning-rate schedules that a config can name.

The loop sets an optimiser's rate and clipping. A schedule takes the step, the run's steps and the
steps per epoch, and returns the share of `train.learning_rate` to use.
"""

import math
from typing import Any

import gin
import keras


@gin.configurable
def adamw(weight_decay: float = 0.01, beta_2: float = 0.999) -> keras.Optimizer:
    return keras.optimizers.AdamW(weight_decay=weight_decay, beta_2=beta_2)


@gin.configurable
def adam(epsilon: float = 1e-8) -> keras.Optimizer:
    return keras.optimizers.Adam(epsilon=epsilon)


@gin.configurable
def sgd(
    momentum: float = 0.9, nesterov: bool = False, weight_decay: float = 0.0
) -> keras.Optimizer:
    decay = weight_decay or None
    return keras.optimizers.SGD(momentum=momentum, nesterov=nesterov, weight_decay=decay)


@gin.configurable
def muon(
    weight_decay: float = 0.05,
    adam_weight_decay: float = 0.0,
    momentum: float = 0.9,
    adam_beta_2: float = 0.99,
    adam_lr_ratio: float = 1.0,
) -> keras.Optimizer:
    """Orthogonalised momentum for matrices, and AdamW for the variables of any other rank."""
    return _Muon(
        weight_decay=weight_decay,
        adam_weight_decay=adam_weight_decay,
        momentum=momentum,
        adam_beta_2=adam_beta_2,
        adam_lr_ratio=adam_lr_ratio,
        name="muon",
    )


class _Muon(keras.optimizers.Muon):
    """Keras's Muon decays weights outside the strategy's update, which replicas cannot do."""

    def _apply_weight_decay(self, variables: Any) -> None:
        pass

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        by_adam = self.adam_velocities[self._get_variable_index(variable)] is not None
        decay = self.adam_weight_decay if by_adam else self.weight_decay
        if decay and self._use_weight_decay(variable):
            self.assign_sub(variable, variable * (decay * learning_rate))
        super().update_step(gradient, variable, learning_rate)


@gin.configurable
def cosine(
    step: int, steps: int, steps_per_epoch: float, warmup: float = 0.05, floor: float = 0.0
) -> float:
    """Rises linearly over the first `warmup` of the run, then falls to `floor` along a cosine."""
    rising = round(warmup * steps)
    if step < rising:
        return (step + 1) / (rising + 1)
    return floor + (1 - floor) * (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2


@gin.configurable
def staircase(
    step: int,
    steps: int,
    steps_per_epoch: float,
    epochs: float = 20,
    factor: float = 0.5,
    floor: float = 0.0,
) -> float:
    """Multiplies by `factor` every `epochs`, down to `floor`."""
    return max(floor, factor ** int(step / (epochs * steps_per_epoch)))


@gin.configurable
def flat(step: int, steps: int, steps_per_epoch: float) -> float:
    return 1.0
