"""How the zoo's models learn: `fit`, `tune`, `evaluate` and `explain`, or your own Keras code."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from zoo.runtime.engine import require_tensorflow

if TYPE_CHECKING:
    from training.custom import create, dataset
    from training.evaluation.api import evaluate, explain
    from training.runner import fit
    from training.tuning.search import tune
    from training.tuning.spaces import Range

__all__ = ["Range", "create", "dataset", "evaluate", "explain", "fit", "tune"]

_MODULES = {
    "create": "training.custom",
    "dataset": "training.custom",
    "evaluate": "training.evaluation.api",
    "explain": "training.evaluation.api",
    "fit": "training.runner",
    "Range": "training.tuning.spaces",
    "tune": "training.tuning.search",
}


@contextmanager
def needing_full_install(what: str) -> Iterator[None]:
    """Say what to install if `what`, such as "Evaluation", imports what the lite install lacks."""
    try:
        yield
    except ModuleNotFoundError:
        require_tensorflow(f"{what} is a part of the training package, which")
        raise


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `zoo --help` needs no TensorFlow."""
    if name != "callbacks" and name not in _MODULES:
        raise AttributeError(f"module 'training' has no attribute {name!r}")
    with needing_full_install(f"training.{name}"):
        if name == "callbacks":
            return importlib.import_module("training.callbacks")
        return getattr(importlib.import_module(_MODULES[name]), name)
