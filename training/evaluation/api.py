"""Measuring and explaining a model, through its export."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import zoo
from training.data.sources import Data
from training.evaluation.report import Report
from training.tasks.base import TrainingTask, get_training_task
from zoo.inputs import check_input
from zoo.io.files import write_atomically
from zoo.runtime.options import Runtime, split_runtime
from zoo.storage.folder import ModelFolder, open_folder
from zoo.storage.manifest import Measurement

ModelOrName = zoo.Model | str | os.PathLike[str]


def evaluate(model: ModelOrName, data: Data, *, encoding: str = "utf-8", **options: Any) -> Report:
    """Score `model` on `data`, which is anything that `fit` takes as `train`."""
    folder = _folder(model)
    task = get_training_task(folder.spec.family)
    runtime, options = split_runtime(options, getattr(model, "runtime", "float32"))
    examples = _read(folder, data, encoding, options)
    settings = task.evaluation_options.parse(options)
    return task.evaluate(_loaded(model, folder, runtime), examples, settings)


def explain(
    model: ModelOrName,
    item: Any = None,
    *,
    out: str | os.PathLike[str],
    data: Data | None = None,
    encoding: str = "utf-8",
    **options: Any,
) -> list[Path]:
    """Write the family's analyses of one input, of `data`, or of both, and give their paths."""
    folder = _folder(model)
    task = get_training_task(folder.spec.family)
    if type(task).explain_input is TrainingTask.explain_input:
        raise zoo.ZooError(f"The family {folder.manifest.family} has no analyses to draw.")
    jobs: dict[str, Any] = {}
    if item is not None:
        checked = check_input(folder.spec.task(), item, "The input")
        jobs["input.json"] = task.explain_input, checked
    if data is not None:
        jobs["data.json"] = task.explain_data, _read(folder, data, encoding, options)
    path = Path(out).expanduser()
    path.mkdir(parents=True, exist_ok=True)
    loaded, written = _loaded(model, folder), []
    for figures, (analyse, subject) in jobs.items():
        found = analyse(loaded, subject)
        values = json.dumps(found.values, ensure_ascii=False).encode() + b"\n"
        for name, content in {**found.pictures, figures: values}.items():
            write_atomically(path / name, content)
            written.append(path / name)
    return written


def _folder(model: ModelOrName) -> ModelFolder:
    return model.folder if isinstance(model, zoo.Model) else open_folder(model)


def _loaded(model: ModelOrName, folder: ModelFolder, runtime: Runtime = "float32") -> zoo.Model:
    return model.on(runtime) if isinstance(model, zoo.Model) else zoo.Model(folder, runtime)


def _read(folder: ModelFolder, data: Data, encoding: str, options: dict[str, Any]) -> Sequence[Any]:
    """The file need not look like the training data, so options may say how to read it."""
    task, config = get_training_task(folder.spec.family), folder.spec.config
    settings = task.evaluation_options.parse(options)
    reading = {k: getattr(settings, k) for k in options if k in type(config).model_fields}
    config = config.model_copy(update=reading)
    return task.load(data, encoding, config, ["test", "validation"])[0]


def measurement(model: zoo.Model, data: str, report: Report) -> Measurement:
    method = get_training_task(model.spec.family).evaluation_method
    return Measurement(data=data, method=method, values=report.values)
