"""Reversing padded sequences, for an LSTM that reads them backwards."""

from typing import Any

import keras
import tensorflow as tf
from keras import layers


@keras.saving.register_keras_serializable("zoo")
class Reverse(layers.Layer):
    """Reverses each row of [batch, length, size] where the mask `real` is true. Padding stays."""

    def call(self, x: Any, real: Any, training: bool = False) -> Any:
        rows, steps = tf.unstack(tf.shape(real), 2)
        positions = tf.range(steps)
        flipped = tf.reduce_sum(tf.cast(real, tf.int32), 1, keepdims=True) - 1 - positions
        order = tf.where(real, flipped, positions) + tf.range(rows)[:, None] * steps
        return (_permute_steps_for_training if training else _permute_steps)(x, order)

    def compute_output_shape(self, x_shape: Any) -> Any:
        return x_shape


def _permute_steps(x: tf.Tensor, order: tf.Tensor) -> tf.Tensor:
    """Gather the steps of `x` by their flat indices. tf.reverse_sequence moves numbers singly."""
    return tf.gather(tf.reshape(x, [-1, x.shape[-1]]), order)


@tf.custom_gradient
def _permute_steps_for_training(x: tf.Tensor, order: tf.Tensor) -> Any:
    """Permute the steps, and the gradient in the same way, since `order` is its own inverse."""
    return _permute_steps(x, order), lambda d: (
        _permute_steps(tf.ensure_shape(d, x.shape), order),
        None,
    )
