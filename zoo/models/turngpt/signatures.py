"""TurnGPT's signatures, which take dialogs to shift probabilities and continuations."""

import functools
from collections.abc import Callable
from typing import Any

from zoo.decoding.cache import check_context_length, check_fits, empty_cache
from zoo.decoding.options import GenerateOptions
from zoo.decoding.signatures import generator_signatures
from zoo.family import Assets
from zoo.models.backbone import SEQUENCES_PER_CALL
from zoo.models.turngpt import decision, words
from zoo.models.turngpt.config import SHIFT, SOON, TurnConfig
from zoo.models.turngpt.dialogs import Dialog
from zoo.models.turngpt.known_words import UNSURE, KnownWords
from zoo.models.turngpt.prefix_cache import PrefixCache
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
        self.has_pause_head = config.pause_head
        self.known_words = KnownWords(assets, backend) if config.known_words_only else None
        self.prefix_cache = None
        if backend.can_keep_outputs("extend"):
            extend = functools.partial(backend.call, "extend")
            self.prefix_cache = PrefixCache(extend, self.architecture)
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
            **({"foreign": self.known_words.is_foreign(encoded)} if self.known_words else {}),
        }

    def turns(self, inputs: Arrays) -> Arrays:
        """Return both heads' probabilities after each word, [rows, words], and the decision.

        The words and the turns' lengths come with them. Long dialogs go through a sliding window.
        """
        ops, tokenized = self.ops, self.tokenize(text=inputs["text"])

        def read(indices: Array, positions: Array) -> Array:
            tokens, speakers = (ops.gather(tokenized[k], indices) for k in ("ids", "speakers"))
            outputs = self.backend.call(
                "turns", tokens=tokens, speakers=speakers, positions=positions
            )
            finished = self._finished(outputs, outputs["probabilities"][:, SHIFT])
            return ops.concat([outputs["probabilities"], finished[:, None]], 1)

        ids = ops.ragged(tokenized["ids"], tokenized["lengths"])
        probabilities = map_windows(ops, ids, self.window, self.window * 3 // 4, read, 3)
        at_words = ops.gather(probabilities, ops.true_indices(tokenized["word_ends"]))
        at_words = ops.ragged(at_words, ops.reduce_sum(tokenized["turn_lengths"], 1)).to_tensor()
        last = ops.gather(probabilities, ids.row_limits() - 1)
        return {
            "words": tokenized["words"],
            "turn_lengths": ops.cast(tokenized["turn_lengths"], "int64"),
            "shift_probs": at_words[:, :, SHIFT],
            "shift_soon": at_words[:, :, SOON],
            **self._decision(tokenized, last[:, SHIFT], last[:, -1]),
        }

    def end_of_turn(self, inputs: Arrays) -> Arrays:
        """Return only the decision, from at most the last `context_tokens` tokens."""
        ops, tokenized = self.ops, self.tokenize(text=inputs["text"])
        count = ops.minimum(inputs["context_tokens"], self.window)
        if self.has_pause_head:  # models from before it keep their answers
            # A cache is of use only while the first token stays, so that moves in strides.
            excess, stride = ops.maximum(tokenized["lengths"] - count, 0), count // 4 + 1
            count = tokenized["lengths"] - (excess + stride - 1) // stride * stride
        recent = self._last_tokens(tokenized, count)
        if self.prefix_cache and len(recent["history"]):
            outputs = self.prefix_cache.read(recent["history"], recent["speakers"])
        else:
            outputs = self.backend.call("end_of_turn", tokens=recent["history"], **recent)
        shift = outputs["shift"]
        return self._decision(tokenized, shift, self._finished(outputs, shift))

    def _finished(self, outputs: Arrays, shift: Array) -> Array:
        """Return the pause head's probabilities, or else an estimate from those of a shift."""
        if self.has_pause_head:
            return outputs["finished"]
        return decision.finished_from_shift(shift, self.backend.call("threshold")["threshold"])

    def _decision(self, tokenized: Arrays, shift: Array, finished: Array) -> Arrays:
        """Return the [rows] answers after the last word. Without one, the probabilities are 0."""
        ops, stored, spoken = self.ops, self.backend.call("threshold"), tokenized["lengths"] > 1
        if self.known_words:
            finished = ops.where(tokenized["foreign"], UNSURE, finished)
        finished = ops.where(spoken, finished, 0.0)
        wait = stored.get("wait", (decision.DEFAULT_WAIT_SCALE, decision.DEFAULT_WAIT_POWER))
        return {
            "finished_prob": finished,
            "wait_seconds": decision.wait_seconds(ops, finished, wait[0], wait[1]),
            "end_of_turn": ops.where(spoken, shift, 0.0),
            "threshold": ops.broadcast_to(stored["threshold"], ops.shape(shift)),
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
