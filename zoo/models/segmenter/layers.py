"""The Keras layers that only the segmenter has."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

from zoo.layers.fusion import converting
from zoo.models.segmenter import vocabulary as v

SLOT_DIM = 5


@keras.saving.register_keras_serializable("zoo")
class TokenDropout(layers.Layer):
    """In training, replaces some character and bigram ids with those of unknown ones.

    Other domains are full of unknown characters and bigrams, so the network practises on them.
    Of the `size` character ids, those in `symbols` become the unknown symbol, and not a letter.
    """

    def __init__(
        self, char_rate: float, bigram_rate: float, size: int, symbols: list[int], **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.rates, self.seeds = (char_rate, bigram_rate), keras.random.SeedGenerator(0)
        self.unknown = np.full(size, v.UNKNOWN_LETTER, np.int32)
        self.unknown[[v.UNKNOWN_SYMBOL, *symbols]] = v.UNKNOWN_SYMBOL
        self.unknown[0] = 0  # padding

    def call(self, chars: Any, bigrams: Any, training: bool = False) -> tuple[Any, Any]:
        if not training:
            return chars, bigrams
        dropped = [keras.random.uniform(tf.shape(chars), seed=self.seeds) < r for r in self.rates]
        return tf.where(dropped[0], tf.gather(self.unknown, chars), chars), tf.where(
            dropped[1], 0, bigrams
        )


@keras.saving.register_keras_serializable("zoo")
class AsImage(layers.Layer):
    """Turns [batch, length, size] into [batch, 1, length, size]."""

    def call(self, x: Any) -> Any:
        if not converting():
            return x[:, None]
        # After a convolution that changes nothing, ONNX Runtime keeps its blocked layout through
        # the residual sums too.
        return tf.nn.conv2d(
            x[:, None], np.eye(x.shape[-1], dtype="float32")[None, None], 1, "VALID"
        )


@keras.saving.register_keras_serializable("zoo")
class ResidualConvolution(layers.Layer):
    """Adds a one-dimensional convolution with ReLU to its input, [batch, 1, length, size].

    The second axis lets both engines fuse a stack of these, which they do not for Conv1D.
    """

    def __init__(self, size: int, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size, self.width = size, width

    def build(self, input_shape: Any) -> None:
        self.kernel = self.add_weight((self.width, self.size, self.size), name="kernel")
        self.bias = self.add_weight((self.size,), "zeros", name="bias")

    def call(self, x: Any) -> Any:
        convolved = tf.nn.conv2d(x, self.kernel.value[None], 1, "SAME")
        return x + tf.nn.relu(tf.nn.bias_add(convolved, self.bias))


@keras.saving.register_keras_serializable("zoo")
class Blank(layers.Layer):
    """Zeroes the padding in [batch, length, size]: the steps at which the mask `real` is false."""

    def call(self, x: Any, real: Any) -> Any:
        return x * ops.cast(real, x.dtype)[:, :, None]


@keras.saving.register_keras_serializable("zoo")
class WordEmbedding(layers.Layer):
    """Embeds word-list entries, [batch, length, SLOTS], as [batch, length, SLOTS * SLOT_DIM].

    A slot's vector is the sum of those for its word's frequency band and part of speech.
    """

    def build(self, input_shape: Any) -> None:
        self.bands, self.classes = (
            self.add_weight((v.SLOTS * count, SLOT_DIM), "uniform", name=name)
            for name, count in (("bands", v.BANDS), ("parts_of_speech", v.PARTS_OF_SPEECH))
        )

    def call(self, entries: Any) -> Any:
        bands = ops.reshape(self.bands, (v.SLOTS, v.BANDS, 1, SLOT_DIM))
        classes = ops.reshape(self.classes, (v.SLOTS, 1, v.PARTS_OF_SPEECH, SLOT_DIM))
        slot_offsets = ops.arange(v.SLOTS) * v.BANDS * v.PARTS_OF_SPEECH
        vectors = tf.gather(ops.reshape(bands + classes, (-1, SLOT_DIM)), slot_offsets + entries)
        batch, length, _ = ops.shape(entries)
        return ops.reshape(vectors, (batch, length, v.SLOTS * SLOT_DIM))

    def compute_output_shape(self, input_shape: Any) -> tuple[Any, ...]:
        return (*input_shape[:2], v.SLOTS * SLOT_DIM)


@keras.saving.register_keras_serializable("zoo")
class BertInputs(layers.Layer):
    """Puts BERT's `start` and `end` tokens around each row of ids, [batch, length].

    It returns the tokens, the segments and the mask, each [batch, length + 2].
    """

    def __init__(self, start: int, end: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.start, self.end = start, end

    def call(self, ids: Any, real: Any) -> list[Any]:
        last = tf.reduce_sum(tf.cast(real, tf.int32), 1, keepdims=True) + 1
        positions = tf.range(tf.shape(ids)[1] + 2)[None]
        tokens = tf.pad(ids, [[0, 0], [1, 1]], constant_values=self.start)
        tokens = tf.where(positions >= last, self.end, tokens)
        return [tokens, tokens * 0, positions <= last]
