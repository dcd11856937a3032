"""Hyperparameter search: one run for each trial, and the best model in the search's folder."""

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
from training.engine import resuming, run_directory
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
    """Train a model for each trial of the settings in `space`, and return the best one.

    Args:
        family: The model family's name, such as "vib".
        train: The training data, in any form that `fit` takes.
        out: The folder for the best model, the trials, their logs and trials.csv.
        space: A list of values or a `Range` for each setting to search.
        trials: How many trials to draw at random. By default the search tries the whole grid or, if
            `space` has a range, draws 10.
        valid: The validation data. By default it is a seeded share of `train`.
        from_model: A model whose weights every trial starts from.
        config: A TOML file of settings, which `space` and `settings` override.
        encoding: The encoding of the data files.
        max_minutes: Pause the search after this long, keeping the best model so far.
        resume: Whether to continue the search that `out` holds.
        **settings: The settings that all trials share.

    Example:
        space = {"learning_rate": training.Range(1e-4, 1e-2), "batch_size": [16, 32]}
        model = training.tune("vib", train="examples/vib.csv", out="runs/search", space=space)
    """
    deadline, path = runner.deadline_in(max_minutes), Path(out).expanduser()
    _check_searchable(space, settings, valid)
    config_class = get_family(family).config
    in_file = read_toml(config, config_class) if config else {}
    tried = plan(config_class, space, trials, config_class.read("seed", in_file | settings))
    if record := _read_record(path, config_class) if resume else None:
        tried = resume_plan(config_class, space, tried, list(record["trials"].values()))
    chosen = {
        f"{number:03}": choose_config(family, from_model, config, {**settings, **values})
        for number, values in enumerate(tried, 1)
    }
    if record:
        for name, (task, trial, source) in chosen.items():
            trial = resuming.config_as_started(
                trial, record["settings"], {*settings, *space}, has_source=bool(source)
            )
            chosen[name] = task, trial, source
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
            log.info("Trial %d of %d: %s", int(name), len(chosen), search.describe_trial(name))
            with suppress_notes():
                data = first if name == "001" else read(name)
            search.run(name, data, deadline)
            if time.monotonic() >= deadline:
                break
        if len(search.results) < len(chosen):
            log.info("Paused, with trials left. To go on, %s.", runner.RESUME)
        best = search.best()
        log.info(
            "The best is trial %d: %s. See %s.",
            int(best),
            search.describe_trial(best),
            path / TABLE,
        )
        with suppress_notes():
            data = first if best == "001" else read(best)
        folder = open_folder(path / "trials" / best)
        write_folder(path, folder.spec, folder.weights(), data.about)
        return runner.finish(data, path, finished=best in search.results)


def _check_searchable(space: Space, settings: Mapping[str, Any], valid: Data | None) -> None:
    """Refuse several workers, settings both searched and fixed, and trials with varying splits."""
    if count_workers() > 1:
        raise zoo.ZooError("A search runs on one machine. Unset TF_CONFIG.")
    if both := sorted(space.keys() & settings):
        raise zoo.ZooError(f"{both[0]} is both searched and set. Leave one out.")
    if valid is None and (splitting := sorted(space.keys() & {"seed", "valid_share"})):
        raise zoo.ZooError(
            f"{splitting[0]} changes what is held out, so trials cannot be compared. Give --valid."
        )


def _check_destination(path: Path, resume: bool) -> None:
    """Refuse a folder that holds other files, or a search in progress without `resume`."""
    if not (path / SEARCH).exists():
        run_directory.check_unused(path, "search")
    elif not resume and any(map(run_directory.has_progress, path.glob("trials/*"))):
        raise zoo.ZooError(f"{path} already holds a search. Add --resume, or choose another --out.")


def _read_record(path: Path, config: type[Config]) -> dict[str, Any] | None:
    """Read search.json, or return None if no trial has progress and the search may start again."""
    if not (
        (path / SEARCH).exists() and any(map(run_directory.has_progress, path.glob("trials/*")))
    ):
        return None
    record = run_directory.read_record(path / SEARCH, "trials", "digests", "results")
    trials = {
        name: run_directory.upgrade_settings(path, config, each)
        for name, each in record["trials"].items()
    }
    return record | {"trials": trials, "settings": next(iter(record["trials"].values()))}


class Search:
    """Runs a search's trials, and records their settings and results in its folder.

    `names` are the searched settings, and `configs` has all of each trial's settings by trial name.
    """

    def __init__(
        self, path: Path, names: Sequence[str], configs: Mapping[str, Any], first: TrainingData
    ) -> None:
        self.path, self.names, self.configs, self.digests = path, names, configs, first.digests
        self.results: dict[str, dict[str, Any]] = {}  # of the trials that have ended
        self.unfinished: str | None = None
        if record := _read_record(path, type(first.config)):
            self._check_unchanged(record)
            self.results = record["results"]
        else:
            shutil.rmtree(path / "logs", ignore_errors=True)  # of a search that came to nothing
        run_directory.remove_scratch_files(path)
        self._save_results()

    def _check_unchanged(self, record: Mapping[str, Any]) -> None:
        """Refuse to resume if the data or the trials differ from the recorded ones."""
        changes = run_directory.changed_digests(record["digests"], self.digests)
        for name, before in record["trials"].items():
            if name in self.configs:
                changes = changes or [
                    f"{key}={before[key]} in trial {int(name)} (now {value})"
                    for key, value in self.configs[name].items()
                    if value != before[key]
                ]
            elif (self.path / "trials" / name).exists():
                changes = changes or [f"{len(record['trials'])} trials"]
        run_directory.refuse_changes(self.path, changes)

    def describe_trial(self, name: str) -> str:
        """Format the searched settings of trial `name` as "key=value key=value"."""
        return " ".join(f"{key}={_format_setting(self.configs[name][key])}" for key in self.names)

    def run(self, name: str, data: TrainingData, deadline: float) -> None:
        """Train trial `name` and record its result, unless it pauses before it has finished."""
        trial_path, spec = self.path / "trials" / name, data.create_spec()
        log_settings = LogSettings(self.path / "logs" / name, self._hparams(name))
        self._write_hparams_config(data.task.metric(spec.config))
        (trial_path / run_directory.CHECKPOINTS).mkdir(parents=True, exist_ok=True)
        try:
            run = runner.train_run(
                data, spec, trial_path, current_cluster(), deadline, (), log_settings
            )
        except Diverged as error:
            log.warning("Trial %d has diverged. %s", int(name), error)
            self.results[name] = {}
        else:
            if not (run.finished and run.best):
                self.unfinished = name
                return
            metrics = {"best_epoch": run.best["epoch"], run.metric: run.best[run.metric]}
            # A metric that follows from the loss is per token, and so depends on the vocabulary.
            is_per_token = data.task.metric_from_loss(0, spec.config) is not None
            tokens = sorted(spec.assets.items()) if is_per_token else []
            scale = digest([data.digests["validation data"], *tokens])
            self.results[name] = {"rank": run.rank(run.best), "figures": metrics, "scale": scale}
            log.info("Trial %d: %s %s.", int(name), run.metric, format_value(run.best[run.metric]))
        self._save_results()
        shutil.rmtree(trial_path / run_directory.CHECKPOINTS)
        keras.backend.clear_session()
        gc.collect()

    def best(self) -> str:
        """Return the best finished trial's name or, if there is none, the paused trial's."""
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

    def _save_results(self) -> None:
        """Write the trials' settings and results to search.json and trials.csv."""
        content = {"trials": self.configs, "digests": self.digests, "results": self.results}
        run_directory.write_record(self.path / SEARCH, content)
        metrics = {name: result.get("figures", {}) for name, result in self.results.items()}
        keys = list({key: None for each in metrics.values() for key in each})
        with table_writer(self.path / TABLE, ",", ".") as write:
            write(["trial", *self.names, *keys])
            for name, each in metrics.items():
                values = (_format_setting(self.configs[name][key]) for key in self.names)
                write([name, *values, *(each.get(key, "diverged") for key in keys)])

    def _hparams(self, name: str) -> dict[str, Any]:
        """Return a trial's searched settings for TensorBoard, which wants one type per column."""
        return {
            key: float(value) if self._is_number(key) else _format_setting(value)
            for key, value in self.configs[name].items()
            if key in self.names
        }

    def _is_number(self, key: str) -> bool:
        """Tell whether the setting `key` is a number in every trial."""
        return all(type(config[key]) in (int, float) for config in self.configs.values())

    def _write_hparams_config(self, metric: str) -> None:
        """Tell TensorBoard's HParams dashboard which settings and metrics to show."""
        for earlier in (self.path / "logs").glob("events.*"):  # it may list fewer values
            earlier.unlink()
        shown = [self._hparams(name) for name in self.configs]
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


def _format_setting(value: Any) -> str:
    return "none" if value is None else cell_text(value)
