"""A generator's signatures: five parts, and the whole loop built from them.

The parts pass on one flat dictionary of tensors. Each takes the entries that its signature names
and returns those that it adds or changes:

    encode, prefill, select, [step, select]… until every row is `done`, decode
"""

from collections.abc import Sequence
from typing import Any, Protocol

import tensorflow as tf

from zoo.decoding import search as searching
from zoo.decoding.logits import NEVER
from zoo.decoding.options import (
    MAX_SEQUENCES_A_CALL,
    MAX_STOP_LENGTH,
    MAX_STOP_STRINGS,
    GenerateOptions,
)
from zoo.decoding.stops import cut_at_stop, has_stop
from zoo.export.signatures import (
    Tensors,
    check_bounds,
    graph_assert,
    named_signature,
    option_specs,
    option_tensors,
)


class Generator(Protocol):
    """What a family supplies. Every tensor has the batch as its first axis."""

    end: int  # the token that ends a text

    @property
    def banned(self) -> Sequence[int]:
        """Tokens never to write."""

    def encode(self, text: tf.Tensor) -> Tensors:
        """The prompt. Its "history" is what repetition is judged against, padded left with -1.

        If that is not all that the model reads, "size" counts the tokens.
        """

    def prefill(self, prompt: Tensors, options: Tensors) -> tuple[tf.Tensor, Tensors]:
        """The first new token's logits, and the state."""

    def step(self, tokens: tf.Tensor, state: Tensors) -> tuple[tf.Tensor, Tensors]:
        """The logits after one more token for each row, and the state after it."""

    def decode(self, prompt: Tensors, tokens: tf.Tensor) -> tf.Tensor:
        """[rows, texts, steps] tokens, padded with -1, as [rows, texts] strings."""


def generator_signatures(
    generator: Generator,
    declared: type[GenerateOptions],
    sequences_a_call: int = MAX_SEQUENCES_A_CALL,
) -> dict[str, Any]:
    def options_in(frame: Tensors) -> Tensors:
        return {name: frame[name] for name in declared.model_fields}

    def search_in(frame: Tensors) -> searching.Search:
        return searching.Search(**_group(frame, "search"))

    def encode(frame: Tensors) -> Tensors:
        return _prefixed("prompt", generator.encode(frame["text"]))

    def prefill(frame: Tensors) -> Tensors:
        options = options_in(frame)
        _check(declared, options, sequences_a_call)
        logits, state = generator.prefill(_group(frame, "prompt"), options)
        search = searching.begin(options)
        slots = tf.shape(search.parents)[1]
        outputs = {"logits": logits, **_prefixed("state", state)}
        tiled = {name: tf.repeat(value[:, None], slots, axis=1) for name, value in outputs.items()}
        return {**tiled, **_prefixed("search", search._asdict())}

    def select(frame: Tensors) -> Tensors:
        prompt, stops = _group(frame, "prompt"), frame["stop_strings"]
        search = searching.advance(
            search_in(frame),
            frame["logits"],
            prompt["history"],
            options_in(frame),
            end=generator.end,
            banned=generator.banned,
            stopped=lambda tokens: tf.cond(
                tf.reduce_any(stops != ""),
                lambda: has_stop(generator.decode(prompt, tokens), stops),
                lambda: tf.zeros(tf.shape(tokens)[:2], tf.bool),
            ),
        )
        return {"done": search.done, **_prefixed("search", search._asdict())}

    def step(frame: Tensors) -> Tensors:
        search, state = search_in(frame), _group(frame, "state")
        rows, slots = tf.unstack(tf.shape(search.parents), 2)
        if slots > 1:  # with one slot, this would copy the whole state for nothing
            state = {k: tf.gather(v, search.parents, batch_dims=1) for k, v in state.items()}
        logits, state = generator.step(
            tf.reshape(search.tokens[:, :, -1], [-1]),
            {name: _regroup(value, 2, [rows * slots]) for name, value in state.items()},
        )
        outputs = {"logits": logits, **_prefixed("state", state)}
        return {name: _regroup(value, 1, [rows, slots]) for name, value in outputs.items()}

    def decode(frame: Tensors) -> Tensors:
        """The finished texts, best first. A row that is not done gives its running ones."""
        search, wanted = search_in(frame), frame["num_return_sequences"]
        tokens = tf.where(search.done[:, None, None], search.finished_tokens, search.tokens)
        kept = tf.sequence_mask(tf.minimum(wanted, tf.shape(tokens)[1]))
        count = tf.shape(kept)[1]
        prompt, tokens = _group(frame, "prompt"), tf.where(kept[..., None], tokens[:, :count], -1)
        texts = cut_at_stop(generator.decode(prompt, tokens), frame["stop_strings"])
        return {
            "texts": tf.where(kept, texts, ""),
            "scores": tf.where(kept, search.finished_scores[:, :count], NEVER),
            "new_tokens": _count(tokens),
            "ended": tf.reduce_any(tokens == generator.end, 2),
            "tokens_read": prompt.get("size", _count(prompt["history"])),
        }

    given = {"text": tf.TensorSpec([None], tf.string, "text"), **option_specs(declared)}
    specs = dict(given)
    parts: dict[str, Any] = {}
    options = tuple(declared.model_fields)
    for function, needs in (
        (encode, ("text",)),
        (prefill, ("prompt_", *options)),
        (select, ("prompt_", "search_", "logits", *options)),
        (step, ("search_", "state_")),
        (decode, ("prompt_", "search_", "stop_strings", "num_return_sequences")),
    ):
        part = named_signature(function, {k: v for k, v in specs.items() if k.startswith(needs)})
        specs = {**{k: _loose(k, v) for k, v in part.structured_outputs.items()}, **specs}
        parts[function.__name__] = part

    def run(name: str, frame: Tensors) -> Tensors:
        outputs = parts[name](**{k: frame[k] for k in parts[name].structured_input_signature[1]})
        return {**frame, **{k: tf.ensure_shape(v, specs[k].shape) for k, v in outputs.items()}}

    def generate(frame: Tensors) -> Tensors:
        frame = run("select", run("prefill", run("encode", frame)))
        (frame,) = tf.while_loop(
            lambda frame: ~tf.reduce_all(frame["done"]),
            lambda frame: (run("select", run("step", frame)),),
            (frame,),
            shape_invariants=({name: specs[name].shape for name in frame},),
        )
        frame = run("decode", frame)
        return {name: frame[name] for name in parts["decode"].structured_outputs}

    whole = named_signature(generate, given)

    def serving_default(frame: Tensors) -> Tensors:
        outputs = whole(**frame, **option_tensors(declared(seed=0), tf.size(frame["text"])))
        return {name: outputs[name] for name in ("texts", "scores")}

    default = named_signature(serving_default, {"text": given["text"]})
    return {"serving_default": default, "generate": whole, **parts}


def _check(declared: type[GenerateOptions], options: Tensors, sequences_a_call: int) -> None:
    check_bounds(declared, options)
    sample, beams, stops = options["do_sample"], options["num_beams"], options["stop_strings"]
    graph_assert(
        tf.size(beams) * tf.reduce_max(tf.maximum(beams, options["num_return_sequences"]))
        <= sequences_a_call,
        f"Rows times beams or returned sequences can be at most {sequences_a_call}.",
    )
    graph_assert(~sample | (beams == 1), "do_sample and num_beams above 1 exclude each other.")
    graph_assert(
        sample | (options["num_return_sequences"] <= beams),
        "num_return_sequences needs do_sample, or at least that many num_beams.",
    )
    graph_assert(
        (tf.shape(stops)[1] <= MAX_STOP_STRINGS)
        & (tf.strings.length(stops, "UTF8_CHAR") <= MAX_STOP_LENGTH),
        f"stop_strings takes up to {MAX_STOP_STRINGS} strings of {MAX_STOP_LENGTH} characters.",
    )


def _count(tokens: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(tokens >= 0, tf.int32), -1)


def _loose(name: str, tensor: tf.Tensor) -> tf.TensorSpec:
    """Any axis but a state's last may grow from step to step. Layers need to know that one."""
    shape = [None] * tensor.shape.rank
    if name.startswith("state_") and len(shape) > 2:
        shape[-1] = tensor.shape[-1]
    return tf.TensorSpec(shape, tensor.dtype, name)


def _regroup(tensor: tf.Tensor, axes: int, sizes: list[tf.Tensor]) -> tf.Tensor:
    """Reshape the first `axes` axes to `sizes`."""
    regrouped = tf.reshape(tensor, tf.concat([sizes, tf.shape(tensor)[axes:]], 0))
    return tf.ensure_shape(regrouped, [None] * len(sizes) + list(tensor.shape[axes:]))


def _prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {f"{prefix}_{name}": value for name, value in tensors.items()}


def _group(frame: Tensors, prefix: str) -> Tensors:
    return {k.removeprefix(f"{prefix}_"): v for k, v in frame.items() if k.startswith(f"{prefix}_")}
