"""Searching settings: a run for each trial, and the best one's model in the search's folder."""

import gc
import logging
import shlex
import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
from tensorboard.plugins.hparams import api as hparams

import zoo
from training import runner
from training.callbacks.monitors import LogSettings, summaries_in
from training.data.report import data_report
from training.data.sources import Data, rereadable
from training.data.training_data import (
    PathLike,
    TrainingData,
    choose_config,
    digest,
    read_training_data,
)
from training.engine import run_directory
from training.engine.cluster import count_workers, current_cluster
from training.engine.configure import read_toml
from training.engine.run import Diverged
from training.tuning.spaces import Space, plan, resume_plan
from zoo.family import get_family
from zoo.io.cells import cell_text
from zoo.io.files import reporting_full_disk
from zoo.io.table_writer import table_writer
from zoo.notes import suppress_notes
from zoo.settings import Config
from zoo.storage.card import format_value
from zoo.storage.folder import open_folder, write_folder

log = logging.getLogger(__name__)

SEARCH = f"{run_directory.CHECKPOINTS}/search.json"
TABLE = "trials.csv"


def tune(
    family: str,
    *,
    train: Data,
    out: PathLike,
    space: Space,
    trials: int | None = None,
    valid: Data | None = None,
    from_model: PathLike | None = None,
    config: PathLike | None = None,
    encoding: str = "utf-8",
    max_minutes: float | None = None,
    resume: bool = False,
    **settings: Any,
) -> zoo.Model:
    """Train with the settings in `space`, and leave the best model in `out`.

    `space` has a list of values or a `Range` for each setting. With `trials` or a range the search
    is at random, and otherwise the whole grid. The other arguments are those of `fit`.
    """
    deadline, path = runner.deadline_in(max_minutes), Path(out).expanduser()
    _check(space, settings, valid)
    declared = get_family(family).config
    in_file = read_toml(config, declared) if config else {}
    tried = plan(declared, space, trials, declared.read("seed", in_file | settings))
    if resume and (then := _read_record(path, declared)):
        tried = resume_plan(declared, space, tried, list(then["trials"].values()))
    chosen = {
        f"{number:03}": choose_config(family, from_model, config, {**settings, **values})
        for number, values in enumerate(tried, 1)
    }
    configs = {name: each[1].model_dump(mode="json") for name, each in chosen.items()}
    if len({task.metric(each) for task, each, _ in chosen.values()}) > 1:
        raise zoo.ZooError("The trials would have different metrics. Search each kind by itself.")
    run_directory.check_free(path)
    _check_destination(path, resume)
    train, valid = rereadable(train), None if valid is None else rereadable(valid)

    def read(name: str) -> TrainingData:
        return read_training_data(*chosen[name], train=train, valid=valid, encoding=encoding)

    first = read("001")
    data_report(first.task, first.examples, first.validation)
    with suppress_notes():
        for name in list(chosen)[1:]:  # a setting may say how to read the data
            read(name)
    with reporting_full_disk(path, runner.RESUME), run_directory.locked(path):
        _check_destination(path, resume)
        search = Search(path, list(space), configs, first)
        log.info("Watch it with: tensorboard --logdir %s", shlex.quote(str(path / "logs")))
        for name in [name for name in chosen if name not in search.results]:
            log.info("Trial %d of %d: %s", int(name), len(chosen), search.spelt(name))
            with suppress_notes():
                data = first if name == "001" else read(name)
            search.run(name, data, deadline)
            if time.monotonic() >= deadline:
                break
        if len(search.results) < len(chosen):
            log.info("Paused, with trials left. To go on, %s.", runner.RESUME)
        best = search.best()
        log.info("The best is trial %d: %s. See %s.", int(best), search.spelt(best), path / TABLE)
        with suppress_notes():
            data = first if best == "001" else read(best)
        folder = open_folder(path / "trials" / best)
        write_folder(path, folder.spec, folder.weights(), data.about)
        return runner.finish(data, path)


def _check(space: Space, settings: Mapping[str, Any], valid: Data | None) -> None:
    if count_workers() > 1:
        raise zoo.ZooError("A search runs on one machine. Unset TF_CONFIG.")
    if both := sorted(space.keys() & settings):
        raise zoo.ZooError(f"{both[0]} is both searched and set. Leave one out.")
    if valid is None and (splitting := sorted(space.keys() & {"seed", "valid_share"})):
        raise zoo.ZooError(
            f"{splitting[0]} changes what is held out, so trials cannot be compared. Give --valid."
        )


def _check_destination(path: Path, resume: bool) -> None:
    if not (path / SEARCH).exists():
        run_directory.check_unused(path, "search")
    elif not resume and any(map(run_directory.has_progress, path.glob("trials/*"))):
        raise zoo.ZooError(f"{path} already holds a search. Add --resume, or choose another --out.")


def _read_record(path: Path, config: type[Config]) -> dict[str, Any] | None:
    """Read the search's record, unless it has no progress and so may start again."""
    if not (
        (path / SEARCH).exists() and any(map(run_directory.has_progress, path.glob("trials/*")))
    ):
        return None
    then = run_directory.read_record(path / SEARCH, "trials", "digests", "results")
    trials = {
        name: run_directory.upgrade(path, config, each) for name, each in then["trials"].items()
    }
    return then | {"trials": trials}


class Search:
    """The trials' settings and results, as the folder records them."""

    def __init__(
        self, path: Path, names: Sequence[str], configs: Mapping[str, Any], first: TrainingData
    ) -> None:
        self.path, self.names, self.configs, self.digests = path, names, configs, first.digests
        self.results: dict[str, dict[str, Any]] = {}  # of the trials that have ended
        self.unfinished: str | None = None
        if then := _read_record(path, type(first.config)):
            self._check_same(then)
            self.results = then["results"]
        else:
            shutil.rmtree(path / "logs", ignore_errors=True)  # of a search that came to nothing
        run_directory.remove_scratch_files(path)
        self._record()

    def _check_same(self, then: Mapping[str, Any]) -> None:
        changes = run_directory.changed_digests(then["digests"], self.digests)
        for name, before in then["trials"].items():
            if name in self.configs:
                changes = changes or [
                    f"{key}={before[key]} in trial {int(name)} (now {value})"
                    for key, value in self.configs[name].items()
                    if value != before[key]
                ]
            elif (self.path / "trials" / name).exists():
                changes = changes or [f"{len(then['trials'])} trials"]
        run_directory.refuse_changes(self.path, changes)

    def spelt(self, name: str) -> str:
        return " ".join(f"{key}={_spelt(self.configs[name][key])}" for key in self.names)

    def run(self, name: str, data: TrainingData, deadline: float) -> None:
        place, spec = self.path / "trials" / name, data.create_spec()
        board = LogSettings(self.path / "logs" / name, self._shown(name))
        self._declare(data.task.metric(spec.config))
        (place / run_directory.CHECKPOINTS).mkdir(parents=True, exist_ok=True)
        try:
            run = runner.train_run(data, spec, place, current_cluster(), deadline, (), board)
        except Diverged as error:
            log.warning("Trial %d has diverged. %s", int(name), error)
            self.results[name] = {}
        else:
            if not (run.finished and run.best):
                self.unfinished = name
                return
            figures = {"best_epoch": run.best["epoch"], run.metric: run.best[run.metric]}
            # A figure that follows from the loss is per token, and so depends on the vocabulary.
            tokens = (
                sorted(spec.assets.items()) if data.task.metric_from_loss(0) is not None else []
            )
            scale = digest([data.digests["validation data"], *tokens])
            self.results[name] = {"rank": run.rank(run.best), "figures": figures, "scale": scale}
            log.info("Trial %d: %s %s.", int(name), run.metric, format_value(run.best[run.metric]))
        self._record()
        shutil.rmtree(place / run_directory.CHECKPOINTS)
        keras.backend.clear_session()
        gc.collect()

    def best(self) -> str:
        ranks = {name: list(result["rank"]) for name, result in self.results.items() if result}
        if len({result["scale"] for result in self.results.values() if result}) > 1:
            log.warning(
                "The trials differ in vocabulary or validation examples, so a better figure may "
                "only mean an easier task. Each one's model is in %s.",
                self.path / "trials",
            )
        if best := max(ranks, key=ranks.__getitem__, default=self.unfinished):
            return best
        raise zoo.ZooError("No trial has given a model. Try a lower learning_rate.")

    def _record(self) -> None:
        content = {"trials": self.configs, "digests": self.digests, "results": self.results}
        run_directory.write_record(self.path / SEARCH, content)
        figures = {name: result.get("figures", {}) for name, result in self.results.items()}
        keys = list({key: None for each in figures.values() for key in each})
        with table_writer(self.path / TABLE, ",", ".") as write:
            write(["trial", *self.names, *keys])
            for name, each in figures.items():
                values = (_spelt(self.configs[name][key]) for key in self.names)
                write([name, *values, *(each.get(key, "diverged") for key in keys)])

    def _shown(self, name: str) -> dict[str, Any]:
        """HParams wants one type in a column."""
        return {
            key: float(value) if self._is_number(key) else _spelt(value)
            for key, value in self.configs[name].items()
            if key in self.names
        }

    def _is_number(self, key: str) -> bool:
        return all(type(config[key]) in (int, float) for config in self.configs.values())

    def _declare(self, metric: str) -> None:
        """Tell HParams which few of the logged figures to show."""
        for earlier in (self.path / "logs").glob("events.*"):  # it may list fewer values
            earlier.unlink()
        shown = [self._shown(name) for name in self.configs]
        columns = [
            hparams.HParam(k, hparams.Discrete({each[k] for each in shown})) for k in self.names
        ]
        metrics = [
            hparams.Metric(f"best_{metric}", group="validation", display_name=f"best {metric}"),
            hparams.Metric("loss", group="validation", display_name="last validation loss"),
            hparams.Metric("loss", group="train", display_name="last training loss"),
        ]
        with summaries_in(self.path / "logs"):
            hparams.hparams_config(columns, metrics)


def _spelt(value: Any) -> str:
    return "none" if value is None else cell_text(value)
