"""Building signatures that take a task's options as tensors with one value per row."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, get_args, get_origin

import numpy as np
import tensorflow as tf

from zoo.settings import Settings

Tensors = dict[str, tf.Tensor]

_BOUNDS = {
    "ge": (tf.greater_equal, "at least"),
    "gt": (tf.greater, "above"),
    "le": (tf.less_equal, "at most"),
    "lt": (tf.less, "below"),
}


def option_specs(options: type[Settings]) -> dict[str, tf.TensorSpec]:
    """Return a TensorSpec for each option, with one value per row.

    A list option is [rows, strings], padded with "". The seed is int64.
    """
    specs = {}
    for name in options.model_fields:
        if options.accepts(name, list):
            specs[name] = tf.TensorSpec([None, None], tf.string, name)
        elif options.accepts(name, Literal):
            specs[name] = tf.TensorSpec([None], tf.string, name)
        else:
            dtypes = {
                bool: tf.bool,
                float: tf.float32,
                int: tf.int64 if name == "seed" else tf.int32,
            }
            dtype = next(dtype for kind, dtype in dtypes.items() if options.accepts(name, kind))
            specs[name] = tf.TensorSpec([None], dtype, name)
    return specs


def option_tensors(options: Settings, rows: int | tf.Tensor) -> Tensors:
    """Repeat each option's value for `rows` rows. A seed of None gets a random value per row."""
    tensors = {}
    for name, spec in option_specs(type(options)).items():
        value = getattr(options, name)
        if value is None:
            tensors[name] = tf.constant(np.random.default_rng().integers(2**63, size=rows))
        elif isinstance(rows, int) and spec.dtype != tf.string:  # an eager op takes longer
            tensors[name] = tf.constant(np.full(rows, value, spec.dtype.as_numpy_dtype))
        else:
            tensors[name] = tf.repeat(tf.constant([value], spec.dtype), rows, axis=0)
    return tensors


def task_inputs(texts: list[str], options: Settings) -> Tensors:
    """Return a signature's input tensors: `text` and each option, with one row per text."""
    return {"text": tf.constant(texts), **option_tensors(options, len(texts))}


def task_signature(function: Callable[[Tensors], Tensors], options: type[Settings]) -> Any:
    """Trace `function` as a signature that takes `text` and the options, and checks those first."""

    def checked(inputs: Tensors) -> Tensors:
        check_bounds(options, inputs)
        return function(inputs)

    text = tf.TensorSpec([None], tf.string, "text")
    return named_signature(checked, {"text": text, **option_specs(options)})


def check_bounds(options: type[Settings], tensors: Mapping[str, tf.Tensor]) -> None:
    """Assert each option's declared bounds in the graph, for those who call an export directly."""
    for name, field in options.model_fields.items():
        if get_origin(field.annotation) is Literal:
            choices = get_args(field.annotation)
            known = tf.reduce_any(tensors[name][:, None] == choices, 1)
            graph_assert(known, f"{name} must be one of: {', '.join(choices)}.")
        for constraint in field.metadata:
            for key, (holds, words) in _BOUNDS.items():
                bound = getattr(constraint, key, None)
                if bound is not None:
                    graph_assert(holds(tensors[name], bound), f"{name} must be {words} {bound}.")


def graph_assert(condition: tf.Tensor, message: str | tf.Tensor) -> tf.Operation:
    """Refuse the call unless `condition` holds everywhere. Python and HTTP pass on `message`."""
    return tf.raw_ops.Assert(condition=tf.reduce_all(condition), data=[message])


def named_signature(
    function: Callable[[Tensors], Tensors], specs: Mapping[str, tf.TensorSpec]
) -> Any:
    """Trace `function` with the named inputs in `specs`, which it receives as one dictionary."""

    def with_named_inputs(**inputs: tf.Tensor) -> Tensors:
        return function(inputs)

    return tf.function(with_named_inputs).get_concrete_function(**specs)
