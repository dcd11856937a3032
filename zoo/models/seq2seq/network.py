"""The encoder-decoder's network. `encode` and `decode` build it, and also run it step by step."""

from collections.abc import Mapping
from typing import Any

import keras
from keras import layers

from zoo.family import Assets
from zoo.layers.lstm import LSTM
from zoo.layers.reverse import Reverse
from zoo.models.seq2seq.config import Seq2SeqConfig
from zoo.models.seq2seq.copying import CharEmbedding, Copy, Matches, SourceAttention
from zoo.models.seq2seq.forward_attention import ForwardAttention
from zoo.models.seq2seq.preprocessor import vocabulary_sizes

Layers = Mapping[str, layers.Layer]
State = dict[str, Any]


def build_network(config: Seq2SeqConfig, assets: Assets) -> keras.Model:
    """Build the network from a source and the text so far to logits, [batch, steps, ids]."""
    source_size, target_size = vocabulary_sizes(config, assets)
    all_layers: list[layers.Layer] = [
        Matches(name="matches"),
        (ForwardAttention if config.forward_attention else SourceAttention)(name="attention"),
        layers.Concatenate(name="with_context"),
        layers.Dense(config.units, "tanh", name="combine"),
        layers.Dense(target_size, name="characters"),
        layers.Dense(1, name="gate"),
        Copy(name="copy"),
    ]
    encoder_units = config.units // 2 if config.bidirectional else config.units
    first_dropout = config.dropout if config.embedding_dropout is None else config.embedding_dropout
    for side, size, depth, units in (
        ("encoder", source_size, config.layers, encoder_units),
        ("decoder", target_size, config.decoder_depth, config.units),
    ):
        # From Keras's small default, the LSTMs ignore their input for hundreds of steps.
        initializer = keras.initializers.RandomNormal(stddev=1.0)
        all_layers.append(
            CharEmbedding(size, config.embedding_dim, initializer, name=f"{side}_embedding")
        )
        for i in range(depth):
            all_layers.append(
                LSTM(units, return_sequences=True, return_state=True, name=f"{side}_{i}")
            )
        for i, rate in enumerate([first_dropout, *[config.dropout] * depth]):
            all_layers.append(layers.Dropout(rate, name=f"{side}_dropout_{i}"))
    for i in range(config.layers if config.bidirectional else 0):
        all_layers += [
            Reverse(name=f"reverse_{i}"),
            LSTM(encoder_units, return_sequences=True, name=f"encoder_backward_{i}"),
            Reverse(name=f"reverse_again_{i}"),
            layers.Concatenate(name=f"both_directions_{i}"),
        ]
    named = {layer.name: layer for layer in all_layers}

    dtypes = {"source": "int32", "source_mask": "bool", "previous": "int32"}
    inputs = {name: keras.Input((None,), dtype=dtype, name=name) for name, dtype in dtypes.items()}
    state = encode(named, config, inputs["source"], inputs["source_mask"])
    logits, _ = decode(named, config, inputs["previous"], state)
    return keras.Model(inputs, logits, name="seq2seq")


def encode(layer: Layers, config: Seq2SeqConfig, source: Any, mask: Any) -> State:
    """Run the encoder on [batch, length] source ids, and return the decoder's initial state.

    The state holds what attention needs and, of a one-way encoder, each LSTM's last h and c.
    `layer` holds the layers by name.
    """
    state: State = {}
    x = layer["encoder_embedding"](source)
    for i in range(config.layers):
        x = layer[f"encoder_dropout_{i}"](x)
        if config.bidirectional:
            # With the padding behind the text in both directions, neither LSTM needs a mask.
            backward = layer[f"encoder_backward_{i}"](layer[f"reverse_{i}"](x, mask))
            both = [layer[f"encoder_{i}"](x)[0], layer[f"reverse_again_{i}"](backward, mask)]
            x = layer[f"both_directions_{i}"](both)
        else:
            x, h, c = layer[f"encoder_{i}"](x, mask=mask)
            state |= {f"h{i}": h, f"c{i}": c} if i < config.decoder_depth else {}
    if config.attention:
        memory = layer[f"encoder_dropout_{config.layers}"](x)
        state.update(memory=memory, source=source, source_mask=mask)
    return state


def decode(layer: Layers, config: Seq2SeqConfig, previous: Any, state: State) -> tuple[Any, State]:
    """Decode [batch, steps] ids, and return [batch, steps, ids] logits and the new state."""
    state = dict(state)
    x = layer["decoder_embedding"](previous)
    for i in range(config.decoder_depth):
        x = layer[f"decoder_dropout_{i}"](x)
        lstm_state = [state[f"h{i}"], state[f"c{i}"]] if f"h{i}" in state else None
        x, state[f"h{i}"], state[f"c{i}"] = layer[f"decoder_{i}"](x, initial_state=lstm_state)
    x = layer[f"decoder_dropout_{config.decoder_depth}"](x)
    if not config.attention:
        return layer["characters"](x), state

    source, valid, memory = state["source"], state["source_mask"], state["memory"]
    if config.forward_attention:
        prior = [state["prior"]] if "prior" in state else []
        context, weights, state["prior"] = layer["attention"](x, memory, valid, *prior)
    else:
        # With two vocabularies, equal ids are not equal tokens.
        apart = config.source_symbols or config.target_symbols
        comparable = keras.ops.logical_and(valid, False) if apart else valid
        match_lengths = [state["matched"]] if "matched" in state else []
        matches, state["matched"] = layer["matches"](previous, source, comparable, *match_lengths)
        context, weights = layer["attention"](x, memory, matches, valid)
    x = layer["combine"](layer["with_context"]([x, context]))
    logits = layer["characters"](x)
    if config.copying:
        logits = layer["copy"](logits, layer["gate"](x), weights, source)
    return logits, state
