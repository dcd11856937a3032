"""The encoder-decoder's signatures, which generate and score targets for sources."""

import math
from collections.abc import Callable
from typing import Any

from zoo.decoding.signatures import generator_signatures
from zoo.family import Assets
from zoo.models.seq2seq import Seq2SeqOptions
from zoo.models.seq2seq.characters import END, UNKNOWN
from zoo.models.seq2seq.config import MAX_TARGET, Seq2SeqConfig
from zoo.models.seq2seq.preprocessor import Preprocessor
from zoo.runtime.backend import TEXT, Array, Arrays, Backend, Signature


class EncoderDecoder:
    """The encoder-decoder as a `Generator` whose prompt is the source, with `likelihood`."""

    end = END
    banned = (UNKNOWN,)

    def __init__(self, config: Seq2SeqConfig, assets: Assets, backend: Backend) -> None:
        self.config, self.backend, self.ops = config, backend, backend.ops
        self.preprocessor = Preprocessor(config, assets, backend)

    def encode(self, text: Array) -> Arrays:
        # The history is empty, so that copying from the source does not count as repetition.
        history, size = self.ops.fill([self.ops.size(text), 0], 0), self.ops.text_length(text)
        return {**self.preprocessor.source(text), "history": history, "size": size}

    def prefill(self, prompt: Arrays, options: Arrays) -> tuple[Array, Arrays]:
        start = self.ops.fill(self.ops.shape(prompt["size"]), END)
        logits, state = self.step(start, self.backend.call("encode", **prompt))
        if self.config.transduction:  # no answer is better than an invented one
            ops, must_end = self.ops, self._is_unreadable(prompt) & (options["min_new_tokens"] == 0)
            others = must_end[:, None] & (ops.range(ops.shape(logits)[1]) != END)
            logits = ops.where(others, -math.inf, logits)
        return logits, state

    def _is_unreadable(self, prompt: Arrays) -> Array:
        """Tell which sources are empty, or have an unknown token that cannot be copied."""
        is_empty = self.ops.count_true(prompt["source_mask"], 1) == 1
        return is_empty if self.config.copying else is_empty | self.preprocessor.has_unknown(prompt)

    def step(self, tokens: Array, state: Arrays) -> tuple[Array, Arrays]:
        outputs = self.backend.call("step", tokens=tokens, **state)
        return outputs.pop("logits"), {**state, **outputs}

    def decode(self, prompt: Arrays, tokens: Array) -> Array:
        return self.preprocessor.decode(prompt, tokens)

    def likelihood(self, inputs: Arrays) -> Arrays:
        """Return each target's log-probability given its source, over its tokens and end."""
        ops, text = self.ops, inputs["target"]
        message = f"A target can have at most {MAX_TARGET} characters."
        text = ops.checked(text, ops.text_length(text) <= MAX_TARGET, message)
        source = self.preprocessor.source(inputs["text"])
        target = self.preprocessor.target(text, source)
        return {
            **self.backend.call("likelihood", **source, **target),
            "tokens": ops.cast(ops.count_true(target["target_mask"], 1), "int64"),
            "unknown": ops.cast(ops.count_true(target["target"] == UNKNOWN, 1), "int64"),
        }


def build_signatures(
    config: Seq2SeqConfig, assets: Assets, backend: Backend
) -> dict[str, Signature]:
    """Return the generator's signatures and `likelihood`."""
    model = EncoderDecoder(config, assets, backend)
    return {
        **generator_signatures(backend, model, Seq2SeqOptions),
        "likelihood": backend.signature(model.likelihood, {"text": TEXT, "target": TEXT}),
    }


def build_preprocessor(
    config: Seq2SeqConfig, assets: Assets, backend: Backend
) -> Callable[[list[str]], Any]:
    """Return a function from sources to the network's inputs for the first token."""
    ops, preprocessor = backend.ops, Preprocessor(config, assets, backend)

    def preprocess(texts: list[str]) -> Arrays:
        source = preprocessor.source(ops.constant(texts, "string"))
        start = ops.fill([len(texts), 1], END)
        return {"source": source["source"], "source_mask": source["source_mask"], "previous": start}

    return preprocess
