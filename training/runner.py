"""The one runner: from a family's name and data to a trained, measured and exported model."""

import dataclasses
import functools
import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import keras

import zoo
from training import callbacks as steering
from training import claims, monitors, pipelines
from training.evaluation import measurement
from training.lesson import Lesson, Place, choose, digest, read_lesson
from training.loop import run_epochs
from training.plots import draw_network
from training.readers.sources import Data
from training.run import Run
from training.survey import survey
from training.team import Team, gather_team
from zoo.card import format_value
from zoo.family import Blueprint
from zoo.files import reporting_full_disk, write_atomically
from zoo.folder import MANIFEST, open_folder, write_folder, write_manifest
from zoo.model import Predictor
from zoo.tokenizers.settings import TOKENIZER_SETTINGS
from zoo.weights import read_arrays

log = logging.getLogger(__name__)

Start = tuple[Blueprint, Callable[[keras.Model], None]]
RESUME = "run the same command with --resume"


def fit(
    family: str,
    *,
    train: Data,
    out: Place,
    valid: Data | None = None,
    from_model: Place | None = None,
    config: Place | None = None,
    encoding: str = "utf-8",
    max_minutes: float | None = None,
    resume: bool = False,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    **settings: Any,
) -> zoo.Model | Any:
    """Train a model of `family` into the folder `out`, and return it.

    `train` and `valid` are a path, several paths, or examples in a list, a DataFrame or a
    tf.data.Dataset. `config` is a TOML file of settings, which keyword arguments override.
    In extra `callbacks`, the network is `self.model.network`. Of several workers, all but the
    chief get None.
    """
    deadline, path = deadline_in(max_minutes), Path(out).expanduser()
    chosen = choose(family, from_model, config, settings)
    team = gather_team()
    with team.reporting_losses(), reporting_full_disk(path, RESUME), ExitStack() as held:
        team.from_chief(lambda: claims.check_free(path))
        team.from_chief(lambda: claims.check_destination(path, resume=resume))
        lesson = read_lesson(*chosen, train=train, valid=valid, encoding=encoding)
        team.from_chief(
            lambda: claims.check_same(path, lesson.config, lesson.digests, settled=False)
        )
        survey(lesson.curriculum, lesson.examples, lesson.held)
        start = prepare(lesson)
        team.from_chief(lambda: held.enter_context(claims.hold(path)))
        team.from_chief(lambda: claims.check_destination(path, resume=resume))
        run = teach(lesson, start, path, team, deadline, callbacks, monitors.Board(path / "logs"))
        if not run.finished:
            log.info("Paused after step %d. To go on, %s.", run.step, RESUME)
        models: list[zoo.Model] = []
        team.from_chief(lambda: models.append(finish(lesson, path)))
    return models[0] if models else None


def deadline_in(minutes: float | None) -> float:
    if minutes is not None and not minutes >= 0:
        raise zoo.ZooError(f"--max-minutes must be 0 or more, but got {minutes}.")
    return time.monotonic() + 60 * (math.inf if minutes is None else minutes)


def prepare(lesson: Lesson) -> Start:
    source = lesson.source.blueprint if lesson.source else None
    return lesson.curriculum.prepare(lesson.examples, lesson.config, source)


def teach(
    lesson: Lesson,
    start: Start,
    path: Path,
    team: Team,
    deadline: float,
    callbacks: Sequence[keras.callbacks.Callback],
    board: monitors.Board,
) -> Run:
    """Begin or go on with the run in `path`, which then holds its best model so far."""
    curriculum, (blueprint, initialise) = lesson.curriculum, start
    resumed = team.from_chief((path / claims.LATEST).exists)
    if resumed:
        blueprint = _as_begun(lesson, blueprint, path, team)
    _claim(lesson, blueprint, path, team)

    config = blueprint.config
    keras.utils.set_random_seed(config.seed)
    source, carried = lesson.source, None
    if source and not resumed:  # a checkpoint has the weights
        carried = curriculum.carry_over(source.weights(), source.blueprint, blueprint)
    with team.strategy.scope():
        network = blueprint.network(carried)
    if not (source or resumed):
        initialise(network)
    batches, held = (
        curriculum.precompute(network, config, curriculum.batches(examples, blueprint, training))
        for examples, training in ((lesson.examples, True), (lesson.held, False))
    )
    if not (source or resumed):
        curriculum.adapt_network(network, config, batches)
    with team.strategy.scope():
        objective = curriculum.objective(network, config, batches)
        objective.set_up()
    steps = pipelines.steps_per_epoch(batches, config)
    if steps >= 2 * batches.steps:
        log.info("The data is small, so an epoch passes over it %d times.", steps // batches.steps)
    if team.replicas > 1:
        log.info("%d devices share each batch%s.", team.replicas, ", without XLA" * config.xla)

    metric = f"val_{curriculum.metric(config)}"
    run = Run(path, config, steps, metric, curriculum.higher_is_better, team)
    run.restore(objective)
    publish = functools.partial(write_folder, path, blueprint, about=lesson.about)
    if not run.finished:
        live = Predictor(blueprint, blueprint.graph(network).signatures)
        validate = functools.partial(curriculum.validate, network, live, lesson.held)
        shared = [steering.Schedule(run), steering.TaskMetrics(run, validate)]
        checkpoints = steering.Checkpoints(run, publish)
        if team.is_chief:
            write_atomically(path / "network.png", draw_network(network))
            samples = functools.partial(curriculum.samples, live, lesson.held)
            shared += [monitors.TensorBoard(run, board, samples), checkpoints]
            shared += [monitors.History(run)]
        else:
            shared += [checkpoints]
        bar, pauses = monitors.ProgressBar(run, deadline), steering.Pauses(checkpoints, deadline)
        with bar.bar, pauses.listening():
            run_epochs(objective, run, batches, held, [*shared, bar, *callbacks, pauses])
    if run.finished and team.is_chief:
        publish(read_arrays(path / claims.BEST))
        monitors.write_history(run)
    return run


def _as_begun(lesson: Lesson, blueprint: Blueprint, path: Path, team: Team) -> Blueprint:
    """Give a resumed run the vocabularies that it began with, even if a new run would differ."""
    if team.workers == 1 and (path / MANIFEST).exists():
        saved = open_folder(path).blueprint
        # A Hub name may now stand for a newer revision. A folder is checked against the record.
        base = blueprint.base if saved.base and saved.base.is_local else saved.base
        return dataclasses.replace(blueprint, assets=saved.assets, base=base)
    then = team.from_chief(lambda: claims.recorded(path / claims.IDENTITY, "digests")["digests"])
    if not claims.changed_digests(then, _assets_digest(blueprint)):
        return blueprint
    # Release 0.3.0 kept sensitive words, and ignored the base's tokenizer settings.
    if unredacted := lesson.curriculum.prepare_unredacted:
        source = lesson.source.blueprint if lesson.source else None
        blueprint, _ = unredacted(lesson.examples, lesson.config, source)
    assets = {k: v for k, v in blueprint.assets.items() if k != TOKENIZER_SETTINGS}
    return dataclasses.replace(blueprint, assets=assets)


def _assets_digest(blueprint: Blueprint) -> dict[str, str]:
    return {"vocabularies": digest(sorted(blueprint.assets.items()))}


def _claim(lesson: Lesson, blueprint: Blueprint, path: Path, team: Team) -> None:
    """Record what the run is made from, or check it against the record."""
    digests = lesson.digests | _assets_digest(blueprint)
    if blueprint.base:
        digests["base weights"] = blueprint.base.sha256
    own = claims.identity(lesson.config, blueprint.config, digests)
    chiefs = team.from_chief(lambda: own)
    if team.any(own != chiefs)[0]:
        raise zoo.ZooError("The workers differ in data or settings. Give them all the same.")

    def keep() -> None:
        claims.check_same(path, blueprint.config, digests, settled=True)
        claims.sweep(path)
        if not claims.has_progress(path):
            claims.record(path / claims.IDENTITY, own)

    team.from_chief(keep)


def finish(lesson: Lesson, path: Path) -> zoo.Model:
    """Export the model in `path`, and put the export's validation figures in its card."""
    curriculum, model = lesson.curriculum, zoo.load(path)
    report = curriculum.evaluate(model, lesson.held, curriculum.evaluation_options())
    metrics = [measurement(model, lesson.held_name, report)]
    write_manifest(path, model.blueprint, lesson.about, metrics)
    report.draw(path)
    model.folder = open_folder(path)
    metric = curriculum.metric(model.blueprint.config)
    value = format_value(report.values[metric])
    log.info("Saved the best model in %s: validation %s %s.", path, metric, value)
    return model
