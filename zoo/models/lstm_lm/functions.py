"""The language model's arithmetic, with its neural cache: the next token, and a text's scores."""

import keras
import tensorflow as tf

from zoo.decoding.functions import decoder_functions
from zoo.family import Assets
from zoo.models.lstm_lm import cache
from zoo.models.lstm_lm.config import LanguageModelConfig
from zoo.models.lstm_lm.network import forward
from zoo.models.lstm_lm.tasks import CacheOptions
from zoo.models.lstm_lm.tokens import END
from zoo.runtime.backend import IDS, MASK, Arrays, ArraySpec, Function
from zoo.runtime.signatures import option_specs


class _Arithmetic:
    """In a state, "keys" are earlier hidden states, and "followers" the token after each, or -1."""

    def __init__(self, config: LanguageModelConfig, network: keras.Model) -> None:
        self.config, self.layers = config, {layer.name: layer for layer in network.layers}

    def prefill(self, inputs: Arrays) -> Arrays:
        """Read the [rows, steps] history, padded left with -1. Give logits and the state."""
        history = inputs["history"]
        tokens, padding_mask = tf.maximum(history, END), history >= 0
        hidden, state = forward(self.layers, self.config, tokens, None, mask=padding_mask)
        followers = tf.where(padding_mask[:, :-1], history[:, 1:], -1)
        return {**state, **self._next_token(inputs, hidden[:, -1:], hidden[:, :-1], followers)}

    def step(self, inputs: Arrays) -> Arrays:
        """Read one token per row. Give the next one's logits and the new state."""
        tokens = inputs["tokens"][:, None]
        hidden, state = forward(self.layers, self.config, tokens, inputs)
        keys = tf.concat([inputs["keys"], inputs["hidden"]], 1)
        followers = tf.concat([inputs["followers"], tokens], 1)
        return {**state, **self._next_token(inputs, hidden, keys, followers)}

    def _next_token(
        self, options: Arrays, hidden: tf.Tensor, keys: tf.Tensor, followers: tf.Tensor
    ) -> Arrays:
        keys, followers = (cache.newest_entries(each, options) for each in (keys, followers))
        own = self.layers["output"](hidden[:, 0])

        def with_cache() -> tf.Tensor:
            rows, size = tf.unstack(tf.shape(own), 2)
            ages = tf.where(followers >= 0, tf.range(tf.shape(keys)[1], 0, -1), 0)
            shares, network_share = cache.cache_shares(hidden, keys, ages[:, None], options)
            flat_indices = tf.range(rows)[:, None] * size + tf.maximum(followers, 0)
            recalled = tf.math.unsorted_segment_sum(shares[:, 0], flat_indices, rows * size)
            mixed = cache.mix(
                tf.nn.log_softmax(own), network_share, tf.reshape(recalled, [rows, size])
            )
            return tf.where(options["cache_size"][:, None] > 0, mixed, own)

        logits = tf.cond(cache.max_cache_size(options) > 0, with_cache, lambda: own)
        return {"logits": logits, "hidden": hidden, "keys": keys, "followers": followers}

    def score(self, inputs: Arrays) -> Arrays:
        """Give the [rows, steps] log-probabilities of a chunk's targets, and the state after it."""
        targets = inputs["targets"]
        hidden, state = forward(self.layers, self.config, inputs["previous"], inputs)
        positions = tf.where(inputs["mask"])  # padding needs no logits
        logits = self.layers["output"](tf.gather_nd(hidden, positions))
        chosen = tf.gather(logits, tf.gather_nd(targets, positions), batch_dims=1)
        own = tf.scatter_nd(
            positions, chosen - tf.reduce_logsumexp(logits, 1), tf.shape(targets, tf.int64)
        )

        keys = tf.concat([cache.newest_entries(inputs["keys"], inputs), hidden], 1)
        followers = tf.concat([cache.newest_entries(inputs["followers"], inputs), targets], 1)
        count = tf.shape(keys)[1]
        ages = tf.range(count - tf.shape(targets)[1], count)[:, None] - tf.range(count)
        shares, network_share = cache.cache_shares(hidden, keys, ages[None], inputs)
        recalled = tf.reduce_sum(
            tf.where(targets[:, :, None] == followers[:, None], shares, 0.0), 2
        )
        log_probs = cache.mix(own, network_share, recalled)
        return {"log_probs": log_probs, "keys": keys, "followers": followers, **state}


def build_functions(
    config: LanguageModelConfig, assets: Assets, network: keras.Model
) -> dict[str, Function]:
    """Return the functions that the signatures call, by name."""
    model, options = _Arithmetic(config, network), option_specs(CacheOptions)
    vectors = ArraySpec("float32", (None, None, config.embedding_dim))
    lstm_state = ArraySpec("float32", (None, config.units))
    state = {f"{kind}{i}": lstm_state for i in range(config.layers) for kind in "hc"}
    state |= {"keys": vectors, "followers": IDS, **options}
    last = ArraySpec("float32", (None, 1, config.embedding_dim))
    return {
        **decoder_functions(),
        "prefill": Function(model.prefill, {"history": IDS, **options}),
        "step": Function(model.step, {"tokens": ArraySpec("int32"), "hidden": last, **state}),
        "score": Function(model.score, {"previous": IDS, "targets": IDS, "mask": MASK, **state}),
    }
