"""What a task sees of an engine, and the message for an install that lacks TensorFlow."""

import importlib.util
import sys
from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager

from zoo.errors import ZooError
from zoo.runtime.backend import Signature


class Engine(Mapping[str, Signature]):
    """A loaded model's signatures by name. They take and return NumPy arrays."""

    @abstractmethod
    def cancellable(self) -> AbstractContextManager[Callable[[], None]]:
        """Yield a function with which any thread can cancel this thread's calls in the block."""


def has_tensorflow() -> bool:
    """Say whether this is the full install, without importing TensorFlow."""
    return bool(sys.modules.get("tensorflow") or importlib.util.find_spec("tensorflow"))


def require_tensorflow(what: str) -> None:
    """Refuse `what`, such as "Training", in the lite install, and say what to install."""
    if not has_tensorflow():
        raise ZooError(
            f"{what} needs TensorFlow, which text-zoo-lite leaves out. Install the full package in "
            "its place: `pip uninstall text-zoo-lite`, and then `pip install .` "
            "in a clone of Text Zoo."
        )
