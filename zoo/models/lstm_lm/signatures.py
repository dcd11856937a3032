"""The language model's signatures, which take strings to continuations and scores."""

import math
from collections.abc import Callable
from typing import Any

from zoo.decoding.signatures import generator_signatures
from zoo.family import Assets
from zoo.models.lstm_lm.config import LanguageModelConfig
from zoo.models.lstm_lm.tasks import CachedGenerateOptions, CacheOptions, ScoreOptions
from zoo.models.lstm_lm.tokens import END, UNKNOWN_TOKEN, Tokenizer
from zoo.runtime.backend import Array, Arrays, Backend, Signature
from zoo.runtime.sequences import pad_left, prepend
from zoo.runtime.signatures import task_signature

POSITIONS_PER_CHUNK = 512  # in `score`: each needs logits over the whole vocabulary


class LanguageModel:
    """The LSTM and its neural cache as a `Generator`, with the signature `score`."""

    end = END

    def __init__(self, config: LanguageModelConfig, assets: Assets, backend: Backend) -> None:
        self.config, self.backend, self.ops = config, backend, backend.ops
        self.tokenizer = Tokenizer(assets, backend)
        self.banned = self.tokenizer.unwritable

    def prompt_ids(self, text: Array) -> Any:
        """Tokenise [rows] prompts into ragged ids, which start with END."""
        return prepend(self.ops, self.tokenizer.texts(text)[0], END)

    def encode(self, text: Array) -> Arrays:
        return {
            "history": pad_left(self.ops, self.prompt_ids(text)),
            "spaced": self.ops.regex_full_match(text, r"(?s)(.*[\s\pZ])?"),
        }

    def prefill(self, prompt: Arrays, options: Arrays) -> tuple[Array, Arrays]:
        state = {name: options[name] for name in CacheOptions.model_fields}
        outputs = self.backend.call("prefill", **prompt, **state)
        return outputs.pop("logits"), {**state, **outputs}

    def step(self, tokens: Array, state: Arrays) -> tuple[Array, Arrays]:
        outputs = self.backend.call("step", tokens=tokens, **state)
        return outputs.pop("logits"), {**state, **outputs}

    def decode(self, prompt: Arrays, tokens: Array) -> Array:
        """Return the text to append to the prompt, with a leading space if the prompt needs one."""
        texts = self.tokenizer.detokenize(prompt["history"], tokens)
        return self.ops.where(
            prompt["spaced"][:, None], self.ops.regex_replace(texts, "^ ", ""), texts
        )

    def score(self, inputs: Arrays) -> Arrays:
        """Return each text's tokens and their log-probabilities, each [rows, steps].

        "count" and "unknown" give each row's number of tokens and of unknown tokens.
        """
        ops, (ragged, tokens) = self.ops, self.tokenizer.texts(inputs["text"])
        ids, tokens, count = ragged.to_tensor(END), tokens.to_tensor(""), ragged.row_lengths()
        padding_mask = ops.sequence_mask(count, ops.shape(ids)[1])
        log_probs = self._log_probs(ids, padding_mask, inputs)
        unknown = padding_mask & (ids == self.tokenizer.unknown)
        if not self.config.uses_pieces:
            spread = unknown & (tokens != UNKNOWN_TOKEN) & inputs["spread_unknown"][:, None]
            log_probs -= ops.cast(spread, "float32") * math.log(self.tokenizer.size)
        return {
            "tokens": tokens,
            "log_probs": ops.where(padding_mask, log_probs, 0.0),
            "count": ops.cast(count, "int64"),
            "unknown": ops.cast(ops.count_true(unknown, 1), "int64"),
        }

    def _log_probs(self, ids: Array, padding_mask: Array, options: Arrays) -> Array:
        """Return the [rows, steps] log-probabilities of `ids`, with the exact softmax.

        It works a chunk of steps at a time, and carries the LSTM state and the neural cache along.
        """
        ops, config, (rows, length) = self.ops, self.config, self.ops.shape(ids)
        previous = ops.concat([ops.fill([rows, 1], END), ids], 1)[:, :-1]
        width = ops.maximum(POSITIONS_PER_CHUNK // ops.maximum(rows, 1), 1)
        whole = {"previous": previous, "targets": ids, "mask": padding_mask}

        def next_chunk(carried: tuple[Any, Arrays]) -> tuple[tuple[Any, Arrays], list[Array]]:
            start, state = carried
            chunk = {name: values[:, start : start + width] for name, values in whole.items()}
            state = self.backend.call("score", **chunk, **state, **options)
            log_probs = ops.transpose(state.pop("log_probs"))
            return (start + width, state), [log_probs]

        zeros = ops.fill([rows, config.units], 0.0)
        state = {f"{kind}{i}": zeros for i in range(config.layers) for kind in "hc"}
        state |= {"keys": ops.fill([rows, 0, config.embedding_dim], 0.0), "followers": ids[:, :0]}
        (log_probs,) = ops.collect(
            lambda carried: carried[0] < length, next_chunk, (0, state), [ops.fill([0, rows], 0.0)]
        )
        return ops.transpose(log_probs)


def build_signatures(
    config: LanguageModelConfig, assets: Assets, backend: Backend
) -> dict[str, Signature]:
    """Return the generator's signatures and `score`."""
    model = LanguageModel(config, assets, backend)
    return {
        **generator_signatures(backend, model, CachedGenerateOptions),
        "score": task_signature(backend, model.score, ScoreOptions),
    }


def build_preprocessor(
    config: LanguageModelConfig, assets: Assets, backend: Backend
) -> Callable[[list[str]], Any]:
    """Return a function from texts to token ids, which start with END and are padded with it."""
    model = LanguageModel(config, assets, backend)
    return lambda texts: model.prompt_ids(backend.ops.constant(texts, "string")).to_tensor(END)
