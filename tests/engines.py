"""Running signatures and text processing that belong to no model on either engine."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf
from hypothesis import strategies as st

from zoo.export.conversion import convert
from zoo.runtime import numpy_ops
from zoo.runtime.onnx_engine import OnnxBackend
from zoo.runtime.tensorflow_engine import TensorFlowBackend, TensorFlowEngine

ENGINES = ("onnx", "tensorflow")

# Controls, spaces, joiners, marks, special cases of lower-casing and normalising, and extremes.
AWKWARD = [
    *"\0\t\n\v\f\r\x1c\x1e\x1f\x7f\x85\xa0\xad\u1680\u180e\u2028\u3000",
    *"\u200b\u200d\u0301\u0323\u0345\ufe0f\ufeff\ufffd\uffff\U0010ffff",
    *"İıΣσςßẞǅﬁ½²ｚéÅ한\u1100\u1161中𠮷😀▁|\\$^.",
    *" " * 5,
]


def texts_with(*parts, max_size=16):
    """Return a strategy for strings of random characters, awkward ones and `parts`.

    The random ones are those that Python knows: the libraries' Unicode versions differ on the rest.
    """
    pieces = st.characters(exclude_categories=["Cn", "Cs"]) | st.sampled_from(AWKWARD)
    familiar = [st.sampled_from(parts)] if parts else []
    return st.one_of(
        *(st.lists(each, max_size=max_size).map("".join) for each in familiar),
        st.lists(st.one_of(pieces, *familiar), max_size=max_size).map("".join),
    )


def text_backend(engine):
    """Return an engine's backend without a network's functions."""
    return TensorFlowBackend() if engine == "tensorflow" else OnnxBackend(None, threads=1)


def on_lists(backend, function, *specs):
    """Make a function of a backend's arrays take and return lists. TensorFlow traces it once."""
    if isinstance(backend, TensorFlowBackend):
        signature = [tf.TensorSpec(spec.shape, spec.dtype) for spec in specs]
        function = tf.function(function, signature, autograph=False)

    def call(*values):
        arrays = (numpy_ops.constant(v, spec.dtype) for v, spec in zip(values, specs, strict=True))
        return as_lists(function(*arrays))

    return call


def on_both(build, *specs):
    """Return a function that checks that the engines agree on `build(backend)`, and answers too."""
    backends = list(map(text_backend, ENGINES))
    eager, traced = (on_lists(backend, build(backend), *specs) for backend in backends)

    def call(*values):
        answer = eager(*values)
        assert answer == (other := traced(*values)), (values, answer, other)
        return answer

    return call


def as_lists(value):
    """Convert either engine's arrays, which may be nested or ragged, to lists."""
    if isinstance(value, numpy_ops.Ragged | tf.RaggedTensor):
        values, starts, limits = as_lists([value.values, value.row_starts(), value.row_limits()])
        return [values[start:limit] for start, limit in zip(starts, limits, strict=True)]
    if isinstance(value, tf.Tensor):
        return as_lists(value.numpy())
    if isinstance(value, np.ndarray | np.generic):
        return as_lists(value.tolist())
    if isinstance(value, Mapping):
        return {name: as_lists(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_lists, value))
    return value.decode() if isinstance(value, bytes) else value


def signatures_on(engine, functions, build):
    """Return the signatures that `build(backend)` makes around `functions` without weights."""
    if engine == "tensorflow":
        backend = TensorFlowBackend(functions)
        return TensorFlowEngine(build(backend), backend)
    return build(OnnxBackend(ConvertedFunctions(functions), threads=1))


class ConvertedFunctions(dict):
    def graph(self, name):
        return convert(name, self[name], []).SerializeToString()

    def initializers(self, name):
        return {}
