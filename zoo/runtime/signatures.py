"""A task's options as arrays with one value per row, and signatures that take them."""

import functools
import operator
from collections.abc import Callable
from typing import Any, Literal, get_args, get_origin

import numpy as np

from zoo.runtime import numpy_ops
from zoo.runtime.backend import TEXT, Array, Arrays, ArraySpec, Backend, Ops, Signature
from zoo.settings import Settings

_BOUNDS = {
    "ge": (operator.ge, "at least"),
    "gt": (operator.gt, "above"),
    "le": (operator.le, "at most"),
    "lt": (operator.lt, "below"),
}


@functools.cache
def option_specs(options: type[Settings]) -> dict[str, ArraySpec]:
    """Return each option's spec. A list is [rows, strings], padded with "". The seed is int64."""
    specs = {}
    for name in options.model_fields:
        if options.accepts(name, list):
            specs[name] = ArraySpec("string", (None, None))
        elif options.accepts(name, Literal):
            specs[name] = TEXT
        else:
            dtypes = {bool: "bool", float: "float32", int: "int64" if name == "seed" else "int32"}
            specs[name] = ArraySpec(
                next(d for kind, d in dtypes.items() if options.accepts(name, kind))
            )
    return specs


def repeat_options(ops: Ops, options: Settings, rows: Any) -> Arrays:
    """Repeat each option's value for `rows` rows. A seed of None gets a random value per row."""
    arrays = {}
    for name, spec in option_specs(type(options)).items():
        if (value := getattr(options, name)) is None:
            arrays[name] = np.random.default_rng().integers(2**63, size=rows)
        else:
            arrays[name] = ops.repeat(ops.constant([value], spec.dtype), rows, 0)
    return arrays


def task_inputs(texts: list[str], options: Settings) -> Arrays:
    """Return a signature's NumPy inputs: `text` and each option, with one row per text."""
    return {"text": np.array(texts, object), **repeat_options(numpy_ops, options, len(texts))}


def task_signature(
    backend: Backend, run: Callable[[Arrays], Arrays], options: type[Settings]
) -> Signature:
    """Make a signature that takes `text` and the options, and checks those first."""

    def checked(inputs: Arrays) -> Arrays:
        return run({**inputs, "text": check_bounds(backend.ops, inputs["text"], options, inputs)})

    return backend.signature(checked, {"text": TEXT, **option_specs(options)})


def check_bounds(ops: Ops, value: Array, options: type[Settings], arrays: Arrays) -> Array:
    """Return `value` once every option is within its declared bounds, as a bare export needs."""
    for name, holds, bound, message in _constraints(options):
        value = ops.checked(value, holds(arrays[name], bound), message)
    return value


@functools.cache
def _constraints(options: type[Settings]) -> list[tuple[str, Any, Any, str]]:
    found: list[tuple[str, Any, Any, str]] = []
    for name, field in options.model_fields.items():
        if get_origin(field.annotation) is Literal:
            choices = get_args(field.annotation)
            found.append(
                (name, _is_among, choices, f"{name} must be one of: {', '.join(choices)}.")
            )
        for constraint in field.metadata:
            for key, (holds, words) in _BOUNDS.items():
                if (bound := getattr(constraint, key, None)) is not None:
                    found.append((name, holds, bound, f"{name} must be {words} {bound}."))
    return found


def _is_among(values: Array, choices: tuple[str, ...]) -> Array:
    return functools.reduce(operator.or_, (values == choice for choice in choices))
