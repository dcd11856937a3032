"""How the zoo's models learn. The command line calls `fit`, `tune`, `evaluate` and `explain`."""

import importlib
from typing import TYPE_CHECKING, Any

import zoo  # noqa: F401  (quietens TensorFlow before anything here imports it)

if TYPE_CHECKING:
    from training.evaluation.api import evaluate, explain
    from training.runner import fit
    from training.tuning.search import tune
    from training.tuning.spaces import Range

__all__ = ["Range", "evaluate", "explain", "fit", "tune"]

_HOMES = {
    "evaluate": "training.evaluation.api",
    "explain": "training.evaluation.api",
    "fit": "training.runner",
    "Range": "training.tuning.spaces",
    "tune": "training.tuning.search",
}


def __getattr__(name: str) -> Any:
    # On first use, so that `zoo --help` can list this package's commands without TensorFlow.
    if name not in _HOMES:
        raise AttributeError(f"module 'training' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
