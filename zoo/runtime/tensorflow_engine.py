"""Running a model in TensorFlow: as a graph on a live network, or from a SavedModel."""

import codecs
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.errors import ZooError
from zoo.runtime import tensorflow_ops
from zoo.runtime.backend import Array, Arrays, ArraySpec, Backend, Function, Signature
from zoo.runtime.engine import Engine
from zoo.runtime.tensorflow_internals import cancellable
from zoo.tokenizers import tokenizer_class

_IMPORTING_PROCESS = os.getpid()


class TensorFlowBackend(Backend):
    """Traces signatures into graphs. Without `functions`, it can only process text."""

    ops = tensorflow_ops

    def __init__(self, functions: Mapping[str, Function] | None = None) -> None:
        self.functions = functions or {}
        self.resources: list[Any] = []  # the tables and tokenizers, which a SavedModel must hold

    def call(self, name: str, /, **inputs: Array) -> Arrays:
        run, specs = self.functions[name]
        return run({key: tf.ensure_shape(inputs[key], spec.shape) for key, spec in specs.items()})

    def signature(
        self, run: Callable[[Arrays], Arrays], inputs: Mapping[str, ArraySpec]
    ) -> Signature:
        def with_named_inputs(**tensors: tf.Tensor) -> Arrays:
            return run(tensors)

        traced = tf.function(with_named_inputs, autograph=False)
        return traced.get_concrete_function(**tensor_specs(inputs))

    def output_specs(self, signature: Any) -> dict[str, ArraySpec]:
        outputs = signature.structured_outputs.items()
        return {name: ArraySpec(x.dtype.name, (None,) * x.shape.rank) for name, x in outputs}

    def table(self, values: np.ndarray) -> Array:
        self.resources.append(tf.Variable(values, trainable=False))
        return self.resources[-1]

    def tokenizer(self, kind: str, *arguments: Any) -> Any:
        self.resources.append(tokenizer_class(kind, in_graph=True)(*arguments))
        return self.resources[-1]


def tensor_specs(specs: Mapping[str, ArraySpec]) -> dict[str, tf.TensorSpec]:
    """Convert specs to TensorFlow's, each under its own name."""
    return {name: tf.TensorSpec(spec.shape, spec.dtype, name) for name, spec in specs.items()}


class TensorFlowEngine(Engine):
    """Calls traced signatures with NumPy arrays. `owner` keeps their variables alive."""

    def __init__(self, signatures: Mapping[str, Any], owner: Any) -> None:
        self.traced, self.owner = signatures, owner

    def __iter__(self) -> Iterator[str]:
        return iter(self.traced)

    def __len__(self) -> int:
        return len(self.traced)

    def __getitem__(self, name: str) -> Signature:
        signature = self.traced[name]
        specs = signature.structured_input_signature[1]

        def call(**arrays: np.ndarray) -> Arrays:
            check_not_forked()
            try:
                outputs = signature(
                    **{k: tf.constant(arrays[k], s.dtype) for k, s in specs.items()}
                )
            except tf.errors.InvalidArgumentError as error:
                # A failed assertion is how a graph refuses its input.
                if found := re.search(r"assertion failed: \[(.*)\]", error.message):
                    # TensorFlow writes the message with C's escapes, as in "model\'s".
                    raise ZooError(codecs.escape_decode(found[1].encode())[0].decode()) from None
                raise
            return {key: _to_numpy(tensor) for key, tensor in outputs.items()}

        return call

    def cancellable(self) -> AbstractContextManager[Callable[[], None]]:
        return cancellable()


def _to_numpy(tensor: tf.Tensor) -> np.ndarray:
    if tensor.dtype != tf.string:
        return np.asarray(tensor)
    return np.array(list(map(bytes.decode, tensor.numpy().flat)), object).reshape(tensor.shape)


def check_not_forked() -> None:
    """Refuse to run in a forked child, where TensorFlow would wait for threads that are gone."""
    if os.getpid() != _IMPORTING_PROCESS:
        raise ZooError(
            "TensorFlow cannot run in a process that was forked after it had started. Load the "
            'model with the default runtime, or start the processes with the method "spawn".'
        )


def load_saved_model(path: Path, needs_tensorflow_text: bool) -> TensorFlowEngine:
    """Load the SavedModel in `path`."""
    check_not_forked()
    if needs_tensorflow_text:
        import tensorflow_text  # noqa: F401  (registers its ops)

    try:
        loaded = tf.saved_model.load(str(path))
    except (OSError, IndexError, ValueError, tf.errors.OpError) as error:
        reason = str(error).strip().partition("\n")[0][:200]
        raise ZooError(
            f"The export {path} is damaged ({reason}). Delete it, and it is built again."
        ) from None
    return TensorFlowEngine(loaded.signatures, loaded)
