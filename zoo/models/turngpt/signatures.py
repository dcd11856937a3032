"""TurnGPT's signatures, which take dialogs to shift probabilities and continuations."""

from collections.abc import Callable
from typing import Any

from zoo.decoding.cache import check_context_length, check_fits, empty_cache
from zoo.decoding.options import GenerateOptions
from zoo.decoding.signatures import generator_signatures
from zoo.family import Assets
from zoo.models.backbone import SEQUENCES_PER_CALL
from zoo.models.turngpt import words
from zoo.models.turngpt.config import SHIFT, SOON, TurnConfig
from zoo.models.turngpt.dialogs import Dialog
from zoo.models.turngpt.tasks import RECENT_TOKENS, RecentOptions
from zoo.runtime.backend import TEXT, Array, Arrays, Backend, Signature
from zoo.runtime.sequences import map_windows, pad_left, take_ranges
from zoo.runtime.signatures import task_signature
from zoo.settings import Settings
from zoo.storage.pretrained.gpt2 import read_architecture


class TurnModel:
    """TurnGPT's turn-shift prediction, and a `Generator` that continues the last turn to its end.

    A dialog is one string, with a turn on each line.
    """

    banned = ()

    def __init__(self, config: TurnConfig, assets: Assets, backend: Backend) -> None:
        self.backend, self.ops, self.window = backend, backend.ops, config.window
        self.architecture = read_architecture(config, assets)
        self.tokenizer = backend.tokenizer("bpe", assets)
        self.end = self.tokenizer.size
        # As a signature, the tokeniser is traced once, and all the others share it.
        self.tokenize = backend.signature(self._tokenize, {"text": TEXT})

    def _tokenize(self, inputs: Arrays) -> Arrays:
        """Tokenise dialogs into flat ids, speakers and word ends, with their lengths and words."""
        encoded = words.encode(self.ops, self.tokenizer, inputs["text"])
        return {
            "ids": encoded.ids.values,
            "speakers": encoded.speakers.values,
            "word_ends": encoded.word_ends.values,
            "lengths": encoded.ids.row_lengths(),
            "words": encoded.words.to_tensor(""),
            "turn_lengths": encoded.turn_lengths.to_tensor(),
        }

    def turns(self, inputs: Arrays) -> Arrays:
        """Return both heads' probabilities after each word, [rows, words], and the end of turn.

        The words and the turns' lengths come with them. Long dialogs go through a sliding window.
        """
        ops, tokenized = self.ops, self.tokenize(text=inputs["text"])

        def read(indices: Array, positions: Array) -> Array:
            tokens, speakers = (ops.gather(tokenized[k], indices) for k in ("ids", "speakers"))
            outputs = self.backend.call(
                "turns", tokens=tokens, speakers=speakers, positions=positions
            )
            return outputs["probabilities"]

        ids = ops.ragged(tokenized["ids"], tokenized["lengths"])
        probabilities = map_windows(ops, ids, self.window, self.window * 3 // 4, read, 2)
        at_words = ops.gather(probabilities, ops.true_indices(tokenized["word_ends"]))
        at_words = ops.ragged(at_words, ops.reduce_sum(tokenized["turn_lengths"], 1)).to_tensor()
        last = ops.gather(probabilities[:, SHIFT], ids.row_limits() - 1)
        return {
            "words": tokenized["words"],
            "turn_lengths": ops.cast(tokenized["turn_lengths"], "int64"),
            "shift_probs": at_words[:, :, SHIFT],
            "shift_soon": at_words[:, :, SOON],
            **self._decision(tokenized, last),
        }

    def end_of_turn(self, inputs: Arrays) -> Arrays:
        """Return the probability that each last turn has ended, and the threshold, each [rows].

        Only the last `context_tokens` tokens are read.
        """
        tokenized = self.tokenize(text=inputs["text"])
        recent = self._last_tokens(tokenized, inputs["context_tokens"])
        outputs = self.backend.call("end_of_turn", tokens=recent["history"], **recent)
        return self._decision(tokenized, outputs["shift"])

    def _decision(self, tokenized: Arrays, last_shift_prob: Array) -> Arrays:
        """Return "end_of_turn" and "threshold". A dialog without words has a probability of 0."""
        ops, threshold = self.ops, self.backend.call("threshold")["threshold"]
        return {
            "end_of_turn": ops.where(tokenized["lengths"] > 1, last_shift_prob, 0.0),
            "threshold": ops.broadcast_to(threshold, ops.shape(last_shift_prob)),
        }

    def _last_tokens(self, tokenized: Arrays, count: Any) -> Arrays:
        """Return each row's last `count` ids and speakers, at most a window, padded on the left."""
        ops, limits = self.ops, self.ops.cumsum(tokenized["lengths"])
        starts = limits - ops.minimum(tokenized["lengths"], ops.minimum(count, self.window))
        return {
            "history": pad_left(ops, take_ranges(ops, tokenized["ids"], starts, limits)),
            "speakers": pad_left(ops, take_ranges(ops, tokenized["speakers"], starts, limits)),
        }

    def encode(self, text: Array) -> Arrays:
        count = min(RECENT_TOKENS, self.architecture.context_length // 2)
        return self._last_tokens(self.tokenize(text=text), count)

    def prefill(self, prompt: Arrays, options: Arrays) -> tuple[Array, Arrays]:
        tokens = check_context_length(self.ops, prompt["history"], options, self.architecture)
        cache = empty_cache(self.ops, tokens, self.architecture)
        return self._forward(tokens, {**cache, "speakers": prompt["speakers"]})

    def step(self, tokens: Array, state: Arrays) -> tuple[Array, Arrays]:
        return self._forward(tokens[:, None], state)

    def _forward(self, tokens: Array, state: Arrays) -> tuple[Array, Arrays]:
        outputs = self.backend.call("forward", tokens=tokens, **state)
        return outputs.pop("logits"), {**outputs, "speakers": state["speakers"][:, -1:]}

    def decode(self, prompt: Arrays, tokens: Array) -> Array:
        """Convert tokens to strings. A text whose turn has ended gets a final line feed."""
        ops, ends = self.ops, tokens == self.end
        texts = self.tokenizer.detokenize(ops.where(ends, -1, tokens))
        return ops.where(ops.reduce_any(ends, 2), texts + "\n", texts)


def build_signatures(config: TurnConfig, assets: Assets, backend: Backend) -> dict[str, Signature]:
    """Return the generator's signatures, `end_of_turn`, and `turns` as `serving_default`."""
    model = TurnModel(config, assets, backend)
    options = GenerateOptions.with_defaults({"max_new_tokens": 20})
    return {
        **generator_signatures(backend, model, options, SEQUENCES_PER_CALL),
        "serving_default": task_signature(backend, model.turns, Settings),
        "end_of_turn": task_signature(backend, model.end_of_turn, RecentOptions),
    }


def build_preprocessor(
    config: TurnConfig, assets: Assets, backend: Backend
) -> Callable[[list[Dialog]], Any]:
    """Return a function from dialogs to their tokens and speakers, padded on the right."""
    ops, tokenizer = backend.ops, backend.tokenizer("bpe", assets)

    def preprocess(dialogs: list[Dialog]) -> Arrays:
        encoded = words.encode(
            ops, tokenizer, ops.constant(list(map("\n".join, dialogs)), "string")
        )
        ids = check_fits(encoded.ids.to_tensor(tokenizer.end), read_architecture(config, assets))
        return {"tokens": ids, "speakers": encoded.speakers.to_tensor()}

    return preprocess
