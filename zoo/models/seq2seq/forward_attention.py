"""Attention that prefers to move through the source in order."""

from typing import Any

import keras
import tensorflow as tf
from keras import layers

# The first logits of a move by -1, 0, 1, 2, 3 and 4 positions, and of a jump to any position.
MOVES, JUMP = (-3.0, 0.0, 1.0, 0.0, -1.0, -2.0), -5.0


@keras.saving.register_keras_serializable("zoo")
class ForwardAttention(layers.Layer):
    """Dot-product attention, weighted by where the last step attended (after Zhang et al. 2018).

    Each source position says how far attention should move on from it. The decoder can also allow a
    jump to any position, so a target may reorder its source.
    """

    def build(self, state_shape: Any) -> None:
        units, constant = state_shape[-1], keras.initializers.Constant
        self.kernel = self.add_weight((units, units + 1), name="kernel")
        self.bias = self.add_weight((units + 1,), constant([0.0] * units + [JUMP]), name="bias")
        self.move_kernel = self.add_weight((units, len(MOVES)), name="move_kernel")
        self.move_bias = self.add_weight((len(MOVES),), constant(list(MOVES)), name="move_bias")

    def call(self, state: Any, memory: Any, valid: Any, prior: Any = None) -> tuple[Any, Any, Any]:
        """Return the context, the [batch, steps, source] weights, and the next step's prior.

        `state` and `memory` are the decoder's and the encoder's outputs, and `valid` is the
        source's padding mask. When decoding step by step, `prior` is what the last call returned.
        """
        units = state.shape[-1]
        query, jump = tf.split(keras.ops.matmul(state, self.kernel) + self.bias, [units, 1], 2)
        scores = tf.matmul(query, memory, transpose_b=True) / units**0.5
        content = tf.nn.softmax(tf.where(valid[:, None], scores, -1e9))
        by_jump = content * (tf.sigmoid(jump) + 1e-6)  # which also keeps the sum above 0
        moves = tf.nn.softmax(keras.ops.matmul(memory, self.move_kernel) + self.move_bias)
        moves = tf.transpose(moves, [0, 2, 1])
        prior = first_prior(valid) if prior is None else prior

        def attend(before: tuple[Any, Any], step: tuple[Any, Any]) -> tuple[Any, Any]:
            weights = before[1] * step[0] + step[1]
            weights /= tf.reduce_sum(weights, 1, keepdims=True)
            return weights, tf.ensure_shape(_move(weights[:, None] * moves), before[1].shape)

        if state.shape[1] == 1:  # which needs no loop
            weights, prior = attend((prior, prior), (content[:, 0], by_jump[:, 0]))
            return weights[:, None] @ memory, weights[:, None], prior
        by_step = tuple(tf.transpose(each, [1, 0, 2]) for each in (content, by_jump))
        weights, priors = tf.scan(attend, by_step, (prior, prior))
        weights = tf.transpose(weights, [1, 0, 2])
        return weights @ memory, weights, priors[-1]

    def compute_output_spec(self, state: Any, memory: Any, valid: Any) -> tuple[Any, Any, Any]:
        shapes = state.shape, (None, None, None), valid.shape
        context, weights, prior = map(keras.KerasTensor, shapes)
        return context, weights, prior


def first_prior(valid: tf.Tensor) -> tf.Tensor:
    """Return the [batch, source] prior of the first step, which is on the first position."""
    return tf.cast(valid & (tf.range(tf.shape(valid)[1]) == 0), tf.float32)


def _move(shares: tf.Tensor) -> tf.Tensor:
    """Shift each row of [batch, moves, source] by its move, and add them up to [batch, source]."""
    (batch, _, length), count = tf.unstack(tf.shape(shares), 3), len(MOVES)
    # Reading padded rows as rows that are one shorter shifts row k to the right by k.
    flat = tf.reshape(tf.pad(shares, [[0, 0], [0, 0], [0, count]]), [batch, -1])
    shifted = tf.reshape(flat[:, :-count], [batch, count, length + count - 1])
    return tf.reduce_sum(shifted, 1)[:, 1 : length + 1]
