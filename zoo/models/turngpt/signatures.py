"""TurnGPT's exported signatures, which take dialogs to shift probabilities and continuations."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from zoo.decoding.graph import generator_signatures
from zoo.decoding.logits import NEVER
from zoo.decoding.options import GenerateOptions
from zoo.export.signatures import Tensors, named_signature, task_signature
from zoo.family import Assets, Graph
from zoo.layers.gpt2 import check_fits
from zoo.layers.kv_cache import check_context_length, forward_with_cache, pad_left
from zoo.layers.sliding_window import map_windows
from zoo.models.backbone import SEQUENCES_PER_CALL
from zoo.models.turngpt import words
from zoo.models.turngpt.config import TurnConfig
from zoo.models.turngpt.dialogs import Dialog
from zoo.models.turngpt.network import SHIFT, SOON, TurnLayers
from zoo.models.turngpt.tasks import RECENT_TOKENS, RecentOptions
from zoo.settings import Settings
from zoo.storage.pretrained.gpt2 import read_architecture
from zoo.tokenizers.bpe import BytePairTokenizer


class TurnModel:
    """TurnGPT in graph operations: turn-shift prediction and the `Generator` protocol.

    A dialog is one string, with a turn on each line.
    """

    banned = ()

    def __init__(self, config: TurnConfig, assets: Assets, network: keras.Model) -> None:
        self.layers, self.window = TurnLayers(network), config.window
        self.end = self.layers.embedding.ts
        self.resources = resources = tf.Module()
        resources.tokenizer = self.tokenizer = BytePairTokenizer(assets)
        resources.writable = tf.Variable(words.writable(self.tokenizer), trainable=False)
        opens_word = tf.strings.substr(self.tokenizer.token_bytes, 0, 1) == " "
        resources.opens_word = tf.Variable(opens_word, trainable=False)
        # The tokeniser is traced once, and all the signatures share it.
        self.tokens = named_signature(self._tokenize, {"text": tf.TensorSpec([None], tf.string)})

    def _tokenize(self, inputs: Tensors) -> Tensors:
        """Tokenise dialogs into flat ids, speakers and word ends, with row splits and words."""
        encoded = words.encode(self.tokenizer, inputs["text"])
        return {
            "ids": encoded.ids.values,
            "speakers": encoded.speakers.values,
            "word_ends": encoded.word_ends.values,
            "splits": encoded.ids.row_splits,
            "words": encoded.words.merge_dims(1, 2).to_tensor(""),
            "turn_lengths": encoded.words.row_lengths(2).to_tensor(),
        }

    def turns(self, inputs: Tensors) -> Tensors:
        """Return both heads' probabilities after each word, [rows, words], and the end of turn.

        The words and the turns' lengths come with them. Long dialogs go through a sliding window.
        """
        tokenized = self.tokens(text=inputs["text"])

        def forward(token_indices: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
            tokens, speakers = (
                tf.gather(tokenized[name], token_indices) for name in ("ids", "speakers")
            )
            hidden = self.layers.backbone.forward(self.layers.embedding(tokens, speakers)).states[
                -1
            ]
            return tf.gather_nd(self.layers.probabilities(hidden), positions)

        ids, word_ends = _ragged_column(tokenized, "ids"), _ragged_column(tokenized, "word_ends")
        probabilities = map_windows(ids, self.window, self.window * 3 // 4, forward, 2)
        at_words = tf.ragged.boolean_mask(ids.with_values(probabilities), word_ends).to_tensor()
        return {
            "words": tokenized["words"],
            "turn_lengths": tokenized["turn_lengths"],
            "shift_probs": at_words[:, :, SHIFT],
            "shift_soon": at_words[:, :, SOON],
            **self._end_of_turn_outputs(
                tokenized, tf.gather(probabilities[:, SHIFT], ids.row_limits() - 1)
            ),
        }

    def end_of_turn(self, inputs: Tensors) -> Tensors:
        """Return the probability that each last turn has ended, and the threshold, each [rows].

        Only the last `context_tokens` tokens are read.
        """
        tokenized = self.tokens(text=inputs["text"])
        hidden, _ = self._forward_with_cache(self._last_tokens(tokenized, inputs["context_tokens"]))
        return self._end_of_turn_outputs(tokenized, self.layers.probabilities(hidden)[:, 0, SHIFT])

    def _end_of_turn_outputs(self, tokenized: Tensors, last_shift_prob: tf.Tensor) -> Tensors:
        """Return "end_of_turn" and "threshold". A dialog without words has a probability of 0."""
        has_words = tf.reduce_any(tokenized["turn_lengths"] > 0, 1)
        threshold = tf.fill(tf.shape(last_shift_prob), self.layers.calibration.threshold)
        return {"end_of_turn": tf.where(has_words, last_shift_prob, 0.0), "threshold": threshold}

    def _last_tokens(self, tokenized: Tensors, count: tf.Tensor | int) -> Tensors:
        """Return each row's last `count` ids and speakers, at most a window, padded on the left."""
        splits = tokenized["splits"]
        count = tf.cast(tf.minimum(count, self.window), tf.int64)
        positions = tf.ragged.range(tf.maximum(splits[:-1], splits[1:] - count), splits[1:])
        return {
            "history": pad_left(tf.gather(tokenized["ids"], positions)),
            "speakers": pad_left(tf.gather(tokenized["speakers"], positions)),
        }

    def _forward_with_cache(
        self, new: Tensors, state: Tensors | None = None
    ) -> tuple[tf.Tensor, Tensors]:
        """Run new tokens through the backbone, and return the last hidden state and the cache."""
        embedded = self.layers.embedding.without_positions(new["history"], new["speakers"])
        hidden, state = forward_with_cache(
            self.layers.backbone, embedded, new["history"] >= 0, state
        )
        return hidden, {**state, "speakers": new["speakers"][:, -1:]}

    # The `Generator` methods continue the last turn to its end.

    def encode(self, text: tf.Tensor) -> Tensors:
        count = min(RECENT_TOKENS, self.layers.backbone.context_length // 2)
        return self._last_tokens(self.tokens(text=text), count)

    def prefill(self, prompt: Tensors, options: Tensors) -> tuple[tf.Tensor, Tensors]:
        length_check = check_context_length(self.layers.backbone, prompt["history"] >= 0, options)
        with tf.control_dependencies([length_check]):
            hidden, state = self._forward_with_cache(prompt)
        # The prompt's last word is complete, so the first new token must start a word.
        allowed = tf.logical_and(self.resources.writable, self.resources.opens_word)
        return self._next_token_logits(hidden, allowed), state

    def step(self, tokens: tf.Tensor, state: Tensors) -> tuple[tf.Tensor, Tensors]:
        new = {"history": tokens[:, None], "speakers": state["speakers"]}
        hidden, state = self._forward_with_cache(new, state)
        return self._next_token_logits(hidden, self.resources.writable), state

    def _next_token_logits(self, hidden: tf.Tensor, allowed: tf.Tensor) -> tf.Tensor:
        """Return [rows, vocabulary + 1] logits: for the `allowed` tokens, and last for <ts>."""
        shift = self.layers.calibration(self.layers.logits(hidden))[:, :, SHIFT]
        scores = tf.where(allowed, self.layers.backbone.logits(hidden[:, 0]), NEVER)
        # The words' probabilities sum to 1, so the shift's log-odds serve as its logit.
        return tf.concat([tf.nn.log_softmax(scores), shift], 1)

    def decode(self, prompt: Tensors, tokens: tf.Tensor) -> tf.Tensor:
        """Convert tokens to strings. A text whose turn has ended gets a final line feed."""
        ends = tokens == self.end
        texts = self.tokenizer.detokenize(tf.where(ends, -1, tokens))
        return tf.where(tf.reduce_any(ends, 2), texts + "\n", texts)


def _ragged_column(tokenized: Tensors, name: str) -> tf.RaggedTensor:
    return tf.RaggedTensor.from_row_splits(tokenized[name], tokenized["splits"], validate=False)


def build_graph(config: TurnConfig, assets: Assets, network: keras.Model) -> Graph:
    """Build the signatures for generation, `end_of_turn` and `serving_default`."""
    model = TurnModel(config, assets, network)
    options = GenerateOptions.with_defaults({"max_new_tokens": 20})
    signatures = {
        **generator_signatures(model, options, SEQUENCES_PER_CALL),
        "serving_default": task_signature(model.turns, Settings),
        "end_of_turn": task_signature(model.end_of_turn, RecentOptions),
    }
    return Graph(signatures, model.resources)


def build_preprocessor(config: TurnConfig, assets: Assets) -> Callable[[list[Dialog]], Any]:
    """Return a function from dialogs to their tokens and speakers, padded on the right."""
    tokenizer = BytePairTokenizer(assets)

    def preprocess(dialogs: list[Dialog]) -> Tensors:
        encoded = words.encode(tokenizer, tf.constant(list(map("\n".join, dialogs))))
        ids = encoded.ids.to_tensor(tokenizer.end)
        check_fits(ids, read_architecture(config, assets).context_length)
        return {"tokens": ids, "speakers": encoded.speakers.to_tensor()}

    return preprocess
