"""The one runner: from a family's name and data to a trained, measured and exported model."""

import dataclasses
import functools
import hashlib
import logging
import math
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import keras

import zoo
from training import callbacks as steering
from training import monitors, pipelines
from training.configure import configure, read_toml
from training.evaluation import measurement
from training.objective import Objective
from training.plots import draw_network
from training.readers.sources import Data
from training.run import BEST, LATEST, Run, check_destination, claim
from training.tasks import Curriculum, Examples, get_curriculum
from zoo.bases import is_checkpoint
from zoo.card import format_value
from zoo.family import Blueprint, get_family
from zoo.files import write_atomically
from zoo.folder import MANIFEST, Folder, open_folder, write_folder, write_manifest
from zoo.manifest import About, DataCredit
from zoo.model import Predictor
from zoo.settings import Config
from zoo.weights import read_arrays

log = logging.getLogger(__name__)


def fit(
    family: str,
    *,
    train: Data,
    out: str | os.PathLike[str],
    valid: Data | None = None,
    from_model: str | os.PathLike[str] | None = None,
    config: str | os.PathLike[str] | None = None,
    encoding: str = "utf-8",
    max_minutes: float | None = None,
    resume: bool = False,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    **settings: Any,
) -> zoo.Model:
    """Train a model of `family` into the folder `out`, and return it.

    `train` and `valid` are a path, several paths, or examples in a list, a DataFrame or a
    tf.data.Dataset. `config` is a TOML file of settings, which keyword arguments override.
    In extra `callbacks`, the network is `self.model.network`.
    """
    if max_minutes is not None and not max_minutes >= 0:
        raise zoo.ZooError(f"--max-minutes must be 0 or more, but got {max_minutes}.")
    deadline = time.monotonic() + 60 * (math.inf if max_minutes is None else max_minutes)
    path = Path(out).expanduser()
    declared = get_family(family)
    curriculum = get_curriculum(declared)
    if from_model and is_checkpoint(from_model):
        settings, from_model = {"base": str(from_model), **settings}, None
    source = open_folder(from_model) if from_model else None
    given = {**(read_toml(config, declared.config) if config else {}), **settings}
    chosen = configure(declared, given, source, curriculum)
    check_destination(path, resume=resume)

    examples, names = curriculum.load(train, encoding, chosen)
    if valid is None:
        examples, held = curriculum.split(examples, chosen)
        held_name = f"validation: {chosen.valid_share:.0%} of the training data, held out"
    else:
        held, held_names = curriculum.load(valid, encoding, chosen, ["validation"])
        held_name = f"validation: {', '.join(held_names)}"
    log.info("Training on %s.", curriculum.describe(examples))
    log.info("Validating on %s.", curriculum.describe(held))

    blueprint, network = _first_network(curriculum, examples, chosen, source, path)
    both = [
        curriculum.batches(examples, blueprint, True),
        curriculum.batches(held, blueprint, False),
    ]
    batches, held_batches = (curriculum.precompute(network, blueprint.config, b) for b in both)
    if not (source or (path / LATEST).exists()):
        curriculum.adapt_network(network, blueprint.config, batches)
    objective = curriculum.objective(network, blueprint.config, batches)
    objective.set_up()
    steps = pipelines.steps_per_epoch(batches, chosen)
    if steps >= 2 * batches.steps:
        log.info("The data is small, so an epoch passes over it %d times.", steps // batches.steps)

    about = _about(names, source)
    digests = {
        "training data": _digest(examples),
        "validation data": _digest(held),
        "vocabularies": _digest(sorted(blueprint.assets.items())),
    }
    if blueprint.base:
        digests["base weights"] = blueprint.base.sha256
    with claim(path, blueprint.config, digests, resume=resume):
        metric = curriculum.metric(blueprint.config)
        run = Run(path, blueprint.config, steps, f"val_{metric}", curriculum.higher_is_better)
        run.restore(objective)
        publish = functools.partial(write_folder, path, blueprint, about=about)
        if not run.finished:
            write_atomically(path / "network.png", draw_network(network))
            log.info("Watch it with: tensorboard --logdir %s", path / "logs")
            graph = blueprint.graph(network)
            live = Predictor(blueprint, graph.signatures)
            bar = monitors.ProgressBar(run, deadline)
            shared = [
                steering.Schedule(run),
                steering.TaskMetrics(functools.partial(curriculum.validate, network, live, held)),
                steering.Checkpoints(run, publish, deadline),
                monitors.TensorBoard(run, lambda: curriculum.samples(live, held)),
                monitors.History(run),
                bar,
            ]
            with bar.bar:
                _train(objective, run, batches, held_batches, [*shared, *callbacks])
        if run.finished:
            publish(read_arrays(path / BEST))
            monitors.write_history(run)
        else:
            log.info("Paused after step %d. The same command with --resume goes on.", run.step)

        model = zoo.load(path)
        report = curriculum.evaluate(model, held, curriculum.evaluation_options())
        write_manifest(path, blueprint, about, [measurement(model, held_name, report)])
        report.draw(path)
        model.folder = open_folder(path)
    value = format_value(report.values[metric])
    log.info("Saved the best model in %s: validation %s %s.", path, metric, value)
    return model


def _first_network(
    curriculum: Curriculum, examples: Examples, config: Config, source: Folder | None, path: Path
) -> tuple[Blueprint, keras.Model]:
    start = source.blueprint if source else None
    blueprint, initialise = curriculum.prepare(examples, config, start)
    keras.utils.set_random_seed(config.seed)
    if (path / LATEST).exists() and (path / MANIFEST).exists():
        # A run keeps the vocabularies that it began with, even if a newer library would learn
        # others. Its checkpoint has the weights.
        saved = open_folder(path).blueprint
        if saved.family is not blueprint.family:
            raise zoo.ZooError(f"The run in {path} trains a {saved.family.name} model.")
        blueprint = dataclasses.replace(blueprint, assets=saved.assets, base=saved.base)
        return blueprint, blueprint.network()
    if source:
        weights = curriculum.carry_over(source.weights(), source.blueprint, blueprint)
        return blueprint, blueprint.network(weights)
    network = blueprint.network()
    initialise(network)
    return blueprint, network


def _train(
    objective: Objective,
    run: Run,
    batches: pipelines.Batches,
    held: pipelines.Batches,
    callbacks: list[keras.callbacks.Callback],
) -> None:
    # Epochs in one call to `fit` are equally long, so the rest of a broken one gets its own call.
    objective.stop_training = False
    while not (run.finished or objective.stop_training):
        epoch, done = divmod(run.step, run.steps_per_epoch)
        objective.fit(
            pipelines.training_stream(batches, run.step),
            validation_data=pipelines.validation_pass(held),
            initial_epoch=epoch,
            epochs=epoch + 1 if done else run.config.epochs,
            steps_per_epoch=run.steps_per_epoch - done,
            callbacks=callbacks,
            shuffle=False,
            verbose=0,
        )


def _about(names: list[str], source: Folder | None) -> About:
    credits = [DataCredit(name=name) for name in names]
    if source is None:
        return About(data=credits)
    # The terms of what the first model learnt from still bind this one.
    return About(
        data=[*credits, *source.manifest.data],
        terms=source.manifest.terms,
        recipe=f"Trained further from `{source.name}`.",
    )


def _digest(values: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for value in values:
        digest.update(ascii(value).encode() + b"\n")
    return digest.hexdigest()
