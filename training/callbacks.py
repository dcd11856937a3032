"""The callbacks that steer a run: its learning rate, validation, checkpoints and end."""

import math
import time
from collections.abc import Callable
from typing import Any

import keras

from training.run import BEST, Row, Run
from training.schedules import learning_rate
from zoo.errors import ZooError
from zoo.weights import Weights, get_weights, write_arrays

CHECKPOINT_SECONDS = 120


class RunCallback(keras.callbacks.Callback):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run


class Schedule(RunCallback):
    """Sets each step's learning rate, and counts the steps."""

    rate: float | None = None

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        run = self.run
        rate = learning_rate(
            run.config, step=run.step, steps_per_epoch=run.steps_per_epoch, stalls=run.stalls
        )
        if rate != self.rate:  # so a constant schedule leaves the rate to a user's callback
            self.model.optimizer.learning_rate = self.rate = rate

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.run.step += 1
        if not math.isfinite(logs["loss"]):
            raise ZooError(
                f"The loss became {float(logs['loss'])} at step {self.run.step}. The last "
                "checkpoint is untouched. Train anew with a lower learning_rate or clip_norm."
            )

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        logs["learning_rate"] = float(self.model.optimizer.learning_rate.numpy())


class TaskMetrics(keras.callbacks.Callback):
    """Adds the task's own validation figures to each epoch's logs."""

    def __init__(self, measure: Callable[[Row], dict[str, Any]]) -> None:
        super().__init__()
        self.measure = measure

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        values = self.measure(logs)
        logs.update({f"val_{name}": v for name, v in values.items() if isinstance(v, float)})


class Checkpoints(RunCallback):
    """Keeps the resume state and the best model, and stops when done or out of time."""

    def __init__(self, run: Run, publish: Callable[[Weights], None], deadline: float) -> None:
        super().__init__(run)
        self.publish = publish
        self.deadline = deadline
        self.saved_at = time.monotonic()

    def on_train_begin(self, logs: Any = None) -> None:
        self.means = [variable.numpy() for variable in self.model.metrics_variables]

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if self.run.mid_epoch:  # Keras has just reset the running means that were restored
            for variable, value in zip(self.model.metrics_variables, self.means, strict=True):
                variable.assign(value)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        now = time.monotonic()
        if now >= self.deadline:
            self.model.stop_training = True
        due = self.model.stop_training or now - self.saved_at >= CHECKPOINT_SECONDS
        if due and self.run.mid_epoch:
            self._save()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        row: Row = {"epoch": epoch + 1, **{name: float(value) for name, value in logs.items()}}
        if self.run.beats_best(row):
            weights = get_weights(self.model.network)
            self.publish(weights)
            if not self.run.mid_epoch:
                write_arrays(self.run.path / BEST, weights)
        # A pause may improve the model folder, but leaves no trace on the rest of the run.
        if not self.run.mid_epoch:
            self.run.history.append(row)
            self._save()
        if self.run.finished or time.monotonic() >= self.deadline:
            self.model.stop_training = True

    def _save(self) -> None:
        self.run.save(self.model)
        self.saved_at = time.monotonic()
