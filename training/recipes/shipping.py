"""Turning a finished run into a small model folder with a full card, like the shipped models."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import zoo
from training.engine.run_directory import CHECKPOINTS
from zoo.export.onnx_graphs import write_graphs
from zoo.storage.folder import MANIFEST, open_folder, write_folder, write_manifest
from zoo.storage.manifest import CardText

log = logging.getLogger(__name__)


def ship(
    model: zoo.Model, to: Path, about: CardText, tests: Mapping[str, Mapping[str, Any]]
) -> None:
    """Write `model` to `to` in float16, evaluate that copy, and put its metrics in its card.

    `tests` maps each test set's name to the keyword arguments of `training.evaluate`.
    """
    from training.evaluation.api import evaluate, measurement

    occupied = to.exists() and any(to.iterdir()) and not (to / MANIFEST).exists()
    if occupied or (to / CHECKPOINTS).exists():
        raise zoo.ZooError(f"{to} holds a run or other files. Choose another --to.")
    weights = {name: array.astype(np.float16) for name, array in model.folder.weights().items()}
    write_folder(to, model.spec, weights, about)
    write_graphs(open_folder(to), to)
    shipped = zoo.load(to)
    metrics = [measurement(shipped, name, evaluate(shipped, **how)) for name, how in tests.items()]
    write_manifest(to, model.spec, about, metrics)
    for metric in metrics:
        log.info("%s: %s", metric.data, metric.values)
