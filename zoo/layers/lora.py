"""A dense layer that can be tuned through a low-rank adapter (Hu et al. 2022)."""

from typing import Any

import keras
import tensorflow as tf

from zoo.layers.precision import cast_for_matmul
from zoo.layers.traversal import sublayers
from zoo.storage.weights import LORA_ALPHA


@keras.saving.register_keras_serializable("zoo")
class LoRADense(keras.layers.Layer):
    """A dense layer with an optional adapter: x @ (kernel + scale * down @ up) + bias.

    Keras's own LoRA adds the adapter to the kernel first, and so pays for a full kernel's gradient.

    Args:
        units: The output size.
        rank: The adapter's rank, or 0 for no adapter.
        frozen: Whether the kernel and the bias are left out of training.
        stddev: The kernel's initial standard deviation.
    """

    def __init__(
        self, units: int, *, rank: int = 0, frozen: bool = False, stddev: float, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.units, self.rank, self.frozen, self.stddev = units, rank, frozen, stddev

    def build(self, input_shape: Any) -> None:
        size, trainable = input_shape[-1], not self.frozen
        initializer = normal_initializer(self.stddev)
        self.kernel = self.add_weight(
            (size, self.units), initializer, trainable=trainable, name="kernel"
        )
        self.bias = self.add_weight((self.units,), "zeros", trainable=trainable, name="bias")
        if self.rank:
            initializer = keras.initializers.RandomUniform(-(size**-0.5), size**-0.5)
            self.down = self.add_weight((size, self.rank), initializer, name="lora_down")
            self.up = self.add_weight((self.rank, self.units), "zeros", name="lora_up")

    def call(self, x: Any) -> Any:
        if x.shape.rank != 2:
            y = self.call(tf.reshape(x, [-1, self.kernel.shape[0]]))
            y = tf.reshape(y, tf.concat([tf.shape(x)[:-1], [self.units]], 0))
            return tf.ensure_shape(y, self.compute_output_shape(x.shape))
        flat = cast_for_matmul(x)
        y = tf.nn.bias_add(
            tf.matmul(flat, cast_for_matmul(self.kernel)), cast_for_matmul(self.bias)
        )
        if self.rank:
            low_rank = tf.matmul(flat, cast_for_matmul(self.down)) * (LORA_ALPHA / self.rank)
            y += tf.matmul(low_rank, cast_for_matmul(self.up))
        return tf.cast(y, tf.float32)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return (*input_shape[:-1], self.units)


def normal_initializer(stddev: float) -> Any:
    """Return a normal initialiser, or zeros if `stddev` is 0.

    Zeros save the time of drawing values that a checkpoint will replace.
    """
    return keras.initializers.RandomNormal(stddev=stddev) if stddev else "zeros"


def merge_adapters(network: keras.Model) -> list[keras.Variable]:
    """Fold every adapter into its kernel in place, and return the weights that are still in use."""
    merged = set()
    for layer in sublayers(network):
        if isinstance(layer, LoRADense) and layer.rank:
            layer.kernel.assign_add(tf.matmul(layer.down * (LORA_ALPHA / layer.rank), layer.up))
            layer.rank = 0
            merged |= {layer.down.path, layer.up.path}
    return [weight for weight in network.weights if weight.path not in merged]
