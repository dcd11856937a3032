"""The language model's exported signatures, which take strings to continuations and scores."""

import math
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from zoo.decoding.graph import generator_signatures
from zoo.export.signatures import Tensors, task_signature
from zoo.family import Assets, Graph
from zoo.models.lstm_lm import cache
from zoo.models.lstm_lm.config import LanguageModelConfig
from zoo.models.lstm_lm.network import forward, initial_state
from zoo.models.lstm_lm.tasks import CachedGenerateOptions, CacheOptions, ScoreOptions
from zoo.models.lstm_lm.tokens import END, UNKNOWN_TOKEN, Tokenizer

POSITIONS_PER_CHUNK = 512  # in `score`: each needs logits over the whole vocabulary


class LanguageModel:
    """The LSTM and its neural cache in graph operations: the `Generator` protocol, and scoring."""

    end = END

    def __init__(self, config: LanguageModelConfig, assets: Assets, network: keras.Model) -> None:
        self.config = config
        self.tokenizer = Tokenizer(assets)
        self.banned = self.tokenizer.unwritable
        self.layers = {layer.name: layer for layer in network.layers}

    def encode(self, text: tf.Tensor) -> Tensors:
        ids = tf.concat([tf.fill([tf.size(text), 1], END), self.tokenizer.texts(text)[0]], 1)
        return {
            "history": ids[:, ::-1].to_tensor(-1)[:, ::-1],
            "spaced": tf.strings.regex_full_match(text, r"(?s)(.*[\s\pZ])?"),
        }

    def prefill(self, prompt: Tensors, options: Tensors) -> tuple[tf.Tensor, Tensors]:
        history = prompt["history"]
        tokens, padding_mask = tf.maximum(history, END), history >= 0
        hidden, state = forward(self.layers, self.config, tokens, None, mask=padding_mask)
        state.update({name: options[name] for name in CacheOptions.model_fields})
        next_tokens = tf.where(padding_mask[:, :-1], history[:, 1:], -1)
        return self._next_token_logits(state, hidden[:, -1:], hidden[:, :-1], next_tokens)

    def step(self, tokens: tf.Tensor, state: Tensors) -> tuple[tf.Tensor, Tensors]:
        hidden, lstm_state = forward(self.layers, self.config, tokens[:, None], state)
        keys = tf.concat([state["keys"], state["hidden"]], 1)
        next_tokens = tf.concat([state["followers"], tokens[:, None]], 1)
        return self._next_token_logits({**state, **lstm_state}, hidden, keys, next_tokens)

    def _next_token_logits(
        self, state: Tensors, hidden: tf.Tensor, keys: tf.Tensor, next_tokens: tf.Tensor
    ) -> tuple[tf.Tensor, Tensors]:
        """Return the next token's logits, mixed with the neural cache, and the new state.

        `keys` are earlier hidden states, and `next_tokens` the token that followed each, or -1.
        """
        keys, next_tokens = (
            cache.newest_entries(keys, state),
            cache.newest_entries(next_tokens, state),
        )
        logits = self.layers["output"](hidden[:, 0])
        if cache.max_cache_size(state) > 0:
            rows, size = tf.unstack(tf.shape(logits), 2)
            ages = tf.where(next_tokens >= 0, tf.range(tf.shape(keys)[1], 0, -1), 0)
            shares, network_share = cache.cache_shares(hidden, keys, ages[:, None], state)
            flat_indices = tf.range(rows)[:, None] * size + tf.maximum(next_tokens, 0)
            cache_probs = tf.math.unsorted_segment_sum(shares[:, 0], flat_indices, rows * size)
            mixed = cache.mix(
                tf.nn.log_softmax(logits), network_share, tf.reshape(cache_probs, [rows, size])
            )
            logits = tf.where(state["cache_size"][:, None] > 0, mixed, logits)
        return logits, {**state, "hidden": hidden, "keys": keys, "followers": next_tokens}

    def decode(self, prompt: Tensors, tokens: tf.Tensor) -> tf.Tensor:
        """Return the text to append to the prompt, with a leading space if the prompt needs one."""
        texts = self.tokenizer.detokenize(prompt["history"], tokens)
        return tf.where(prompt["spaced"][:, None], tf.strings.regex_replace(texts, "^ ", ""), texts)

    def score(self, inputs: Tensors) -> Tensors:
        """Return each text's tokens and their log-probabilities, each [rows, steps].

        "count" and "unknown" give each row's number of tokens and of unknown tokens.
        """
        ragged, tokens = self.tokenizer.texts(inputs["text"])
        ids, tokens, count = ragged.to_tensor(END), tokens.to_tensor(""), ragged.row_lengths()
        padding_mask = tf.sequence_mask(count, tf.shape(ids)[1])
        log_probs = self._log_probs(ids, padding_mask, inputs)
        unknown = padding_mask & (ids == self.tokenizer.unknown)
        if not self.config.uses_pieces:
            spread = unknown & (tokens != UNKNOWN_TOKEN) & inputs["spread_unknown"][:, None]
            log_probs -= tf.where(spread, math.log(self.tokenizer.size), 0.0)
        return {
            "tokens": tokens,
            "log_probs": tf.where(padding_mask, log_probs, 0.0),
            "count": count,
            "unknown": tf.math.count_nonzero(unknown, axis=1),
        }

    def _log_probs(self, ids: tf.Tensor, padding_mask: tf.Tensor, options: Tensors) -> tf.Tensor:
        """Return the [rows, steps] log-probabilities of `ids`, with the exact softmax.

        It works a chunk of steps at a time, and carries the LSTM state and the neural cache along.
        """
        rows, length = tf.unstack(tf.shape(ids), 2)
        previous = tf.pad(ids, [[0, 0], [1, 0]], constant_values=END)[:, :-1]
        width = tf.maximum(POSITIONS_PER_CHUNK // tf.maximum(rows, 1), 1)
        state = initial_state(self.config, rows)
        keys = tf.zeros([rows, 0, self.config.embedding_dim])
        chunks = tf.TensorArray(
            tf.float32, 1, dynamic_size=True, infer_shape=False, element_shape=[None, None]
        ).write(0, tf.zeros([0, rows]))
        for start in tf.range(0, length, width):
            tf.autograph.experimental.set_loop_options(
                parallel_iterations=2,
                shape_invariants=[(keys, tf.TensorShape([None, None, self.config.embedding_dim]))],
            )
            stop = tf.minimum(start + width, length)
            hidden, state = forward(self.layers, self.config, previous[:, start:stop], state)
            targets, positions = ids[:, start:stop], tf.where(padding_mask[:, start:stop])
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
                tf.gather_nd(targets, positions),
                self.layers["output"](tf.gather_nd(hidden, positions)),
            )
            log_probs = tf.scatter_nd(positions, -losses, tf.shape(targets, tf.int64))

            keys = tf.concat([cache.newest_entries(keys, options), hidden], 1)
            first = stop - tf.shape(keys)[1]
            ages = tf.range(start, stop)[:, None] - tf.range(first, stop)
            shares, network_share = cache.cache_shares(hidden, keys, ages[None], options)
            same = targets[:, :, None] == ids[:, None, first:stop]
            log_probs = cache.mix(
                log_probs, network_share, tf.reduce_sum(tf.where(same, shares, 0.0), axis=2)
            )
            chunks = chunks.write(chunks.size(), tf.transpose(log_probs))
        return tf.transpose(chunks.concat())


def build_graph(config: LanguageModelConfig, assets: Assets, network: keras.Model) -> Graph:
    """Build the signatures for generation and `score`."""
    model = LanguageModel(config, assets, network)
    signatures = generator_signatures(model, CachedGenerateOptions)
    score = task_signature(model.score, ScoreOptions)
    return Graph({**signatures, "score": score}, model.tokenizer)


def build_preprocessor(config: LanguageModelConfig, assets: Assets) -> Callable[[list[str]], Any]:
    """Return a function from texts to token ids, which start with END and are padded with it."""
    tokenizer = Tokenizer(assets)

    def preprocess(texts: list[str]) -> tf.Tensor:
        ids = tokenizer.texts(tf.constant(texts))[0].to_tensor(END)
        return tf.pad(ids, [[0, 0], [1, 0]], constant_values=END)

    return preprocess
