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
    MAX_SEQUENCES_PER_CALL,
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
    """The methods that a family supplies for generation. Every tensor is batch-major."""

    end: int  # the token that ends a text

    @property
    def banned(self) -> Sequence[int]:
        """Return the ids of the tokens that must never be generated."""

    def encode(self, text: tf.Tensor) -> Tensors:
        """Tokenise [rows] strings into the prompt's tensors.

        "history" holds the ids that repetition is judged against, padded left with -1.
        If that is not all that the model reads, "size" counts the tokens.
        """

    def prefill(self, prompt: Tensors, options: Tensors) -> tuple[tf.Tensor, Tensors]:
        """Read the prompt. Return the first new token's [rows, vocabulary] logits and the state."""

    def step(self, tokens: tf.Tensor, state: Tensors) -> tuple[tf.Tensor, Tensors]:
        """Feed one token per row. Return the next [rows, vocabulary] logits and the new state."""

    def decode(self, prompt: Tensors, tokens: tf.Tensor) -> tf.Tensor:
        """Convert [rows, texts, steps] tokens, padded with -1, to [rows, texts] strings."""


def generator_signatures(
    generator: Generator,
    options_class: type[GenerateOptions],
    sequences_per_call: int = MAX_SEQUENCES_PER_CALL,
) -> dict[str, Any]:
    """Trace a generator's SavedModel signatures, and return them by name.

    They are the five parts, the whole loop as `generate`, and `serving_default`, which takes only
    text. `sequences_per_call` limits rows times beams or samples.
    """

    def options_in(tensors: Tensors) -> Tensors:
        return {name: tensors[name] for name in options_class.model_fields}

    def search_in(tensors: Tensors) -> searching.Search:
        return searching.Search(**_select_prefix(tensors, "search"))

    def encode(tensors: Tensors) -> Tensors:
        return _add_prefix("prompt", generator.encode(tensors["text"]))

    def prefill(tensors: Tensors) -> Tensors:
        options = options_in(tensors)
        _assert_valid_options(options_class, options, sequences_per_call)
        logits, state = generator.prefill(_select_prefix(tensors, "prompt"), options)
        search = searching.begin(options)
        slots = tf.shape(search.parents)[1]
        outputs = {"logits": logits, **_add_prefix("state", state)}
        tiled = {name: tf.repeat(value[:, None], slots, axis=1) for name, value in outputs.items()}
        return {**tiled, **_add_prefix("search", search._asdict())}

    def select(tensors: Tensors) -> Tensors:
        prompt, stops = _select_prefix(tensors, "prompt"), tensors["stop_strings"]
        search = searching.advance(
            search_in(tensors),
            tensors["logits"],
            prompt["history"],
            options_in(tensors),
            end=generator.end,
            banned=generator.banned,
            stopped=lambda tokens: tf.cond(
                tf.reduce_any(stops != ""),
                lambda: has_stop(generator.decode(prompt, tokens), stops),
                lambda: tf.zeros(tf.shape(tokens)[:2], tf.bool),
            ),
        )
        return {"done": search.done, **_add_prefix("search", search._asdict())}

    def step(tensors: Tensors) -> Tensors:
        search, state = search_in(tensors), _select_prefix(tensors, "state")
        rows, slots = tf.unstack(tf.shape(search.parents), 2)
        if slots > 1:  # with one slot, this would copy the whole state for nothing
            state = {k: tf.gather(v, search.parents, batch_dims=1) for k, v in state.items()}
        logits, state = generator.step(
            tf.reshape(search.tokens[:, :, -1], [-1]),
            {
                name: _reshape_leading_axes(value, 2, [rows * slots])
                for name, value in state.items()
            },
        )
        outputs = {"logits": logits, **_add_prefix("state", state)}
        return {
            name: _reshape_leading_axes(value, 1, [rows, slots]) for name, value in outputs.items()
        }

    def decode(tensors: Tensors) -> Tensors:
        """Decode the finished texts, best first. A row that is not done gives its running ones."""
        search, wanted = search_in(tensors), tensors["num_return_sequences"]
        tokens = tf.where(search.done[:, None, None], search.finished_tokens, search.tokens)
        kept = tf.sequence_mask(tf.minimum(wanted, tf.shape(tokens)[1]))
        count = tf.shape(kept)[1]
        prompt, tokens = (
            _select_prefix(tensors, "prompt"),
            tf.where(kept[..., None], tokens[:, :count], -1),
        )
        texts = cut_at_stop(generator.decode(prompt, tokens), tensors["stop_strings"])
        return {
            "texts": tf.where(kept, texts, ""),
            "scores": tf.where(kept, search.finished_scores[:, :count], NEVER),
            "new_tokens": _count_tokens(tokens),
            "ended": tf.reduce_any(tokens == generator.end, 2),
            "tokens_read": prompt.get("size", _count_tokens(prompt["history"])),
        }

    given = {"text": tf.TensorSpec([None], tf.string, "text"), **option_specs(options_class)}
    specs = dict(given)
    parts: dict[str, Any] = {}
    options = tuple(options_class.model_fields)
    for function, needs in (
        (encode, ("text",)),
        (prefill, ("prompt_", *options)),
        (select, ("prompt_", "search_", "logits", *options)),
        (step, ("search_", "state_")),
        (decode, ("prompt_", "search_", "stop_strings", "num_return_sequences")),
    ):
        part = named_signature(function, {k: v for k, v in specs.items() if k.startswith(needs)})
        specs = {**{k: _loop_spec(k, v) for k, v in part.structured_outputs.items()}, **specs}
        parts[function.__name__] = part

    def run(name: str, tensors: Tensors) -> Tensors:
        outputs = parts[name](**{k: tensors[k] for k in parts[name].structured_input_signature[1]})
        return {**tensors, **{k: tf.ensure_shape(v, specs[k].shape) for k, v in outputs.items()}}

    def generate(tensors: Tensors) -> Tensors:
        tensors = run("select", run("prefill", run("encode", tensors)))
        (tensors,) = tf.while_loop(
            lambda tensors: ~tf.reduce_all(tensors["done"]),
            lambda tensors: (run("select", run("step", tensors)),),
            (tensors,),
            shape_invariants=({name: specs[name].shape for name in tensors},),
        )
        tensors = run("decode", tensors)
        return {name: tensors[name] for name in parts["decode"].structured_outputs}

    whole = named_signature(generate, given)

    def serving_default(tensors: Tensors) -> Tensors:
        outputs = whole(
            **tensors, **option_tensors(options_class(seed=0), tf.size(tensors["text"]))
        )
        return {name: outputs[name] for name in ("texts", "scores")}

    default = named_signature(serving_default, {"text": given["text"]})
    return {"serving_default": default, "generate": whole, **parts}


def _assert_valid_options(
    options_class: type[GenerateOptions], options: Tensors, sequences_per_call: int
) -> None:
    check_bounds(options_class, options)
    sample, beams, stops = options["do_sample"], options["num_beams"], options["stop_strings"]
    graph_assert(
        tf.size(beams) * tf.reduce_max(tf.maximum(beams, options["num_return_sequences"]))
        <= sequences_per_call,
        f"Rows times beams or returned sequences can be at most {sequences_per_call}.",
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


def _count_tokens(tokens: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(tokens >= 0, tf.int32), -1)


def _loop_spec(name: str, tensor: tf.Tensor) -> tf.TensorSpec:
    """Return a spec whose axes may all grow between steps, except a state's last.

    Layers need to know the size of that axis.
    """
    shape = [None] * tensor.shape.rank
    if name.startswith("state_") and len(shape) > 2:
        shape[-1] = tensor.shape[-1]
    return tf.TensorSpec(shape, tensor.dtype, name)


def _reshape_leading_axes(tensor: tf.Tensor, axes: int, sizes: list[tf.Tensor]) -> tf.Tensor:
    """Reshape the first `axes` axes to `sizes`."""
    regrouped = tf.reshape(tensor, tf.concat([sizes, tf.shape(tensor)[axes:]], 0))
    return tf.ensure_shape(regrouped, [None] * len(sizes) + list(tensor.shape[axes:]))


def _add_prefix(prefix: str, tensors: Tensors) -> Tensors:
    return {f"{prefix}_{name}": value for name, value in tensors.items()}


def _select_prefix(tensors: Tensors, prefix: str) -> Tensors:
    """Return the tensors whose names start with `prefix` and "_", with that start removed."""
    return {
        k.removeprefix(f"{prefix}_"): v for k, v in tensors.items() if k.startswith(f"{prefix}_")
    }
