"""The optimiser that a config asks for."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from zoo.runtime.tensorflow_internals import skip_gradient_aggregation
from zoo.settings import Config


class FusedAdamW(keras.optimizers.Optimizer):
    """Keras's AdamW on one device, in TensorFlow's fused op: one pass over a table instead of ten.

    Its variables are in the order of Keras's own, so a checkpoint suits both.
    """

    BETA_2, EPSILON = 0.999, 1e-7

    def __init__(self, learning_rate: float, beta_1: float, matrix_decay: float) -> None:
        super().__init__(learning_rate, name="adam")
        self.beta_1, self.matrix_decay = beta_1, matrix_decay

    def build(self, variables: Sequence[keras.Variable]) -> None:
        """Create a momentum and a velocity for each variable."""
        super().build(variables)
        self.moments = {
            id(variable.value): [
                self.add_variable_from_reference(variable, name).value
                for name in ("momentum", "velocity")
            ]
            for variable in variables
        }

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: Any) -> None:
        """Apply weight decay if `variable` is a matrix, and then one Adam update."""
        momentum, velocity = self.moments[id(variable)]
        step, rate = tf.cast(self.iterations + 1, tf.float32), tf.cast(learning_rate, tf.float32)
        if self.matrix_decay and variable.shape.rank >= 2:
            variable.assign(variable * (1 - self.matrix_decay * rate))
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=momentum.handle,
            v=velocity.handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.BETA_2**step,
            lr=rate,
            beta1=float(self.beta_1),
            beta2=self.BETA_2,
            epsilon=self.EPSILON,
            grad=gradient,
        )


def make_optimizer(
    config: Config, weights: Sequence[keras.Variable], *, fused: bool
) -> keras.optimizers.Optimizer:
    """Build the optimiser for `weights`. Weight decay leaves out biases and norms.

    `fused` allows `FusedAdamW`, which works on a single device only.
    """
    rate, decay = config.learning_rate, config.weight_decay
    if config.optimizer == "sgd":
        optimizer = keras.optimizers.SGD(rate, config.momentum, True, weight_decay=decay or None)
    elif fused:
        optimizer = FusedAdamW(rate, config.momentum, decay)
    else:
        optimizer = keras.optimizers.Adam(rate, config.momentum, weight_decay=decay or None)
    optimizer.exclude_from_weight_decay([weight for weight in weights if weight.ndim < 2])
    skip_gradient_aggregation(optimizer)
    optimizer.build(weights)
    return optimizer
