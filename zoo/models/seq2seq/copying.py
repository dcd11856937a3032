"""The layers that attend to the source and copy from it."""

from typing import Any

import keras
import tensorflow as tf
from keras import layers

from zoo.models.seq2seq.characters import END, UNKNOWN

LONGEST_MATCH = 5  # longer ones look alike
MATCH_FEATURES = LONGEST_MATCH + 3


@keras.saving.register_keras_serializable("zoo")
class CharEmbedding(layers.Embedding):
    """Ids past the vocabulary name source positions, and all look unknown."""

    def call(self, inputs: Any) -> Any:
        return super().call(tf.where(inputs < self.input_dim, inputs, UNKNOWN))


@keras.saving.register_keras_serializable("zoo")
class Matches(layers.Layer):
    """For each step and source position: how far the text so far repeats what precedes it there.

    Attention by content alone loses its place in a name with a repeated or unknown letter. The
    length of the match says exactly where a copy stands, whatever the characters are.
    """

    def call(self, previous: Any, source: Any, valid: Any, lengths: Any = None) -> tuple[Any, Any]:
        """Features, [batch, steps, source, MATCH_FEATURES], and the last step's match lengths."""
        preceding = tf.pad(source, [[0, 0], [1, 0]], constant_values=END)[:, :-1]
        equal = (tf.transpose(previous)[:, :, None] == preceding) & valid
        found = tf.scan(
            lambda before, same: tf.where(same, tf.pad(before, [[0, 0], [1, 0]])[:, :-1] + 1, 0),
            equal,
            tf.zeros_like(source) if lengths is None else lengths,
        )
        found = tf.transpose(found, [1, 0, 2])
        longest = (found > 0) & (found == tf.reduce_max(found, axis=2, keepdims=True))
        from_start = found > tf.range(tf.shape(source)[1])
        flags = tf.cast(tf.stack([longest, from_start], 3), tf.float32)
        sizes = tf.one_hot(tf.minimum(found, LONGEST_MATCH), LONGEST_MATCH + 1)
        return tf.concat([sizes, flags], 3), found[:, -1]

    def compute_output_spec(self, previous: Any, source: Any, valid: Any) -> tuple[Any, Any]:
        features = keras.KerasTensor((None, None, None, MATCH_FEATURES))
        return features, keras.KerasTensor(source.shape, "int32")


@keras.saving.register_keras_serializable("zoo")
class SourceAttention(layers.Layer):
    """Dot-product attention (Luong et al. 2015), to which the matches add a learned bias."""

    def build(self, state_shape: Any) -> None:
        units = state_shape[-1]
        self.kernel = self.add_weight((units, units + MATCH_FEATURES), name="kernel")
        # At first it follows the longest match. Training learns when not to.
        start = [0.0] * (units + LONGEST_MATCH + 1) + [2.0, 2.0]
        self.bias = self.add_weight((len(start),), keras.initializers.Constant(start), name="bias")

    def call(self, state: Any, memory: Any, matches: Any, valid: Any) -> tuple[Any, Any]:
        """The context, [batch, steps, units + MATCH_FEATURES], and the weights over the source."""
        units = state.shape[-1]
        query, bias = tf.split(keras.ops.matmul(state, self.kernel) + self.bias, [units, -1], 2)
        scores = tf.matmul(query, memory, transpose_b=True) / units**0.5
        scores += tf.reduce_sum(bias[:, :, None] * matches, axis=3)
        weights = tf.nn.softmax(tf.where(valid[:, None], scores, -1e9))
        followed = tf.reduce_sum(weights[..., None] * matches, axis=2)
        return tf.concat([weights @ memory, followed], 2), weights


@keras.saving.register_keras_serializable("zoo")
class Copy(layers.Layer):
    """Mixes writing from the vocabulary with copying what is attended to, as log-probabilities."""

    def call(self, logits: Any, gate: Any, weights: Any, source: Any) -> Any:
        positions = tf.shape(source)[1]
        written = tf.pad(tf.nn.softmax(logits), [[0, 0], [0, 0], [0, positions]])
        copied = weights @ tf.one_hot(source, logits.shape[-1] + positions)
        mixed = tf.sigmoid(-gate) * written + tf.sigmoid(gate) * copied
        # An id that is in neither has no chance at all, and must not give the gradient a NaN.
        return tf.where(mixed > 0, tf.math.log(tf.maximum(mixed, 1e-30)), -1e30)
