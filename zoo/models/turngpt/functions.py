"""TurnGPT's arithmetic: the probabilities of a turn shift, and the next token's logits."""

import keras
import numpy as np
import tensorflow as tf

from zoo.decoding.cache import cache_specs
from zoo.decoding.functions import decoder_functions
from zoo.decoding.logits import NEVER
from zoo.family import Assets
from zoo.layers.kv_cache import forward_with_cache
from zoo.models.turngpt import words
from zoo.models.turngpt.config import SHIFT, TurnConfig
from zoo.models.turngpt.network import TurnLayers
from zoo.runtime.backend import IDS, Arrays, ArraySpec, Function
from zoo.storage.pretrained.gpt2 import read_architecture
from zoo.tokenizers.bpe_vocabulary import BytePairVocabulary


def build_functions(
    config: TurnConfig, assets: Assets, network: keras.Model
) -> dict[str, Function]:
    """Return the functions that the signatures call, by name."""
    layers, token_bytes = TurnLayers(network), BytePairVocabulary(assets).token_bytes
    writable = words.writable(token_bytes)
    opens_word = np.array([content.startswith(b" ") for content in token_bytes])

    def turns(inputs: Arrays) -> Arrays:
        """Give the [n, 2] shift probabilities, and "finished", at n flat positions."""
        embedded = layers.embedding(inputs["tokens"], inputs["speakers"])
        hidden = layers.backbone.forward(embedded).states[-1]
        hidden = tf.gather(tf.reshape(hidden, [-1, 1, layers.backbone.size]), inputs["positions"])
        return at_only_step({"probabilities": layers.probabilities(hidden)}, hidden)

    def at_only_step(outputs: Arrays, hidden: tf.Tensor) -> Arrays:
        """Add the pause head's answer for [rows, 1, size] states, and drop the axis of steps."""
        return {name: values[:, 0] for name, values in (outputs | layers.finished(hidden)).items()}

    def read(inputs: Arrays, cache: Arrays) -> tuple[tf.Tensor, Arrays]:
        embedded = layers.embedding.without_positions(inputs["tokens"], inputs["speakers"])
        return forward_with_cache(layers.backbone, embedded, inputs["tokens"] >= 0, cache)

    def last_answers(hidden: tf.Tensor) -> Arrays:
        return at_only_step({"shift": layers.probabilities(hidden)[:, :, SHIFT]}, hidden)

    def end_of_turn(inputs: Arrays) -> Arrays:
        """Give the [rows] probabilities after the tokens, which are padded left with -1."""
        hidden, _ = read(inputs, {"real": tf.zeros([1, 0], tf.bool)})
        return last_answers(hidden)

    def extend(inputs: Arrays) -> Arrays:
        """Do what `end_of_turn` does for tokens that follow a cache, and give the longer cache."""
        hidden, cache = read(inputs, inputs)
        return {**last_answers(hidden), **cache}

    def threshold(_: Arrays) -> Arrays:
        """Give the values that validation data has set for the decision."""
        wait = {"wait": layers.pause_head.wait[:]} if layers.pause_head else {}
        return {"threshold": layers.calibration.threshold, **wait}

    def forward(inputs: Arrays) -> Arrays:
        """Read tokens after the cache. Give [rows, vocabulary + 1] logits, the last for <ts>."""
        hidden, cache = read(inputs, inputs)
        shift = layers.calibration(layers.logits(hidden))[:, :, SHIFT]
        # The prompt's last word is complete, so the first new token must start a word.
        allowed = tf.logical_and(
            writable, tf.logical_or(opens_word, tf.shape(inputs["real"])[1] > 0)
        )
        scores = tf.where(allowed, layers.backbone.logits(hidden[:, 0]), NEVER)
        # The words' probabilities sum to 1, so the shift's log-odds serve as its logit.
        return {"logits": tf.concat([tf.nn.log_softmax(scores), shift], 1), **cache}

    dialogs = {"tokens": IDS, "speakers": IDS}
    after_cache = {**dialogs, **cache_specs(read_architecture(config, assets))}
    return {
        **decoder_functions(),
        "turns": Function(turns, {**dialogs, "positions": ArraySpec("int32")}),
        "end_of_turn": Function(end_of_turn, dialogs),
        "extend": Function(extend, after_cache),
        "threshold": Function(threshold, {}),
        "forward": Function(forward, after_cache),
    }
