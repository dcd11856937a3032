"""The callbacks that show a run: TensorBoard, the CSV log, the curves and the progress bar."""

import logging
import shlex
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import tensorflow as tf
from rich import progress
from tensorboard.plugins.hparams import api as hparams

from training.callbacks.control import RunCallback
from training.callbacks.plots import draw_curves
from training.engine.run import Run
from training.engine.run_directory import LOG
from zoo.cli.terminal import NOTES
from zoo.io.files import write_atomically
from zoo.storage.card import escape, table

log = logging.getLogger(__name__)

LOG_EVERY_STEPS = 20


class LogSettings(NamedTuple):
    """The folder for a run's TensorBoard logs, and the settings to show in the HParams view.

    If `shown` is None, every scalar setting is shown.
    """

    path: Path
    shown: Mapping[str, Any] | None = None


@contextmanager
def summaries_in(path: Path) -> Iterator[None]:
    """Send the `tf.summary` calls inside this block to an event file in the folder `path`."""
    with closing(tf.summary.create_file_writer(str(path))) as writer, writer.as_default():
        yield


def write_samples(samples: Sequence[Mapping[str, str]], step: int) -> None:
    """Write sample predictions as a Markdown table to the current summary writer."""
    rows = ([escape(text) for text in sample.values()] for sample in samples)
    tf.summary.text("samples", table(list(samples[0]), rows), step)


class TensorBoard(RunCallback):
    """Logs metrics, settings and sample predictions for TensorBoard.

    It writes train/ and validation/, both by step, so that their curves share a chart.
    """

    def __init__(
        self, run: Run, log_settings: LogSettings, samples: Callable[[], list[dict[str, str]]]
    ) -> None:
        super().__init__(run)
        self.log_settings, self.samples = log_settings, samples

    def on_train_begin(self, logs: Any = None) -> None:
        """Open the summary writers and, for a new run, write its settings."""
        self.train, self.validation = (
            tf.summary.create_file_writer(str(self.log_settings.path / name))
            for name in ("train", "validation")
        )
        if self.log_settings.shown is None:
            log.info(
                "Watch it with: tensorboard --logdir %s", shlex.quote(str(self.log_settings.path))
            )
        if self.run.step == 0:
            settings = self.run.config.model_dump(mode="json")
            rows = ([name, escape(str(value))] for name, value in settings.items())
            with self.train.as_default(0):
                tf.summary.text("settings", table(["setting", "value"], rows))
            # HParams finds a run's metrics in the folders below the one with its settings.
            scalars = {k: v for k, v in settings.items() if isinstance(v, str | int | float)}
            with summaries_in(self.log_settings.path):
                hparams.hparams(self.log_settings.shown or scalars, trial_id=self.run.path.name)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        """Write the learning rate and the running loss every `LOG_EVERY_STEPS` steps."""
        if self.run.step % LOG_EVERY_STEPS == 0:
            with self.train.as_default(self.run.step):
                tf.summary.scalar("learning_rate", self.model.optimizer.learning_rate.numpy())
                tf.summary.scalar("running_loss", logs["loss"])

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        """Write a complete epoch's logs, the best metric so far and sample predictions."""
        if self.run.mid_epoch:
            return
        for name, value in logs.items():
            writer = self.validation if name.startswith("val_") else self.train
            with writer.as_default(self.run.step):
                tf.summary.scalar(name.removeprefix("val_"), value)
        best = max([*self.run.history, logs], key=self.run.rank)[self.run.metric]
        with self.validation.as_default(self.run.step):
            tf.summary.scalar(self.run.metric.replace("val_", "best_", 1), best)
            write_samples(self.samples(), self.run.step)
        self.train.flush()
        self.validation.flush()

    def on_train_end(self, logs: Any = None) -> None:
        """Close the summary writers."""
        self.train.close()
        self.validation.close()


class CSVLog(RunCallback):
    """Rewrites log.csv and curves.png after each complete epoch."""

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        """Rewrite both files, unless the run has paused in the middle of the epoch."""
        if not self.run.mid_epoch:
            write_history(self.run)


def write_history(run: Run) -> None:
    """Rewrite log.csv and curves.png whole, so that a resumed run repeats no row."""
    history = pd.DataFrame(run.history)
    write_atomically(run.path / LOG, history.to_csv(index=False).encode())
    shown = ["epoch", "loss", "val_loss", run.metric, "learning_rate"]
    write_atomically(run.path / "curves.png", draw_curves(history[shown]))


class ProgressBar(RunCallback):
    """Logs a line for each epoch, and shows a progress bar on a terminal.

    Run the epochs inside `with callback.bar`.
    """

    def __init__(self, run: Run, deadline: float) -> None:
        super().__init__(run)
        self.deadline = deadline
        self.total = run.config.epochs * run.steps_per_epoch
        self.first_timing: tuple[int, float] | None = None
        self.bar = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            console=NOTES,
            transient=True,
            redirect_stdout=False,
            disable=not NOTES.is_terminal,
        )
        self.task = self.bar.add_task("Starting", total=self.total, completed=run.step)

    def _time_left(self) -> timedelta:
        now = time.monotonic()
        # Timing starts after the first step, which is slow.
        step, start_time = self.first_timing = self.first_timing or (self.run.step, now)
        seconds_per_step = (now - start_time) / max(self.run.step - step, 1)
        seconds = min(seconds_per_step * (self.total - self.run.step), self.deadline - now)
        return timedelta(seconds=round(max(seconds, 0)))

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        """Update the bar with the epoch, the loss and the time left."""
        text = (
            f"Epoch {len(self.run.history) + 1}/{self.run.config.epochs}  "
            f"loss {float(logs['loss']):.4f}  {self._time_left()} left"
        )
        self.bar.update(self.task, completed=self.run.step, description=text)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        """Log a complete epoch's losses and metric, and the time left."""
        if not self.run.mid_epoch:
            summary = "  ".join(f"{k} {logs[k]:.4f}" for k in ("loss", "val_loss", self.run.metric))
            left = "" if self.run.finished else f"  {self._time_left()} left"
            log.info("Epoch %d/%d  %s%s", epoch + 1, self.run.config.epochs, summary, left)
