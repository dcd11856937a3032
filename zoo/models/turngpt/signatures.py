"""TurnGPT from a dialog's text to shift probabilities and continuations, as the export holds it."""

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
    banned = ()

    def __init__(self, config: TurnConfig, assets: Assets, network: keras.Model) -> None:
        self.parts, self.window = TurnLayers(network), config.window
        self.end = self.parts.embedding.ts
        self.resources = resources = tf.Module()
        resources.tokenizer = self.tokenizer = BytePairTokenizer(assets)
        resources.writable = tf.Variable(words.writable(self.tokenizer), trainable=False)
        opens_word = tf.strings.substr(self.tokenizer.token_bytes, 0, 1) == " "
        resources.opens_word = tf.Variable(opens_word, trainable=False)
        # Traced once, for all the signatures.
        self.tokens = named_signature(self._tokens, {"text": tf.TensorSpec([None], tf.string)})

    def _tokens(self, inputs: Tensors) -> Tensors:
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
        found = self.tokens(text=inputs["text"])

        def read(held: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
            tokens, speakers = (tf.gather(found[name], held) for name in ("ids", "speakers"))
            hidden = self.parts.backbone.forward(self.parts.embedding(tokens, speakers)).states[-1]
            return tf.gather_nd(self.parts.probabilities(hidden), places)

        ids, word_ends = _rows(found, "ids"), _rows(found, "word_ends")
        both = map_windows(ids, self.window, self.window * 3 // 4, read, 2)
        at_words = tf.ragged.boolean_mask(ids.with_values(both), word_ends).to_tensor()
        return {
            "words": found["words"],
            "turn_lengths": found["turn_lengths"],
            "shift_probs": at_words[:, :, SHIFT],
            "shift_soon": at_words[:, :, SOON],
            **self._decision(found, tf.gather(both[:, SHIFT], ids.row_limits() - 1)),
        }

    def end_of_turn(self, inputs: Tensors) -> Tensors:
        found = self.tokens(text=inputs["text"])
        hidden, _ = self._read(self._recent(found, inputs["context_tokens"]))
        return self._decision(found, self.parts.probabilities(hidden)[:, 0, SHIFT])

    def _decision(self, found: Tensors, last: tf.Tensor) -> Tensors:
        """Before the first word, there is no turn to end."""
        spoken = tf.reduce_any(found["turn_lengths"] > 0, 1)
        threshold = tf.fill(tf.shape(last), self.parts.calibration.threshold)
        return {"end_of_turn": tf.where(spoken, last, 0.0), "threshold": threshold}

    def _recent(self, found: Tensors, count: tf.Tensor | int) -> Tensors:
        splits = found["splits"]
        count = tf.cast(tf.minimum(count, self.window), tf.int64)
        places = tf.ragged.range(tf.maximum(splits[:-1], splits[1:] - count), splits[1:])
        return {
            "history": pad_left(tf.gather(found["ids"], places)),
            "speakers": pad_left(tf.gather(found["speakers"], places)),
        }

    def _read(self, new: Tensors, state: Tensors | None = None) -> tuple[tf.Tensor, Tensors]:
        embedded = self.parts.embedding.without_positions(new["history"], new["speakers"])
        hidden, state = forward_with_cache(
            self.parts.backbone, embedded, new["history"] >= 0, state
        )
        return hidden, {**state, "speakers": new["speakers"][:, -1:]}

    # The generator, which writes to the end of the open turn.

    def encode(self, text: tf.Tensor) -> Tensors:
        count = min(RECENT_TOKENS, self.parts.backbone.context_length // 2)
        return self._recent(self.tokens(text=text), count)

    def prefill(self, prompt: Tensors, options: Tensors) -> tuple[tf.Tensor, Tensors]:
        room = check_context_length(self.parts.backbone, prompt["history"] >= 0, options)
        with tf.control_dependencies([room]):
            hidden, state = self._read(prompt)
        # The last word that was heard is whole.
        allowed = tf.logical_and(self.resources.writable, self.resources.opens_word)
        return self._logits(hidden, allowed), state

    def step(self, tokens: tf.Tensor, state: Tensors) -> tuple[tf.Tensor, Tensors]:
        new = {"history": tokens[:, None], "speakers": state["speakers"]}
        hidden, state = self._read(new, state)
        return self._logits(hidden, self.resources.writable), state

    def _logits(self, hidden: tf.Tensor, allowed: tf.Tensor) -> tf.Tensor:
        shift = self.parts.calibration(self.parts.logits(hidden))[:, :, SHIFT]
        scores = tf.where(allowed, self.parts.backbone.logits(hidden[:, 0]), NEVER)
        return tf.concat([tf.nn.log_softmax(scores), shift], 1)  # against a total of 1, as odds

    def decode(self, prompt: Tensors, tokens: tf.Tensor) -> tf.Tensor:
        """A turn that has ended ends its line."""
        ends = tokens == self.end
        texts = self.tokenizer.detokenize(tf.where(ends, -1, tokens))
        return tf.where(tf.reduce_any(ends, 2), texts + "\n", texts)


def _rows(found: Tensors, name: str) -> tf.RaggedTensor:
    return tf.RaggedTensor.from_row_splits(found[name], found["splits"], validate=False)


def build_graph(config: TurnConfig, assets: Assets, network: keras.Model) -> Graph:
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
