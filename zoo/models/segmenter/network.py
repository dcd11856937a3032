"""The segmenter's network: embeddings, two LSTMs or convolutions, and a BIES tag a character."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

from zoo.family import Assets
from zoo.layers.lstm import LSTM
from zoo.models.segmenter import vocabulary as v
from zoo.models.segmenter.characters import code_points
from zoo.models.segmenter.config import SegmenterConfig
from zoo.models.segmenter.rules import Rules

TAGS = "BIES"
SLOT_DIM = 5


def build_network(config: SegmenterConfig, assets: Assets) -> keras.Model:
    """Ids and a mask, [batch, length], padded on the right, to logits, [batch, length, 4]."""
    char_count, bigram_count = config.max_chars, config.max_bigrams
    symbols: list[int] = []
    if assets:
        known = v.Vocabulary.from_assets(assets)
        char_count, bigram_count = len(known.chars), len(known.bigrams)
        is_symbol = Rules().is_symbol(code_points("".join(known.chars)))
        symbols = (np.flatnonzero(is_symbol) + v.FIRST_CHAR).tolist()
    inputs = {name: keras.Input((None,), dtype="int32", name=name) for name in ("chars", "bigrams")}
    rates = config.char_dropout, config.bigram_dropout
    hide = TokenDropout(*rates, v.FIRST_CHAR + char_count, symbols, name="token_dropout")
    ids = dict(zip(("char", "bigram"), hide(inputs["chars"], inputs["bigrams"]), strict=True))

    def embed(name: str, count: int, size: int, pretrained: object) -> Any:
        frozen = bool(pretrained) and config.freeze_vectors
        table = layers.Embedding(count, size, trainable=not frozen, name=f"{name}_embedding")
        return table(ids[name])

    parts = [
        embed("char", v.FIRST_CHAR + char_count, config.char_dim, config.vectors),
        embed("bigram", v.FIRST_BIGRAM + bigram_count, config.bigram_dim, config.bigram_vectors),
    ]
    if config.word_list:
        inputs["words"] = keras.Input((None, v.SLOTS), dtype="int32", name="words")
        parts.append(WordEmbedding(name="word_embedding")(inputs["words"]))
    x = layers.Concatenate(name="concatenate")(parts)
    x = layers.Dropout(config.dropout, name="dropout")(x)

    mask = inputs["mask"] = keras.Input((None,), dtype="bool", name="mask")

    read = _convolve if config.architecture == "convolutional" else _recur
    return keras.Model(inputs, read(config, x, mask), name="segmenter")


def _recur(config: SegmenterConfig, x: Any, mask: Any) -> Any:
    def lstm(name: str, x: Any) -> Any:
        settings = {"return_sequences": True, "recurrent_dropout": config.recurrent_dropout}
        return LSTM(config.units, name=name, **settings)(x)

    # With the padding behind the text in both directions, neither LSTM needs a mask.
    backward = lstm("backward", Reverse(name="reverse")(x, mask))
    backward = Reverse(name="reverse_again")(backward, mask)
    if config.architecture == "stacked":
        x = lstm("forward", backward)
    else:
        x = layers.Concatenate(name="both")([lstm("forward", x), backward])
    return layers.Dense(len(TAGS), name="tags")(x)


def _convolve(config: SegmenterConfig, x: Any, mask: Any) -> Any:
    x = layers.Dense(config.units, name="projection")(x)
    # Zeros as far as the convolutions see, so that a row's answer does not depend on its padding.
    x = Blank(name="blank")(x, mask)
    x = layers.ZeroPadding1D((0, config.convolutions), name="widen")(x)
    for i in range(config.convolutions):
        near = layers.Conv1D(config.units, 3, padding="same", activation="relu", name=f"near_{i}")
        x = layers.Add(name=f"add_{i}")([x, near(x)])
    logits = layers.Dense(len(TAGS), name="tags")(x)
    return layers.Cropping1D((0, config.convolutions), name="narrow")(logits)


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
        hidden = [keras.random.uniform(tf.shape(chars), seed=self.seeds) < r for r in self.rates]
        return tf.where(hidden[0], tf.gather(self.unknown, chars), chars), tf.where(
            hidden[1], 0, bigrams
        )


@keras.saving.register_keras_serializable("zoo")
class Blank(layers.Layer):
    def call(self, x: Any, real: Any) -> Any:
        return x * ops.cast(real, x.dtype)[:, :, None]


@keras.saving.register_keras_serializable("zoo")
class Reverse(layers.Layer):
    """Each row's `real` steps in the opposite order. Padding stays where it is."""

    def call(self, x: Any, real: Any, training: bool = False) -> Any:
        rows, steps = tf.unstack(tf.shape(real), 2)
        places = tf.range(steps)
        flipped = tf.reduce_sum(tf.cast(real, tf.int32), 1, keepdims=True) - 1 - places
        order = tf.where(real, flipped, places) + tf.range(rows)[:, None] * steps
        return (_permuted_for_training if training else _permuted)(x, order)

    def compute_output_shape(self, x_shape: Any) -> Any:
        return x_shape


def _permuted(x: tf.Tensor, order: tf.Tensor) -> tf.Tensor:
    """tf.reverse_sequence would move each number by itself."""
    return tf.gather(tf.reshape(x, [-1, x.shape[-1]]), order)


@tf.custom_gradient
def _permuted_for_training(x: tf.Tensor, order: tf.Tensor) -> Any:
    """The order is its own inverse."""
    return _permuted(x, order), lambda d: (_permuted(tf.ensure_shape(d, x.shape), order), None)


@keras.saving.register_keras_serializable("zoo")
class WordEmbedding(layers.Layer):
    """Word-list entries, [batch, length, SLOTS], to vectors: a slot's band plus its word class."""

    def build(self, input_shape: Any) -> None:
        self.bands, self.classes = (
            self.add_weight((v.SLOTS * count, SLOT_DIM), "uniform", name=name)
            for name, count in (("bands", v.BANDS), ("parts_of_speech", v.PARTS_OF_SPEECH))
        )

    def call(self, entries: Any) -> Any:
        bands = ops.reshape(self.bands, (v.SLOTS, v.BANDS, 1, SLOT_DIM))
        classes = ops.reshape(self.classes, (v.SLOTS, 1, v.PARTS_OF_SPEECH, SLOT_DIM))
        firsts = ops.arange(v.SLOTS) * v.BANDS * v.PARTS_OF_SPEECH
        vectors = tf.gather(ops.reshape(bands + classes, (-1, SLOT_DIM)), firsts + entries)
        batch, length, _ = ops.shape(entries)
        return ops.reshape(vectors, (batch, length, v.SLOTS * SLOT_DIM))

    def compute_output_shape(self, input_shape: Any) -> tuple[Any, ...]:
        return (*input_shape[:2], v.SLOTS * SLOT_DIM)
