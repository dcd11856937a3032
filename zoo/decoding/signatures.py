"""A generator's signatures: five parts, and the whole loop built from them.

The parts pass on one flat dictionary of arrays. Each takes the entries that `part_inputs` picks,
and returns those that it adds or changes:

    encode, prefill, select, [step, select]… until every row is `done`, decode
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from zoo.decoding.options import (
    MAX_SEQUENCES_PER_CALL,
    MAX_STOP_LENGTH,
    MAX_STOP_STRINGS,
    V2_OPTIONS,
    GenerateOptions,
)
from zoo.decoding.stops import cut_at_stop, has_stop
from zoo.runtime.backend import TEXT, Array, Arrays, Backend, Signature
from zoo.runtime.signatures import check_bounds, option_specs, repeat_options

T = TypeVar("T")

NEVER = -math.inf  # the score of a token or a slot that is ruled out
_GENERATE_OUTPUTS = ("texts", "scores", "new_tokens", "ended", "tokens_read")


class Generator(Protocol):
    """The methods that a family supplies for generation. Every array is batch-major."""

    @property
    def end(self) -> int:
        """The token that ends a text."""

    @property
    def banned(self) -> Sequence[int]:
        """The tokens that must never be generated."""

    def encode(self, text: Array) -> Arrays:
        """Tokenise [rows] strings into the prompt's arrays.

        "history" holds the ids that repetition is judged against, padded left with -1.
        If that is not all that the model reads, "size" counts the tokens.
        """

    def prefill(self, prompt: Arrays, options: Arrays) -> tuple[Array, Arrays]:
        """Read the prompt. Return the first new token's [rows, vocabulary] logits and the state.

        An entry of the state whose name starts with "prompt_" goes to the prompt's arrays instead.
        There, "unpenalised" marks the rows whose first new token may repeat the prompt freely.
        """

    def step(self, tokens: Array, state: Arrays) -> tuple[Array, Arrays]:
        """Feed one token per row. Return the next [rows, vocabulary] logits and the new state."""

    def decode(self, prompt: Arrays, tokens: Array) -> Array:
        """Convert [rows, texts, steps] tokens, padded with -1, to [rows, texts] strings."""


def part_inputs(part: str, arrays: Mapping[str, T], options: type[GenerateOptions]) -> dict[str, T]:
    """Pick the entries that one of the five parts takes."""
    return {name: arrays[name] for name in _input_names(part, tuple(arrays), options)}


@functools.cache
def _input_names(part: str, names: tuple[str, ...], options: type[GenerateOptions]) -> list[str]:
    prefixes = {
        "encode": ("text",),
        "prefill": ("prompt_", *option_specs(options)),
        "select": ("prompt_", "search_", "logits", *option_specs(options)),
        "step": ("search_", "state_"),
        "decode": ("prompt_", "search_", "stop_strings", "num_return_sequences"),
    }[part]
    return [name for name in names if name.startswith(prefixes)]


def generator_signatures(
    backend: Backend,
    generator: Generator,
    options: type[GenerateOptions],
    sequences_per_call: int = MAX_SEQUENCES_PER_CALL,
    other_ends: Sequence[int] = (),
) -> dict[str, Signature]:
    """Return the five parts, and the signatures that run the whole loop, by name.

    The family's functions must include `decoder_functions()`. `sequences_per_call` limits rows
    times beams or samples. `other_ends` are the tokens that only the end token can follow.
    """
    ops, steps = backend.ops, _Steps(backend, generator, options, sequences_per_call, other_ends)
    given = {"text": TEXT, **option_specs(options)}
    specs, parts = dict(given), {}
    for name in ("encode", "prefill", "select", "step", "decode"):
        parts[name] = backend.signature(getattr(steps, name), part_inputs(name, specs, options))
        specs = {**backend.output_specs(parts[name]), **specs}

    def run(arrays: Arrays, *names: str) -> Arrays:
        for name in names:
            arrays = {**arrays, **parts[name](**part_inputs(name, arrays, options))}
        return arrays

    def generate_encoded(arrays: Arrays) -> Arrays:
        arrays = ops.while_loop(
            lambda arrays: ~ops.reduce_all(arrays["done"]),
            lambda arrays: run(arrays, "step", "select"),
            run(arrays, "prefill", "select"),
        )
        return parts["decode"](**part_inputs("decode", arrays, options))

    encoded = backend.output_specs(parts["encode"])
    loop = backend.signature(generate_encoded, {**encoded, **option_specs(options)})

    def from_text(inputs: Arrays, outputs: Sequence[str] = _GENERATE_OUTPUTS) -> Arrays:
        arrays = {**parts["encode"](text=inputs["text"]), **inputs}
        found = loop(**part_inputs("prefill", arrays, options))
        return {name: found[name] for name in outputs}

    def serving_default(arrays: Arrays) -> Arrays:
        defaults = repeat_options(ops, options(seed=0), ops.shape(arrays["text"])[0])
        return from_text({**arrays, **defaults}, ("texts", "scores"))

    first = {name: spec for name, spec in given.items() if name not in V2_OPTIONS}
    return {
        "serving_default": backend.signature(serving_default, {"text": TEXT}),
        "generate": backend.signature(lambda x: from_text({k: x[k] for k in first}), first),
        "generate_v2": backend.signature(from_text, given),
        "generate_encoded": loop,
        **parts,
    }


class _Steps:
    """The five parts. A row has a slot for each of its beams or samples: [rows, slots, ...]."""

    def __init__(
        self,
        backend: Backend,
        generator: Generator,
        options: type[GenerateOptions],
        limit: int,
        other_ends: Sequence[int],
    ) -> None:
        self.backend, self.ops, self.generator = backend, backend.ops, generator
        self.options, self.sequences_per_call = options, limit
        self.banned = np.array(generator.banned, np.int32)
        self.ends = np.array([generator.end, *other_ends], np.int32)
        fields = options.model_fields
        self.v2_defaults = {name: fields[name].default for name in V2_OPTIONS if name in fields}

    def encode(self, arrays: Arrays) -> Arrays:
        """Tokenise the prompts, and supply the options that `generate`'s inputs lack."""
        rows = self.ops.shape(arrays["text"])
        defaults = {name: self.ops.fill(rows, value) for name, value in self.v2_defaults.items()}
        return {**_add_prefix("prompt", self.generator.encode(arrays["text"])), **defaults}

    def prefill(self, arrays: Arrays) -> Arrays:
        checked = self._checked({k: arrays[k] for k in ("prompt_history", "num_beams")}, arrays)
        arrays = {**arrays, **checked}  # so that nothing large is computed before the checks
        logits, state = self.generator.prefill(_select_prefix(arrays, "prompt"), arrays)
        prompt = {name: state.pop(name) for name in list(state) if name.startswith("prompt_")}
        search = self.backend.call("begin", **arrays)
        slots = self.ops.shape(search["search_parents"])[1]
        outputs = {"logits": logits, **_add_prefix("state", state)}
        per_slot = {k: self.ops.repeat(v[:, None], slots, 1) for k, v in outputs.items()}
        return {**per_slot, **search, **prompt}

    def select(self, arrays: Arrays) -> Arrays:
        ops, stops = self.ops, arrays["stop_strings"]
        end, banned = ops.constant(self.generator.end, "int32"), ops.constant(self.banned, "int32")
        step = ops.shape(arrays["search_tokens"])[2]
        inputs = {**arrays, "end": end, "banned": banned}
        if "prompt_unpenalised" in arrays:
            free = arrays["prompt_unpenalised"] & (step == 0)
            for name, neutral in (("repetition_penalty", 1.0), ("no_repeat_ngram_size", 0)):
                inputs[name] = ops.where(free, neutral, arrays[name])
        too_short = arrays["min_new_tokens"] > step
        proposed = ops.cond(
            ops.reduce_any(too_short),
            lambda: self._propose_without_ends(inputs, too_short),
            lambda: self.backend.call("propose", **inputs),
        )
        tokens = proposed["proposed_tokens"]
        stopped = ops.cond(
            ops.reduce_any(stops != ""),
            lambda: has_stop(
                ops, self.generator.decode(_select_prefix(arrays, "prompt"), tokens), stops
            ),
            lambda: ops.fill(ops.shape(tokens)[:2], False),
        )
        return self.backend.call("advance", **arrays, **proposed, stopped=stopped, end=end)

    def _propose_without_ends(self, inputs: Arrays, rows: Array) -> Arrays:
        """Propose as usual, but no end token in the rows of the mask `rows`.

        `propose` bans ids for all rows alike. So those rows' end tokens move to new, banned ids
        past the vocabulary, which leaves the other tokens' probabilities as they are.
        """
        ops, logits, rows = self.ops, inputs["logits"], rows[:, None, None]
        size = ops.shape(logits)[2]
        is_end = ops.reduce_any(ops.range(size)[:, None] == self.ends, 1)
        moved = [ops.where(rows, logits[:, :, end, None], NEVER) for end in self.ends.tolist()]
        widened = {
            "logits": ops.concat([ops.where(rows & is_end, NEVER, logits), *moved], 2),
            "banned": ops.concat([inputs["banned"], size + ops.range(len(self.ends))]),
        }
        proposed = self.backend.call("propose", **{**inputs, **widened})
        # A proposal that is ruled out may still name a new id, which no model could read.
        return {**proposed, "proposed_tokens": ops.minimum(proposed["proposed_tokens"], size - 1)}

    def step(self, arrays: Arrays) -> Arrays:
        ops, parents, state = self.ops, arrays["search_parents"], _select_prefix(arrays, "state")
        rows, slots = ops.shape(parents)
        followed = ops.cond(
            slots > 1,  # with one slot, this would copy the whole state for nothing
            lambda: {k: ops.gather(v, parents, batch_dims=1) for k, v in state.items()},
            lambda: state,
        )
        logits, after = self.generator.step(
            ops.reshape(arrays["search_tokens"][:, :, -1], [-1]),
            {k: ops.reshape(v, [rows * slots, *ops.shape(v)[2:]]) for k, v in followed.items()},
        )
        outputs = {"logits": logits, **_add_prefix("state", after)}
        return {k: ops.reshape(v, [rows, slots, *ops.shape(v)[1:]]) for k, v in outputs.items()}

    def decode(self, arrays: Arrays) -> Arrays:
        """Decode the finished texts, best first. A row that is not done gives its running ones."""
        ops, search = self.ops, _select_prefix(arrays, "search")
        done = ops.reduce_all(search["log_probs"] == NEVER, 1)
        tokens = ops.where(done[:, None, None], search["finished_tokens"], search["tokens"])
        kept = ops.sequence_mask(ops.minimum(arrays["num_return_sequences"], ops.shape(tokens)[1]))
        count, prompt = ops.shape(kept)[1], _select_prefix(arrays, "prompt")
        tokens = ops.where(kept[..., None], tokens[:, :count], -1)
        texts = cut_at_stop(ops, self.generator.decode(prompt, tokens), arrays["stop_strings"])
        return {
            "texts": ops.where(kept, texts, ""),
            "scores": ops.where(kept, search["finished_scores"][:, :count], NEVER),
            "new_tokens": self._count(tokens),
            "ended": ops.reduce_any(tokens == self.generator.end, 2),
            "tokens_read": prompt.get("size", self._count(prompt["history"])),
            "ids_read": prompt["history"],
            "new_ids": tokens,
        }

    def _count(self, tokens: Array) -> Array:
        return self.ops.count_true(tokens >= 0, -1)

    def _checked(self, value: Any, options: Arrays) -> Any:
        """Return `value` once the options have been found valid, alone and together."""
        ops, sample, beams = self.ops, options["do_sample"], options["num_beams"]
        returned, stops = options["num_return_sequences"], options["stop_strings"]
        sequences = ops.shape(beams)[0] * ops.reduce_max(ops.maximum(beams, returned))
        for condition, message in (
            (
                sequences <= self.sequences_per_call,
                f"Rows times beams or returned sequences can be at most {self.sequences_per_call}.",
            ),
            (~sample | (beams == 1), "do_sample and num_beams above 1 exclude each other."),
            (
                sample | (returned <= beams),
                "num_return_sequences needs do_sample, or at least that many num_beams.",
            ),
            (
                (ops.shape(stops)[1] <= MAX_STOP_STRINGS)
                & (ops.text_length(stops) <= MAX_STOP_LENGTH),
                f"stop_strings takes up to {MAX_STOP_STRINGS} strings "
                f"of {MAX_STOP_LENGTH} characters.",
            ),
        ):
            value = ops.checked(value, condition, message)
        return check_bounds(ops, value, self.options, options)


def _add_prefix(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}_{name}": value for name, value in arrays.items()}


def _select_prefix(arrays: Arrays, prefix: str) -> Arrays:
    """Return the arrays whose names start with `prefix` and "_", with that start removed."""
    start = f"{prefix}_"
    return {name.removeprefix(start): v for name, v in arrays.items() if name.startswith(start)}
