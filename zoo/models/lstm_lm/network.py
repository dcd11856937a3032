"""The language model's network. `forward` connects its layers, and can continue from a state."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf
from keras import layers, ops

from zoo.family import Assets
from zoo.layers.lstm import LSTM
from zoo.layers.tied import TiedToEmbedding
from zoo.models.lstm_lm.config import LanguageModelConfig
from zoo.models.lstm_lm.tokens import read_vocabulary

Layers = Mapping[str, layers.Layer]
State = dict[str, Any]


def build_network(config: LanguageModelConfig, assets: Assets) -> keras.Model:
    """Build the network from token ids, [batch, steps], to logits, [batch, steps, vocabulary]."""
    size = len(read_vocabulary(assets).tokens) if assets else config.max_vocab_size
    embedding = layers.Embedding(
        size,
        config.embedding_dim,
        keras.initializers.RandomNormal(stddev=0.12),
        trainable=not config.freeze_vectors,
        name="embedding",
    )
    all_layers = [embedding, layers.Dense(config.embedding_dim, use_bias=False, name="projection")]
    for i in range(config.layers):
        all_layers.append(
            LSTM(config.units, return_sequences=True, return_state=True, name=f"lstm_{i}")
        )
    for i in range(config.layers + 1):
        all_layers.append(layers.Dropout(config.dropout, name=f"dropout_{i}"))

    tokens = keras.Input((None,), dtype="int32", name="tokens")
    hidden, _ = forward({layer.name: layer for layer in all_layers}, config, tokens, None)
    return keras.Model(tokens, TiedOutput(embedding, name="output")(hidden), name="lstm_lm")


def forward(
    layer: Layers,
    config: LanguageModelConfig,
    tokens: Any,
    state: State | None,
    *,
    mask: Any = None,
    training: bool = False,
) -> tuple[Any, State]:
    """Run every layer but the output on [batch, steps] tokens, from `state` or else from zeros.

    `layer` holds the layers by name. Returns the hidden states, [batch, steps, embedding_dim], and
    the LSTMs' state after the last token that `mask` keeps.
    """
    new_state = {}
    x = layer["embedding"](tokens)
    for i in range(config.layers):
        x = layer[f"dropout_{i}"](x, training=training)
        lstm_state = [state[f"h{i}"], state[f"c{i}"]] if state else None
        x, new_state[f"h{i}"], new_state[f"c{i}"] = layer[f"lstm_{i}"](
            x, initial_state=lstm_state, mask=mask, training=training
        )
    x = layer[f"dropout_{config.layers}"](x, training=training)
    # Frozen vectors need the projection too: nothing else could adapt them to the output.
    if config.units != config.embedding_dim or config.vectors:
        x = layer["projection"](x)
    return x, new_state


def initial_state(config: LanguageModelConfig, rows: Any) -> State:
    """Return every LSTM's h and c as zeros, each [rows, units]."""
    return {f"{s}{i}": ops.zeros((rows, config.units)) for i in range(config.layers) for s in "hc"}


@keras.saving.register_keras_serializable("zoo")
class TiedOutput(TiedToEmbedding):
    """Scores each token by its own embedding (Press and Wolf 2017)."""

    def build(self, input_shape: Any) -> None:
        self.bias = self.add_weight((self.tied.input_dim,), "zeros", name="bias")

    def call(self, hidden: Any) -> Any:
        # Not einsum, which is many times slower at this size on a CPU.
        return tf.matmul(hidden, self.tied.embeddings.value, transpose_b=True) + self.bias
