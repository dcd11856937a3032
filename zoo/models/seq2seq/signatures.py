"""The encoder-decoder's exported signatures, which generate and score targets for sources."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from zoo.decoding.graph import generator_signatures
from zoo.export.signatures import Tensors, graph_assert
from zoo.family import Assets, Graph
from zoo.models.seq2seq import Seq2SeqOptions
from zoo.models.seq2seq import network as wiring
from zoo.models.seq2seq.characters import END, UNKNOWN, Characters
from zoo.models.seq2seq.config import MAX_TARGET, Seq2SeqConfig


class Seq2SeqGenerator:
    """Implements the `Generator` protocol for the encoder-decoder. The prompt is the source."""

    end = END
    banned = (UNKNOWN,)

    def __init__(self, config: Seq2SeqConfig, characters: Characters, network: keras.Model) -> None:
        self.config = config
        self.characters = characters
        self.layers = {layer.name: layer for layer in network.layers}

    def encode(self, text: tf.Tensor) -> Tensors:
        # The history is empty, so that copying from the source does not count as repetition.
        history, size = tf.zeros([tf.size(text), 0], tf.int32), tf.strings.length(text, "UTF8_CHAR")
        return {**self.characters.source(text), "history": history, "size": size}

    def prefill(self, prompt: Tensors, options: Tensors) -> tuple[tf.Tensor, Tensors]:
        state = wiring.encode(self.layers, self.config, prompt["source"], prompt["source_mask"])
        return self.step(tf.fill(tf.shape(prompt["source"])[:1], END), state)

    def step(self, tokens: tf.Tensor, state: Tensors) -> tuple[tf.Tensor, Tensors]:
        logits, state = wiring.decode(self.layers, self.config, tokens[:, None], state)
        return logits[:, 0], state

    def decode(self, prompt: Tensors, tokens: tf.Tensor) -> tf.Tensor:
        return self.characters.decode(prompt, tokens)


def build_graph(config: Seq2SeqConfig, assets: Assets, network: keras.Model) -> Graph:
    """Build the signatures for generation and `likelihood`."""
    characters = Characters(assets)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, n) for n in ("text", "target")])
    def likelihood(text: tf.Tensor, target: tf.Tensor) -> Tensors:
        """Return each target's log-probability given its source, over its characters and end."""
        graph_assert(
            tf.strings.length(target, "UTF8_CHAR") <= MAX_TARGET,
            f"A target can have at most {MAX_TARGET} characters.",
        )
        source = characters.source(text)
        batch = {**source, **characters.target(target, source, config.copying)}
        logits = network({name: batch[name] for name in network.input}, training=False)
        log_probs = tf.gather(tf.nn.log_softmax(logits), batch["target"], batch_dims=2)
        mask = batch["target_mask"]
        return {
            "log_prob": tf.reduce_sum(tf.where(mask, log_probs, 0.0), axis=1),
            "tokens": tf.math.count_nonzero(mask, axis=1),
            "unknown": tf.math.count_nonzero(batch["target"] == UNKNOWN, axis=1),
        }

    signatures = generator_signatures(Seq2SeqGenerator(config, characters, network), Seq2SeqOptions)
    return Graph({**signatures, "likelihood": likelihood}, characters)


def build_preprocessor(config: Seq2SeqConfig, assets: Assets) -> Callable[[list[str]], Any]:
    """Return a function from sources to the network's inputs for the first character."""
    characters = Characters(assets)

    def preprocess(texts: list[str]) -> Tensors:
        source = characters.source(tf.constant(texts))
        start = tf.fill([len(texts), 1], END)
        return {"source": source["source"], "source_mask": source["source_mask"], "previous": start}

    return preprocess
