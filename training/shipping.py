"""From a finished run to a small folder with a full card, as the shipped models have."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import zoo
from training.claims import CHECKPOINTS
from zoo.folder import MANIFEST, write_folder, write_manifest
from zoo.manifest import About

log = logging.getLogger(__name__)


def ship(model: zoo.Model, to: Path, about: About, tests: Mapping[str, Mapping[str, Any]]) -> None:
    """Write `model` to `to` in float16, and put that copy's figures in its card.

    `tests` has, under a name for each figure, the arguments of `training.evaluate`.
    """
    from training.evaluation import evaluate, measurement

    occupied = to.exists() and any(to.iterdir()) and not (to / MANIFEST).exists()
    if occupied or (to / CHECKPOINTS).exists():
        raise zoo.ZooError(f"{to} holds a run or other files. Choose another --to.")
    weights = {name: array.astype(np.float16) for name, array in model.folder.weights().items()}
    write_folder(to, model.blueprint, weights, about)
    shipped = zoo.load(to)
    metrics = [measurement(shipped, name, evaluate(shipped, **how)) for name, how in tests.items()]
    write_manifest(to, model.blueprint, about, metrics)
    for metric in metrics:
        log.info("%s: %s", metric.data, metric.values)
