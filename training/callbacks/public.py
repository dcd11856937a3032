"""Callbacks for a `fit` of your own on a model's network."""

from pathlib import Path
from typing import Any

import keras
import pandas as pd

import zoo
from training.callbacks.control import validation_logs
from training.callbacks.monitors import summaries_in, write_samples
from training.callbacks.plots import draw_curves
from training.custom import load_examples
from training.data.sources import Data
from training.data.training_data import PathLike
from training.tasks.base import get_training_task
from zoo.io.files import write_atomically
from zoo.model import Predictor


class _ExamplesCallback(keras.callbacks.Callback):
    """The base of callbacks that run a model's tasks on examples, with its present weights."""

    def __init__(self, model: zoo.Model, data: Data, *, encoding: str = "utf-8") -> None:
        super().__init__()
        self.task, self.network = get_training_task(model.spec.family), model.network
        self.examples = load_examples(model, data, encoding, validation=True)
        self.predictor = Predictor.on_network(model.spec, model.network)


class TaskMetrics(_ExamplesCallback):
    """Adds the metrics of `zoo evaluate` on `data` to each epoch's logs, such as `val_f1`.

    List it before the callbacks that read them. For TurnGPT and the classifier, it also fits the
    calibration and the thresholds to `data`.

    Args:
        model: The `zoo.Model` whose network is being trained.
        data: Validation data, in any form that `training.fit` takes.
        encoding: The encoding of the data files.

    Example:
        stop = keras.callbacks.EarlyStopping("val_f1", mode="max")
        model.network.fit(batches, epochs=9, callbacks=[TaskMetrics(model, "valid.txt"), stop])
    """

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        """Validate on `data`, and add the metrics to `logs` with the prefix "val_"."""
        logs.update(
            validation_logs(self.task.validate(self.network, self.predictor, self.examples))
        )


class SamplePredictions(_ExamplesCallback):
    """Writes a few predictions on `data` after each epoch, for TensorBoard's text tab.

    Args:
        model: The `zoo.Model` whose network is being trained.
        data: The examples to pick from, in any form that `training.fit` takes.
        log_dir: TensorBoard's log folder. The predictions go into its validation/ folder.
        encoding: The encoding of the data files.

    Example:
        model.network.fit(batches, callbacks=[SamplePredictions(model, "valid.txt", "logs")])
    """

    def __init__(
        self, model: zoo.Model, data: Data, log_dir: PathLike, *, encoding: str = "utf-8"
    ) -> None:
        super().__init__(model, data, encoding=encoding)
        self.log_dir = Path(log_dir).expanduser()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        """Write the predictions as a text summary, with the epoch as its step."""
        with summaries_in(self.log_dir / "validation"):
            write_samples(self.task.samples(self.predictor, self.examples), epoch)


class Curves(keras.callbacks.Callback):
    """Plots every logged metric against the epoch, after each epoch.

    Args:
        path: The PNG file to write.

    Example:
        model.network.fit(batches, epochs=5, callbacks=[Curves("curves.png")])
    """

    def __init__(self, path: PathLike) -> None:
        super().__init__()
        self.path = Path(path).expanduser()
        self.rows: dict[int, dict[str, float]] = {}

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        """Record this epoch's logs, and redraw the PNG file."""
        self.rows[epoch] = {"epoch": epoch + 1, **{k: float(v) for k, v in logs.items()}}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path, draw_curves(pd.DataFrame(self.rows.values())))
