"""Training a model of any family, from its data to an evaluated and exported model folder."""

import functools
import logging
import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import keras

import zoo
from training.callbacks import control, monitors
from training.callbacks.plots import draw_network
from training.data import pipelines
from training.data.report import data_report
from training.data.sources import Data
from training.data.teacher import Teacher
from training.data.training_data import (
    PathLike,
    TrainingData,
    choose_config,
    digest,
    read_training_data,
)
from training.engine import resuming, run_directory
from training.engine.cluster import Cluster, current_cluster
from training.engine.loop import run_epochs
from training.engine.run import Run
from training.engine.seeding import seeded
from training.evaluation.api import measurement
from training.tasks.base import supports
from zoo.export.saved_model import matching_exports
from zoo.family import ModelSpec
from zoo.io.files import reporting_full_disk, write_atomically
from zoo.model import Predictor
from zoo.storage.card import format_value
from zoo.storage.folder import WEIGHTS, open_folder, write_folder, write_manifest
from zoo.storage.weights import get_weights, read_arrays, set_weights, write_arrays

log = logging.getLogger(__name__)

RESUME = "run the same command with --resume"


def fit(
    family: str,
    *,
    train: Data | None = None,
    out: PathLike,
    valid: Data | None = None,
    teacher: PathLike | zoo.Model | None = None,
    unlabelled: Data | None = None,
    from_model: PathLike | None = None,
    config: PathLike | None = None,
    encoding: str = "utf-8",
    max_minutes: float | None = None,
    resume: bool = False,
    export: bool = True,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    **settings: Any,
) -> zoo.Model | Any:
    """Train a model of `family` into the folder `out`, and return the best model.

    With several workers, all but the chief get None.

    Args:
        family: A family's name, such as "segmenter".
        train: A path, several paths, or examples in a list, a DataFrame or a tf.data.Dataset.
        out: The folder for the model, its checkpoints and its logs.
        valid: Validation data, in the same forms. By default a share of `train` is held out.
        teacher: A model of the same family, which labels `unlabelled` for this one to learn from.
        unlabelled: Texts for the teacher, in the same forms. `train` is then optional.
        from_model: A model or a pretrained checkpoint to fine-tune.
        config: A TOML file of settings.
        encoding: The encoding of the data files.
        max_minutes: Pauses the run after this time, so that it can be resumed.
        resume: Continues the run in `out`, which must have the same data and settings.
        export: Builds the SavedModel at the end. Otherwise it is built when it is first needed.
        callbacks: Extra Keras callbacks. In them, the network is `self.model.network`.
        **settings: Settings of the family, which override those in `config`.

    Example:
        model = training.fit("segmenter", train="corpus.txt", out="runs/mine", epochs=5)
    """
    deadline, path = deadline_in(max_minutes), Path(out).expanduser()
    if (teacher is None) != (unlabelled is None) or (train is None and teacher is None):
        raise zoo.ZooError("Give --train, or --teacher together with --unlabelled, or all three.")
    cluster, labeller = current_cluster(), None
    if teacher is not None and unlabelled is not None:
        opened = teacher if isinstance(teacher, zoo.Model) else open_folder(teacher)
        labeller = Teacher(opened, unlabelled, encoding, path, cluster, deadline)
        labeller.check(family)
    task, chosen, source = choose_config(family, from_model, config, settings, labeller)
    with cluster.reporting_lost_workers(), reporting_full_disk(path, RESUME), ExitStack() as stack:
        cluster.run_on_chief(lambda: run_directory.check_free(path))
        cluster.run_on_chief(lambda: run_directory.check_destination(path, resume=resume))
        if start := cluster.run_on_chief(lambda: resuming.read_start(path)):
            chosen = resuming.config_as_started(
                chosen, start["settings"], settings, has_source=bool(source)
            )
        data = read_training_data(
            task, chosen, source, train=train, valid=valid, encoding=encoding, teacher=labeller
        )
        if start:
            data = resuming.data_as_started(data, start)
        cluster.run_on_chief(
            lambda: run_directory.check_resumable(path, data.config, data.digests, settled=False)
        )
        data_report(data.task, data.examples, data.validation)
        spec = data.create_spec()
        cluster.run_on_chief(lambda: stack.enter_context(run_directory.locked(path)))
        cluster.run_on_chief(lambda: run_directory.check_destination(path, resume=resume))
        run = train_run(
            data, spec, path, cluster, deadline, callbacks, monitors.LogSettings(path / "logs")
        )
        if not run.finished:
            log.info("Paused after step %d. To go on, %s.", run.step, RESUME)
        models: list[zoo.Model] = []
        cluster.run_on_chief(lambda: models.append(finish(data, path, run.finished, export)))
    return models[0] if models else None


def deadline_in(minutes: float | None) -> float:
    """Return the `time.monotonic` value that is `minutes` from now, or infinity for None."""
    if minutes is not None and not minutes >= 0:
        raise zoo.ZooError(f"--max-minutes must be 0 or more, but got {minutes}.")
    return time.monotonic() + 60 * (math.inf if minutes is None else minutes)


def train_run(
    data: TrainingData,
    spec: ModelSpec,
    path: Path,
    cluster: Cluster,
    deadline: float,
    callbacks: Sequence[keras.callbacks.Callback],
    log_settings: monitors.LogSettings,
) -> Run:
    """Start or resume the run in `path`, and train until it finishes or is paused.

    `path` then holds the best model so far. `deadline` is a `time.monotonic` value.
    """
    task = data.task
    resumed = cluster.run_on_chief((path / run_directory.LATEST).exists)
    if resumed:
        spec = _spec_of_resumed_run(data, spec, path, cluster)
    _record_or_check_identity(data, spec, path, cluster)

    config = spec.config
    network, batches = data.create_network(spec, cluster.strategy.scope, resumed=resumed)
    validation = task.precompute(network, config, task.batches(data.validation, spec, False))
    with cluster.strategy.scope(), seeded(config.seed):
        objective = task.objective(network, config, batches)
        objective.set_up()
    steps = pipelines.steps_per_epoch(batches, config)
    if steps >= 2 * batches.steps:
        log.info("The data is small, so an epoch passes over it %d times.", steps // batches.steps)
    if cluster.replicas > 1:
        log.info("%d devices share each batch%s.", cluster.replicas, ", without XLA" * config.xla)

    metric = f"val_{task.metric(config)}"
    run = Run(path, config, steps, metric, task.higher_is_better, cluster)
    run.restore(objective)
    save_model = functools.partial(write_folder, path, spec, about=data.about)
    predictor = Predictor.on_network(spec, network)
    if not run.finished:
        built_in = [
            control.LearningRateSchedule(run),
            control.Validation(run, task, predictor, data.validation),
        ]
        checkpoints = control.Checkpoints(run, save_model)
        if cluster.is_chief:
            write_atomically(path / "network.png", draw_network(network))
            samples = functools.partial(task.samples, predictor, data.validation)
            built_in += [monitors.TensorBoard(run, log_settings, samples), checkpoints]
            built_in += [monitors.CSVLog(run)]
        else:
            built_in += [checkpoints]
        bar, graceful_stop = (
            monitors.ProgressBar(run, deadline),
            control.GracefulStop(checkpoints, deadline),
        )
        with bar.bar, graceful_stop.handling_signals():
            run_epochs(
                objective, run, batches, validation, [*built_in, bar, *callbacks, graceful_stop]
            )
    if cluster.is_chief and (run.finished or supports(task, "calibrate")):
        kept = read_arrays(path / (run_directory.BEST if run.finished else WEIGHTS))
        set_weights(network, kept)
        task.calibrate(network, predictor, data.validation)
        save_model(get_weights(network))
    if run.finished and cluster.is_chief:
        monitors.write_history(run)
    return run


def _spec_of_resumed_run(
    data: TrainingData, spec: ModelSpec, path: Path, cluster: Cluster
) -> ModelSpec:
    """Return `spec` with the vocabularies that the run began with, even if new ones differ."""
    if saved := resuming.spec_as_saved(spec, path, cluster):
        return saved
    recorded_digests = cluster.run_on_chief(
        lambda: run_directory.read_record(path / run_directory.IDENTITY, "digests")["digests"]
    )
    if not run_directory.changed_digests(recorded_digests, _assets_digest(spec)):
        return spec
    return data.task.legacy_spec(spec, data.examples, data.source.spec if data.source else None)


def _assets_digest(spec: ModelSpec) -> dict[str, str]:
    return {"vocabularies": digest(sorted(spec.assets.items()))}


def _record_or_check_identity(
    data: TrainingData, spec: ModelSpec, path: Path, cluster: Cluster
) -> None:
    """Record the run's settings and data digests, or check them against the existing record."""
    digests = data.digests | _assets_digest(spec)
    if spec.base:
        digests["base weights"] = spec.base.sha256
    identity = run_directory.run_record(data.config, spec.config, digests)
    chief_identity = cluster.run_on_chief(lambda: identity)
    if cluster.any(identity != chief_identity)[0]:
        raise zoo.ZooError("The workers differ in data or settings. Give them all the same.")

    def check_and_record() -> None:
        run_directory.check_resumable(path, spec.config, digests, settled=True)
        run_directory.remove_scratch_files(path)
        if not run_directory.has_progress(path):
            run_directory.write_record(path / run_directory.IDENTITY, identity)

    cluster.run_on_chief(check_and_record)


def finish(data: TrainingData, path: Path, finished: bool, export: bool = True) -> zoo.Model:
    """Measure the model in `path` on the validation data for its card, and export it.

    Once it has been measured, a `finished` model may also learn from the examples held out.
    """
    task, model = data.task, zoo.load(path)
    report = task.evaluate(model, data.validation, task.evaluation_options())
    name = data.validation_name
    if (
        finished
        and data.held_out
        and (weights := task.final_fit(model, data.examples, data.validation))
    ):
        write_arrays(path / WEIGHTS, weights)
        model, name = zoo.load(path), f"{name}, before the final fit on it"
    if export:
        matching_exports(model.folder)  # so that the run is ready for TensorFlow Serving
    write_manifest(path, model.spec, data.about, [measurement(model, name, report)])
    report.draw(path)
    model.folder = open_folder(path)
    metric = task.metric(model.spec.config)
    value = format_value(report.values[metric])
    log.info("Saved the model in %s: validation %s %s.", path, metric, value)
    return model
