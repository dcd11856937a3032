"""The segmenter's network: embeddings, two LSTMs, and a BIES tag for each character."""

from typing import Any

import keras
from keras import layers, ops

from zoo.family import Assets
from zoo.models.segmenter import vocabulary as v
from zoo.models.segmenter.config import SegmenterConfig

TAGS = "BIES"
SLOT_DIM = 5


def build_network(config: SegmenterConfig, assets: Assets) -> keras.Model:
    """Ids and a mask, [batch, length], to tag logits, [batch, length, 4]."""
    char_count, bigram_count = config.max_chars, config.max_bigrams
    if assets:
        known = v.Vocabulary.from_assets(assets)
        char_count, bigram_count = len(known.chars), len(known.bigrams)
    inputs = {name: keras.Input((None,), dtype="int32", name=name) for name in ("chars", "bigrams")}

    def embed(name: str, count: int, size: int, pretrained: object) -> Any:
        frozen = bool(pretrained) and config.freeze_vectors
        table = layers.Embedding(count, size, trainable=not frozen, name=f"{name}_embedding")
        return table(inputs[f"{name}s"])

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

    def lstm(name: str, x: Any, go_backwards: bool) -> Any:
        layer = layers.LSTM(
            config.units,
            return_sequences=True,
            go_backwards=go_backwards,
            recurrent_dropout=config.recurrent_dropout,
            name=name,
        )
        return layer(x, mask=mask)

    # Keras returns a backward LSTM's outputs last character first.
    backward = Reverse(name="reverse")(lstm("backward", x, True))
    if config.architecture == "stacked":
        x = lstm("forward", backward, False)
    else:
        x = layers.Concatenate(name="both")([lstm("forward", x, False), backward])
    return keras.Model(inputs, layers.Dense(len(TAGS), name="tags")(x), name="segmenter")


@keras.saving.register_keras_serializable("zoo")
class Reverse(layers.Layer):
    def call(self, x: Any) -> Any:
        return ops.flip(x, axis=1)

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        return None  # the LSTMs are handed theirs


@keras.saving.register_keras_serializable("zoo")
class WordEmbedding(layers.Layer):
    """Word-list entries, [batch, length, SLOTS], to vectors: a slot's band plus its word class."""

    def build(self, input_shape: Any) -> None:
        self.bands, self.classes = (
            self.add_weight((v.SLOTS * count, SLOT_DIM), "uniform", name=name)
            for name, count in (("bands", v.BANDS), ("parts_of_speech", v.PARTS_OF_SPEECH))
        )

    def call(self, entries: Any) -> Any:
        slots = ops.arange(v.SLOTS)
        bands = slots * v.BANDS + entries // v.PARTS_OF_SPEECH
        classes = slots * v.PARTS_OF_SPEECH + entries % v.PARTS_OF_SPEECH
        vectors = ops.take(self.bands, bands, axis=0) + ops.take(self.classes, classes, axis=0)
        batch, length, _ = ops.shape(entries)
        return ops.reshape(vectors, (batch, length, v.SLOTS * SLOT_DIM))

    def compute_output_shape(self, input_shape: Any) -> tuple[Any, ...]:
        return (*input_shape[:2], v.SLOTS * SLOT_DIM)
