"""Marking a piece of arithmetic that ONNX has one faster operator for.

The arithmetic is still written once, in TensorFlow. Only while a model is being converted does a
marked function become a call of its own, which the converter replaces with the operator.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import tensorflow as tf

MICROSOFT = "com.microsoft"  # the domain of ONNX Runtime's own operators


class FusedOp(NamedTuple):
    """An ONNX operator with its attributes."""

    name: str
    attributes: Mapping[str, Any] = {}
    domain: str = ""


_recorded: ContextVar[dict[str, FusedOp] | None] = ContextVar("fused_ops", default=None)


def converting() -> bool:
    """Say whether the code that is being traced will be converted to ONNX."""
    return _recorded.get() is not None


def fused(operator: FusedOp, function: Callable[..., Any], *tensors: tf.Tensor) -> Any:
    """Return `function(*tensors)`, which must have the inputs, outputs and result of `operator`."""
    if (recorded := _recorded.get()) is None:
        return function(*tensors)

    def call(*arguments: tf.Tensor) -> Any:
        return function(*arguments)

    call.__name__ = f"fused{len(recorded)}"
    recorded[call.__name__] = operator
    return tf.function(call, autograph=False)(*map(tf.convert_to_tensor, tensors))


@contextmanager
def recording_fused_ops() -> Iterator[dict[str, FusedOp]]:
    """Yield the operators of the functions that are marked in this block, by function name."""
    token = _recorded.set(recorded := dict[str, FusedOp]())
    try:
        yield recorded
    finally:
        _recorded.reset(token)
