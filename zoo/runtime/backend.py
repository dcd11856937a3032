"""The interface on which a family's signatures are written, once for both engines.

    strings -> text processing -> integer arrays -> the network's functions -> numbers -> results

A family's `functions.py` has the arithmetic, in TensorFlow. Its `signatures.py` has the rest, and
reaches arrays, tokenizers and those functions only through a `Backend`. In a SavedModel, all of it
becomes one graph. Beside ONNX Runtime, the functions are converted and the rest runs on NumPy.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

Array = Any  # a NumPy array or a TensorFlow tensor
Arrays = dict[str, Array]
Ops = Any  # the module `numpy_ops` or `tensorflow_ops`
Signature = Callable[..., Arrays]  # takes its arrays as keyword arguments


class ArraySpec(NamedTuple):
    """An array's type, by NumPy's name or "string", and its shape, with None for any size."""

    dtype: str
    shape: tuple[int | None, ...] = (None,)


TEXT = ArraySpec("string")
IDS = ArraySpec("int32", (None, None))
MASK = ArraySpec("bool", (None, None))


class Function(NamedTuple):
    """A piece of a model's arithmetic, from named numeric tensors to named numeric tensors."""

    run: Callable[[Arrays], Arrays]
    inputs: Mapping[str, ArraySpec]


class Backend(ABC):
    """What a family's signatures need from an engine."""

    ops: Ops

    @abstractmethod
    def call(self, name: str, /, **inputs: Array) -> Arrays:
        """Run the family's `Function` of that name. Inputs that it does not declare are ignored."""

    @abstractmethod
    def signature(
        self, run: Callable[[Arrays], Arrays], inputs: Mapping[str, ArraySpec]
    ) -> Signature:
        """Make a signature of a function that takes its arrays as one dictionary."""

    def output_specs(self, signature: Signature) -> dict[str, ArraySpec]:
        """Return the types and ranks of a signature's outputs, if the engine declares them."""
        return {}

    def map(
        self, function: Callable[[Any], Sequence[Array]], count: Any, empty: Sequence[Array]
    ) -> list[Array]:
        """Call `function` with each number below `count`, and concatenate what it returns.

        The calls must be independent, because an engine may spread them over its threads. `empty`
        is as in `ops.collect`.
        """
        return self.ops.collect(lambda i: i < count, lambda i: (i + 1, function(i)), 0, empty)

    def can_keep_outputs(self, name: str) -> bool:
        """Say whether the function `name` exists, and its outputs can be kept for a later call."""
        return False

    def use_one_thread(self, name: str) -> None:  # noqa: B027
        """Advise the engine to run the function `name` on one thread, as suits `map`."""

    @abstractmethod
    def table(self, values: np.ndarray) -> Array:
        """Keep a constant array for the signatures to use, such as a vocabulary."""

    @abstractmethod
    def tokenizer(self, kind: str, *arguments: Any) -> Any:
        """Build this engine's version of one of the tokenizers in `zoo.tokenizers.KINDS`."""
