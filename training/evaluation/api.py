"""Measuring and explaining a model, through its signatures."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import zoo
from training import needing_full_install
from training.data.sources import Data
from training.evaluation.report import Report
from training.tasks.base import get_training_task, supports
from zoo.family import ModelSpec
from zoo.inputs import check_input
from zoo.io.files import write_atomically
from zoo.io.table_writer import table_writer
from zoo.runtime.options import Runtime, split_runtime
from zoo.storage.folder import ModelFolder, open_folder
from zoo.storage.manifest import Measurement

ModelOrName = zoo.Model | str | os.PathLike[str]


@needing_full_install("Evaluation")
def evaluate(model: ModelOrName, data: Data, *, encoding: str = "utf-8", **options: Any) -> Report:
    """Score a model on data, and return a `Report` whose `values` are the metrics by name.

    Args:
        model: A `zoo.Model`, a model's name or its folder.
        data: The examples, in any form that `fit` takes as `train`.
        encoding: The encoding of the data files.
        **options: `runtime`, and the family's evaluation settings, which `zoo evaluate MODEL
            --help` lists. Of the options that the model was loaded with, only these count.

    Example:
        report = training.evaluate("segmenter-zh", ["今天 天气 很 好"])
        print(report.values["f1"])
    """
    opened = _open(model)
    task = get_training_task(opened.spec.family)
    runtime, options = split_runtime(options)
    options = task.evaluation_options.pick(opened.spec.defaults) | options
    examples = _read_examples(opened.spec, data, encoding, options)
    settings = task.evaluation_options.parse(options)
    return task.evaluate(_load_model(opened, runtime), examples, settings)


@needing_full_install("Analysis")
def explain(
    model: ModelOrName,
    item: Any = None,
    *,
    out: str | os.PathLike[str],
    data: Data | None = None,
    encoding: str = "utf-8",
    **options: Any,
) -> list[Path]:
    """Write pictures and JSON that analyse a model's answers, and return the files' paths.

    Args:
        model: A `zoo.Model`, a model's name or its folder. Its family must have analyses.
        item: One input to analyse, as the model's default task takes it.
        out: The folder to write into.
        data: A data set to analyse, as well as `item` or instead of it.
        encoding: The encoding of the data files.
        **options: The evaluation settings that say how to read `data`.

    Example:
        training.explain("turngpt-en", ["How are you?", "Fine, thanks."], out="analysis")
    """
    opened = _open(model)
    task = get_training_task(opened.spec.family)
    if not supports(task, "explain_data"):
        raise zoo.ZooError(f"The family {opened.spec.family.name} has no analyses to draw.")
    if item is not None and not supports(task, "explain_input"):
        raise zoo.ZooError(f"The family {opened.spec.family.name} analyses data sets. Give --data.")
    jobs: dict[str, Any] = {}
    if item is not None:
        checked = check_input(opened.spec.task(), item, "The input")
        jobs["input.json"] = task.explain_input, checked
    if data is not None:
        jobs["data.json"] = task.explain_data, _read_examples(opened.spec, data, encoding, options)
    path = Path(out).expanduser()
    path.mkdir(parents=True, exist_ok=True)
    loaded, written = _load_model(opened), []
    for json_name, (analyse, subject) in jobs.items():
        found = analyse(loaded, subject)
        values = json.dumps(found.values, ensure_ascii=False).encode() + b"\n"
        for name, content in {**found.pictures, json_name: values}.items():
            write_atomically(path / name, content)
            written.append(path / name)
        for name, rows in found.tables.items():
            with table_writer(path / name, ",", ".") as write:
                for cells in [*map(list, rows[:1]), *(list(row.values()) for row in rows)]:
                    write(cells)
            written.append(path / name)
    return written


def _open(model: ModelOrName) -> zoo.Model | ModelFolder:
    """Open a name or path without loading it, so that a mistake in the data shows first."""
    return model if isinstance(model, zoo.Model) else open_folder(model)


def _load_model(model: zoo.Model | ModelFolder, runtime: Runtime | None = None) -> zoo.Model:
    if isinstance(model, zoo.Model):
        return model.on(runtime or model.runtime).without_defaults()
    return zoo.Model(model, runtime)


def _read_examples(
    spec: ModelSpec, data: Data, encoding: str, options: dict[str, Any]
) -> Sequence[Any]:
    """Read the examples in `data`. `options` override how the model's training data was read."""
    task, config = get_training_task(spec.family), spec.config
    settings = task.evaluation_options.parse(options)
    reading = {k: getattr(settings, k) for k in options if k in type(config).model_fields}
    config = config.model_copy(update={**task.evaluation_defaults, **reading})
    return task.load(data, encoding, config, ["test", "validation"])[0]


def measurement(model: zoo.Model, data: str, report: Report) -> Measurement:
    """Convert a report on the data set named `data` to an entry for the model's card."""
    method = get_training_task(model.spec.family).evaluation_method
    return Measurement(data=data, method=method, values=report.values)
