"""One optimiser step of one phase, compiled."""

import keras
import tensorflow as tf

from zoo.tasks.base import Phase, Tensors
from zoo.training.settings import Settings


class Step:
    """What training runs at each turn of a phase. Make it in the strategy's scope.

    Attributes:
        optimizer: The phase's own, since two losses should not share Adam's moments.
        names: The logged scalars, "loss" first. Known after the first call.
    """

    def __init__(self, model: keras.Model, phase: Phase, settings: Settings) -> None:
        self._model, self._phase = model, phase
        self._strategy = tf.distribute.get_strategy()
        self._replicas = self._strategy.num_replicas_in_sync
        self._variables = list(
            phase.variables(model) if phase.variables else model.trainable_variables
        )
        self.names: list[str] = []
        self._inner = settings.optimizer()
        self._inner.global_clipnorm = settings.clip_norm
        self._inner.exclude_from_weight_decay([v for v in self._variables if v.ndim < 2])
        # Keras sums over replicas after it has clipped, so that two replicas would not match one.
        # The step sums first, and turns Keras's sum off.
        self._inner._all_reduce_sum_gradients = list
        self.optimizer = self._inner
        if settings.mixed_precision == "float16":
            self.optimizer = keras.optimizers.LossScaleOptimizer(self._inner)
        self.optimizer.build(self._variables)
        jit = settings.jit and self._replicas == 1
        self._compiled = tf.function(self._step, autograph=False, jit_compile=jit)
        self._traced: tf.types.experimental.ConcreteFunction | None = None

    def __call__(self, batch: Tensors, rate: float) -> tf.Tensor:
        """Updates the model, and returns float32 [len(names)] without waiting for the device."""
        learning_rate = tf.constant(rate, tf.float32)
        if self._traced is None:
            self._traced = self._compiled.get_concrete_function(batch, learning_rate)
        return self._traced(batch, learning_rate)

    def _step(self, batch: Tensors, rate: tf.Tensor) -> tf.Tensor:
        self._inner.learning_rate = rate
        scalars = self._strategy.run(self._on_replica, (batch,))
        return self._strategy.experimental_local_results(scalars)[0]

    def _on_replica(self, batch: Tensors) -> tf.Tensor:
        with tf.GradientTape() as tape:
            scalars = self._phase.loss(self._model, batch, self._mean)
            loss = self.optimizer.scale_loss(tf.cast(scalars["loss"], tf.float32) / self._replicas)
        found = zip(tape.gradient(loss, self._variables), self._variables, strict=True)
        pairs = [(tf.convert_to_tensor(g), variable) for g, variable in found if g is not None]
        gradients = [gradient for gradient, _ in pairs]
        if self._replicas > 1:
            gradients = tf.distribute.get_replica_context().all_reduce("SUM", gradients)
        self.optimizer.apply(gradients, [variable for _, variable in pairs])
        self.names = ["loss", *sorted(scalars.keys() - {"loss"})]
        return self._mean(tf.stack([tf.cast(scalars[name], tf.float32) for name in self.names]))

    def _mean(self, value: tf.Tensor) -> tf.Tensor:
        if self._replicas == 1:
            return value
        return tf.distribute.get_replica_context().all_reduce("SUM", value) / self._replicas
