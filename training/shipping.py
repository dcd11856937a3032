"""From a finished run to a small folder with a full card, as the shipped models have."""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np

import zoo
from training.evaluation import evaluate, measurement
from training.readers.sources import Data
from zoo.folder import write_folder, write_manifest
from zoo.manifest import About

log = logging.getLogger(__name__)


def ship(model: zoo.Model, to: Path, about: About, tests: Mapping[str, Data]) -> None:
    """Write `model` to `to` in float16, and put that copy's figures on `tests` in its card."""
    weights = {name: array.astype(np.float16) for name, array in model.folder.weights().items()}
    write_folder(to, model.blueprint, weights, about)
    shipped = zoo.load(to)
    metrics = [measurement(shipped, name, evaluate(shipped, data)) for name, data in tests.items()]
    write_manifest(to, model.blueprint, about, metrics)
    for metric in metrics:
        log.info("%s: %s", metric.data, metric.values)
