"""The layers that attend to the source and copy from it."""

from typing import Any

import keras
import tensorflow as tf
from keras import layers

from zoo.models.seq2seq.characters import END, UNKNOWN

LONGEST_MATCH = 5  # longer matches get the same features
MATCH_FEATURES = LONGEST_MATCH + 3


@keras.saving.register_keras_serializable("zoo")
class CharEmbedding(layers.Embedding):
    """An embedding that treats ids past the vocabulary, which name source positions, as unknown."""

    def call(self, inputs: Any) -> Any:
        return super().call(tf.where(inputs < self.input_dim, inputs, UNKNOWN))


@keras.saving.register_keras_serializable("zoo")
class Matches(layers.Layer):
    """Measures how many of the last written characters match those before each source position.

    Attention by content alone loses its place in a name with a repeated or unknown letter. The
    length of the match says exactly where a copy stands, whatever the characters are.
    """

    def call(self, previous: Any, source: Any, valid: Any, lengths: Any = None) -> tuple[Any, Any]:
        """Return [batch, steps, source, MATCH_FEATURES] features and the last step's lengths.

        `previous` holds the [batch, steps] ids written so far, and `valid` is the source's padding
        mask. When decoding step by step, `lengths` is what the previous call returned.
        """
        preceding = tf.pad(source, [[0, 0], [1, 0]], constant_values=END)[:, :-1]
        equal = (tf.transpose(previous)[:, :, None] == preceding) & valid

        def extend(before: tf.Tensor, same: tf.Tensor) -> tf.Tensor:
            return tf.where(same, tf.pad(before, [[0, 0], [1, 0]])[:, :-1] + 1, 0)

        start = tf.zeros_like(source) if lengths is None else lengths
        one_step = previous.shape[1] == 1  # which needs no loop
        match_lengths = extend(start, equal[0])[None] if one_step else tf.scan(extend, equal, start)
        match_lengths = tf.transpose(match_lengths, [1, 0, 2])
        longest = (match_lengths > 0) & (
            match_lengths == tf.reduce_max(match_lengths, axis=2, keepdims=True)
        )
        from_start = match_lengths > tf.range(tf.shape(source)[1])
        flags = tf.cast(tf.stack([longest, from_start], 3), tf.float32)
        one_hot_lengths = tf.one_hot(tf.minimum(match_lengths, LONGEST_MATCH), LONGEST_MATCH + 1)
        return tf.concat([one_hot_lengths, flags], 3), match_lengths[:, -1]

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
        initial_bias = [0.0] * (units + LONGEST_MATCH + 1) + [2.0, 2.0]
        self.bias = self.add_weight(
            (len(initial_bias),), keras.initializers.Constant(initial_bias), name="bias"
        )

    def call(self, state: Any, memory: Any, matches: Any, valid: Any) -> tuple[Any, Any]:
        """Return the context, [batch, steps, units + MATCH_FEATURES], and the attention weights.

        `state` and `memory` are the decoder's and the encoder's outputs, and `valid` is the
        source's padding mask. The weights are [batch, steps, source].
        """
        units = state.shape[-1]
        query, bias = tf.split(keras.ops.matmul(state, self.kernel) + self.bias, [units, -1], 2)
        scores = tf.matmul(query, memory, transpose_b=True) / units**0.5
        scores += tf.reduce_sum(bias[:, :, None] * matches, axis=3)
        weights = tf.nn.softmax(tf.where(valid[:, None], scores, -1e9))
        attended_matches = tf.reduce_sum(weights[..., None] * matches, axis=2)
        return tf.concat([weights @ memory, attended_matches], 2), weights


@keras.saving.register_keras_serializable("zoo")
class Copy(layers.Layer):
    """Mixes the vocabulary's distribution with copying the attended source characters.

    `gate` is the logit of copying. It returns log-probabilities, [batch, steps, vocabulary +
    source].
    """

    def call(self, logits: Any, gate: Any, weights: Any, source: Any) -> Any:
        positions = tf.shape(source)[1]
        generated = tf.pad(tf.nn.softmax(logits), [[0, 0], [0, 0], [0, positions]])
        copied = weights @ tf.one_hot(source, logits.shape[-1] + positions)
        mixed = tf.sigmoid(-gate) * generated + tf.sigmoid(gate) * copied
        # An id that is in neither has no chance at all, and must not give the gradient a NaN.
        return tf.where(mixed > 0, tf.math.log(tf.maximum(mixed, 1e-30)), -1e30)
