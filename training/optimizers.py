"""The optimiser that a config asks for."""

from typing import Any

import keras
import tensorflow as tf

from zoo.settings import Config


class Adam(keras.optimizers.Adam):
    """Keras's, in TensorFlow's fused op: one pass over a large table instead of ten."""

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: Any) -> None:
        index, step = self._get_variable_index(variable), tf.cast(self.iterations + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].value.handle,
            v=self._velocities[index].value.handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=tf.cast(learning_rate, tf.float32),
            beta1=float(self.beta_1),
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )

    def _apply_weight_decay(self, variables: Any) -> None:
        for variable in filter(self._use_weight_decay, variables if self.weight_decay else ()):
            variable.assign(variable * (1 - self.weight_decay * self.learning_rate))


def make_optimizer(config: Config, *, fused: bool) -> keras.optimizers.Optimizer:
    shared: dict[str, Any] = {
        "learning_rate": config.learning_rate,
        "weight_decay": config.weight_decay or None,
    }
    if config.optimizer == "adam":
        optimizer = (Adam if fused else keras.optimizers.Adam)(beta_1=config.momentum, **shared)
    else:
        optimizer = keras.optimizers.SGD(momentum=config.momentum, nesterov=True, **shared)
    # The step has summed the replicas' gradients already, in order to clip them.
    optimizer._all_reduce_sum_gradients = lambda pairs: pairs
    return optimizer
