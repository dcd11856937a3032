"""The encoder-decoder's network. `encode` and `decode` build it, and also run it step by step."""

from collections.abc import Mapping
from typing import Any

import keras
from keras import layers

from zoo.family import Assets
from zoo.layers.lstm import LSTM
from zoo.models.seq2seq.characters import CHARACTERS, FIRST_CHAR
from zoo.models.seq2seq.config import Seq2SeqConfig
from zoo.models.seq2seq.copying import CharEmbedding, Copy, Matches, SourceAttention
from zoo.storage.assets import unpack

Layers = Mapping[str, layers.Layer]
State = dict[str, Any]


def build_network(config: Seq2SeqConfig, assets: Assets) -> keras.Model:
    """Build the network from a source and the text so far to logits, [batch, steps, ids]."""
    size = FIRST_CHAR + (len(unpack(assets, CHARACTERS)) if assets else config.max_chars)
    all_layers: list[layers.Layer] = [
        Matches(name="matches"),
        SourceAttention(name="attention"),
        layers.Concatenate(name="with_context"),
        layers.Dense(config.units, "tanh", name="combine"),
        layers.Dense(size, name="characters"),
        layers.Dense(1, name="gate"),
        Copy(name="copy"),
    ]
    for side in ("encoder", "decoder"):
        # From Keras's small default, the LSTMs ignore their input for hundreds of steps.
        initializer = keras.initializers.RandomNormal(stddev=1.0)
        all_layers.append(
            CharEmbedding(size, config.embedding_dim, initializer, name=f"{side}_embedding")
        )
        for i in range(config.layers):
            all_layers.append(
                LSTM(config.units, return_sequences=True, return_state=True, name=f"{side}_{i}")
            )
        for i in range(config.layers + 1):
            all_layers.append(layers.Dropout(config.dropout, name=f"{side}_dropout_{i}"))
    named = {layer.name: layer for layer in all_layers}

    dtypes = {"source": "int32", "source_mask": "bool", "previous": "int32"}
    inputs = {name: keras.Input((None,), dtype=dtype, name=name) for name, dtype in dtypes.items()}
    state = encode(named, config, inputs["source"], inputs["source_mask"])
    logits, _ = decode(named, config, inputs["previous"], state)
    return keras.Model(inputs, logits, name="seq2seq")


def encode(layer: Layers, config: Seq2SeqConfig, source: Any, mask: Any) -> State:
    """Run the encoder on [batch, length] source ids, and return the decoder's initial state.

    The state holds each encoder LSTM's last h and c, and what attention needs. `layer` holds the
    layers by name.
    """
    state = {}
    x = layer["encoder_embedding"](source)
    for i in range(config.layers):
        x = layer[f"encoder_dropout_{i}"](x)
        x, state[f"h{i}"], state[f"c{i}"] = layer[f"encoder_{i}"](x, mask=mask)
    if config.attention:
        memory = layer[f"encoder_dropout_{config.layers}"](x)
        state.update(memory=memory, source=source, source_mask=mask)
    return state


def decode(layer: Layers, config: Seq2SeqConfig, previous: Any, state: State) -> tuple[Any, State]:
    """Decode [batch, steps] ids, and return [batch, steps, ids] logits and the new state."""
    state = dict(state)
    x = layer["decoder_embedding"](previous)
    for i in range(config.layers):
        x = layer[f"decoder_dropout_{i}"](x)
        lstm_state = [state[f"h{i}"], state[f"c{i}"]]
        x, state[f"h{i}"], state[f"c{i}"] = layer[f"decoder_{i}"](x, initial_state=lstm_state)
    x = layer[f"decoder_dropout_{config.layers}"](x)
    if not config.attention:
        return layer["characters"](x), state

    source, valid = state["source"], state["source_mask"]
    match_lengths = [state["matched"]] if "matched" in state else []
    matches, state["matched"] = layer["matches"](previous, source, valid, *match_lengths)
    context, weights = layer["attention"](x, state["memory"], matches, valid)
    x = layer["combine"](layer["with_context"]([x, context]))
    logits = layer["characters"](x)
    if config.copying:
        logits = layer["copy"](logits, layer["gate"](x), weights, source)
    return logits, state
