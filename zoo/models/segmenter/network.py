"""The segmenter's network: two LSTMs, convolutions or BERT, and tags for each character."""

from typing import Any

import keras
import numpy as np
from keras import layers

from zoo.family import Assets
from zoo.layers.bert import BertEncoder, tuning_options
from zoo.layers.lstm import LSTM
from zoo.layers.reverse import Reverse
from zoo.models.segmenter import vocabulary as v
from zoo.models.segmenter.base import read_architecture, start_and_end
from zoo.models.segmenter.characters import SYMBOLS, code_points, shape_table
from zoo.models.segmenter.config import SegmenterConfig
from zoo.models.segmenter.layers import (
    AsImage,
    BertInputs,
    Blank,
    ResidualConvolution,
    TokenDropout,
    WordEmbedding,
)

TAGS = "BIES"
POS_UNITS = 128


def build_network(config: SegmenterConfig, assets: Assets) -> keras.Model:
    """Build the network from ids and a mask, [batch, length], to logits, [batch, length, 4].

    The inputs are padded on the right. A network with parts of speech returns a dictionary: those
    logits as "tags", and as "pos" the logits of the part of speech of each character's word.
    """
    inputs = {"chars": keras.Input((None,), dtype="int32", name="chars")}
    if not config.base:
        inputs["bigrams"] = keras.Input((None,), dtype="int32", name="bigrams")
    if config.word_list and not config.base:
        inputs["words"] = keras.Input((None, v.SLOTS), dtype="int32", name="words")
    mask = inputs["mask"] = keras.Input((None,), dtype="bool", name="mask")

    if config.base:
        tags, states = _bert(config, assets, inputs["chars"], mask)
    else:
        embedded = _embed(config, assets, inputs)
        encode = _convolutions if config.architecture == "convolutional" else _lstms
        tags, states = encode(config, embedded, mask)
    if not (count := len(v.read_pos_tags(assets))):
        return keras.Model(inputs, tags, name="segmenter")
    if not config.base:
        # Only a call that asks for parts of speech runs these layers.
        states = layers.Concatenate(name="pos_inputs")([states, embedded])
        states = layers.Dense(POS_UNITS, "relu", name="pos_hidden")(states)
    outputs = {"tags": tags, "pos": layers.Dense(count, name="pos")(states)}
    return keras.Model(inputs, outputs, name="segmenter")


def _embed(config: SegmenterConfig, assets: Assets, inputs: dict[str, Any]) -> Any:
    """Return the embeddings of the characters, bigrams and listed words, side by side."""
    char_count, bigram_count = config.max_chars, config.max_bigrams
    symbols: list[int] = []
    if assets:
        vocabulary = v.Vocabulary.from_assets(assets)
        char_count, bigram_count = len(vocabulary.chars), len(vocabulary.bigrams)
        is_symbol = np.isin(shape_table()[code_points("".join(vocabulary.chars))], SYMBOLS)
        symbols = (np.flatnonzero(is_symbol) + v.FIRST_CHAR).tolist()
    rates = config.char_dropout, config.bigram_dropout
    token_dropout = TokenDropout(*rates, v.FIRST_CHAR + char_count, symbols, name="token_dropout")
    ids = dict(
        zip(("char", "bigram"), token_dropout(inputs["chars"], inputs["bigrams"]), strict=True)
    )

    def embed(name: str, count: int, size: int, pretrained: object) -> Any:
        frozen = bool(pretrained) and config.freeze_vectors
        table = layers.Embedding(count, size, trainable=not frozen, name=f"{name}_embedding")
        return table(ids[name])

    embeddings = [
        embed("char", v.FIRST_CHAR + char_count, config.char_dim, config.vectors),
        embed("bigram", v.FIRST_BIGRAM + bigram_count, config.bigram_dim, config.bigram_vectors),
    ]
    if config.word_list:
        embeddings.append(WordEmbedding(name="word_embedding")(inputs["words"]))
    x = layers.Concatenate(name="concatenate")(embeddings)
    return layers.Dropout(config.dropout, name="dropout")(x)


def _lstms(config: SegmenterConfig, x: Any, mask: Any) -> tuple[Any, Any]:
    """Apply a backward and a forward LSTM. Return the tags' logits, and the states under them."""

    def lstm(name: str, x: Any) -> Any:
        settings = {"return_sequences": True, "recurrent_dropout": config.recurrent_dropout}
        return LSTM(config.units, name=name, **settings)(x)

    if config.projection_dim:
        x = layers.Dense(config.projection_dim, name="projection")(x)
    # With the padding behind the text in both directions, neither LSTM needs a mask.
    backward = lstm("backward", Reverse(name="reverse")(x, mask))
    backward = Reverse(name="reverse_again")(backward, mask)
    if config.architecture == "stacked":
        x = lstm("forward", backward)
    else:
        x = layers.Concatenate(name="both")([lstm("forward", x), backward])
    return layers.Dense(len(TAGS), name="tags")(x), x


def _convolutions(config: SegmenterConfig, x: Any, mask: Any) -> tuple[Any, Any]:
    """Apply residual convolutions. Return the tags' logits, and the states under them."""
    x = layers.Dense(config.units, name="projection")(x)
    # Add zeros as far as the convolutions see, so that padding cannot change a row's answer.
    x = Blank(name="blank")(x, mask)
    x = layers.ZeroPadding1D((0, config.convolutions), name="widen")(x)
    x = AsImage(name="as_image")(x)
    for i in range(config.convolutions):
        x = ResidualConvolution(config.units, 3, name=f"near_{i}")(x)
    x = layers.Reshape((-1, config.units), name="as_sequence")(x)
    logits = layers.Dense(len(TAGS), name="tags")(x)
    return (
        layers.Cropping1D((0, config.convolutions), name="narrow")(logits),
        layers.Cropping1D((0, config.convolutions), name="narrow_states")(x),
    )


def _bert(config: SegmenterConfig, assets: Assets, chars: Any, mask: Any) -> tuple[Any, Any]:
    """Apply the base. Return the tags' logits, and the states under them."""
    options = tuning_options(config.tuning, config.lora_rank, pretrained=bool(assets))
    encoder = BertEncoder(read_architecture(assets), config.dropout, options, name="base_encoder")
    x = encoder(BertInputs(*start_and_end(assets), name="bert_inputs")(chars, mask))
    x = layers.Cropping1D(1, name="drop_special_tokens")(x)
    return layers.Dense(len(TAGS), name="tags")(x), x
