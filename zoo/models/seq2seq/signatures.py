"""The encoder-decoder's signatures, which generate and score targets for sources."""

from collections.abc import Callable
from typing import Any

from zoo.decoding.signatures import generator_signatures
from zoo.family import Assets
from zoo.models.seq2seq import Seq2SeqOptions
from zoo.models.seq2seq.characters import END, UNKNOWN, Characters
from zoo.models.seq2seq.config import MAX_TARGET, Seq2SeqConfig
from zoo.runtime.backend import TEXT, Array, Arrays, Backend, Signature


class EncoderDecoder:
    """The encoder-decoder as a `Generator` whose prompt is the source, with `likelihood`."""

    end = END
    banned = (UNKNOWN,)

    def __init__(self, config: Seq2SeqConfig, assets: Assets, backend: Backend) -> None:
        self.config, self.backend, self.ops = config, backend, backend.ops
        self.characters = Characters(assets, backend)

    def encode(self, text: Array) -> Arrays:
        # The history is empty, so that copying from the source does not count as repetition.
        history, size = self.ops.fill([self.ops.size(text), 0], 0), self.ops.text_length(text)
        return {**self.characters.source(text), "history": history, "size": size}

    def prefill(self, prompt: Arrays, options: Arrays) -> tuple[Array, Arrays]:
        start = self.ops.fill(self.ops.shape(prompt["size"]), END)
        return self.step(start, self.backend.call("encode", **prompt))

    def step(self, tokens: Array, state: Arrays) -> tuple[Array, Arrays]:
        outputs = self.backend.call("step", tokens=tokens, **state)
        return outputs.pop("logits"), {**state, **outputs}

    def decode(self, prompt: Arrays, tokens: Array) -> Array:
        return self.characters.decode(prompt, tokens)

    def likelihood(self, inputs: Arrays) -> Arrays:
        """Return each target's log-probability given its source, over its characters and end."""
        ops, text = self.ops, inputs["target"]
        message = f"A target can have at most {MAX_TARGET} characters."
        text = ops.checked(text, ops.text_length(text) <= MAX_TARGET, message)
        source = self.characters.source(inputs["text"])
        target = self.characters.target(text, source, self.config.copying)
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
    """Return a function from sources to the network's inputs for the first character."""
    ops, characters = backend.ops, Characters(assets, backend)

    def preprocess(texts: list[str]) -> Arrays:
        source = characters.source(ops.constant(texts, "string"))
        start = ops.fill([len(texts), 1], END)
        return {"source": source["source"], "source_mask": source["source_mask"], "previous": start}

    return preprocess
