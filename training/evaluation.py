"""Measuring a model on data, through its export."""

import os
from typing import Any

import zoo
from training.readers.sources import Data
from training.tasks import Report, get_curriculum
from zoo.folder import open_folder
from zoo.manifest import Measurement


def evaluate(
    model: zoo.Model | str | os.PathLike[str],
    data: Data,
    *,
    encoding: str = "utf-8",
    **options: Any,
) -> Report:
    """Score `model` on `data`, which is anything that `fit` takes as `train`."""
    folder = model.folder if isinstance(model, zoo.Model) else open_folder(model)
    curriculum = get_curriculum(folder.blueprint.family)
    settings = curriculum.evaluation_options.parse(options)
    # The file need not look like the training data, so an option may override how that was read.
    config = folder.blueprint.config
    reading = {
        name: getattr(settings, name) for name in options if name in type(config).model_fields
    }
    examples, _ = curriculum.load(data, encoding, config.model_copy(update=reading))
    loaded = model if isinstance(model, zoo.Model) else zoo.Model(folder)
    return curriculum.evaluate(loaded, examples, settings)


def measurement(model: zoo.Model, data: str, report: Report) -> Measurement:
    method = get_curriculum(model.blueprint.family).method
    return Measurement(data=data, method=method, values=report.values)
