"""The callbacks that steer a run: its learning rate, validation, checkpoints and end."""

import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import keras

from training.engine.run import Diverged, Row, Run
from training.engine.run_directory import BEST
from training.engine.schedules import learning_rate
from training.tasks.base import TrainingTask
from zoo.model import Predictor
from zoo.storage.folder import MANIFEST
from zoo.storage.weights import Weights, get_weights, write_arrays

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 120


class RunCallback(keras.callbacks.Callback):
    """The base class of callbacks that use the state of a `Run`."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run


class LearningRateSchedule(RunCallback):
    """Sets each step's learning rate, and stops a run that has diverged."""

    rate: float | None = None

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        """Set the optimiser's learning rate if the schedule's rate has changed."""
        run = self.run
        rate = learning_rate(
            run.config, step=run.step, steps_per_epoch=run.steps_per_epoch, plateaus=run.plateaus
        )
        if rate != self.rate:  # so a constant schedule leaves the rate to a user's callback
            self.model.optimizer.learning_rate = self.rate = rate

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        """Raise `Diverged` if the training loss is not finite."""
        if not math.isfinite(logs["loss"]):
            raise Diverged(f"The loss became {logs['loss']}", self.run.step)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        """Raise `Diverged` if the validation loss is not finite, and log the learning rate."""
        if not math.isfinite(logs["val_loss"]):
            raise Diverged(f"The validation loss became {logs['val_loss']}", self.run.step)
        logs["learning_rate"] = float(self.model.optimizer.learning_rate.numpy())


class Validation(RunCallback):
    """Adds the task's own validation metrics to each epoch's logs."""

    def __init__(
        self, run: Run, task: TrainingTask, model: Predictor, examples: Sequence[Any]
    ) -> None:
        super().__init__(run)
        self.task, self.predictor, self.examples = task, model, examples

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        """Add the run's metric to `logs`, from the loss or else by validating on the chief."""
        if self.run.metric in logs:  # the objective has already computed it
            return
        if (value := self.task.metric_from_loss(logs["val_loss"], self.run.config)) is not None:
            logs[self.run.metric] = value
            return
        values = self.run.cluster.run_on_chief(
            lambda: self.task.validate(self.model.network, self.predictor, self.examples)
        )
        logs.update(validation_logs(values))


def validation_logs(values: Mapping[str, Any]) -> dict[str, float]:
    """Prefix a report's float metrics with "val_", as Keras does, and leave out its counts."""
    return {f"val_{name}": value for name, value in values.items() if isinstance(value, float)}


class Checkpoints(RunCallback):
    """After each epoch, saves the state to resume from, and the model if it is the best so far.

    `save_model` writes the model folder from the weights that it is given.
    """

    def __init__(self, run: Run, save_model: Callable[[Weights], None]) -> None:
        super().__init__(run)
        self.save_model = save_model
        self.saved_at = time.monotonic()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        """Save the model if it is the best, and the state to resume from if the epoch is whole."""
        run = self.run
        row: Row = {"epoch": epoch + 1, **{name: float(value) for name, value in logs.items()}}
        if run.beats_best(row):
            weights = get_weights(self.model.network)
            run.check_finite(weights)
            if run.cluster.is_chief:
                self.save_model(weights)
            if run.cluster.is_chief and not run.mid_epoch:
                write_arrays(run.path / BEST, weights)
        # A pause may improve the model folder, but leaves no trace on the rest of the run.
        if not run.mid_epoch:
            run.history.append(row)
            self.save()

    def save(self) -> None:
        """Save the state to resume from, and note the time."""
        self.run.save(self.model)
        self.saved_at = time.monotonic()


class GracefulStop(RunCallback):
    """Saves periodic checkpoints, and stops on Ctrl-C, at the deadline or at a callback's request.

    It must be the last callback. It makes all workers stop at the same step.
    """

    def __init__(self, checkpoints: Checkpoints, deadline: float) -> None:
        super().__init__(checkpoints.run)
        self.checkpoints, self.deadline = checkpoints, deadline
        self.signalled = False  # in this process
        self.interrupted = False  # as the workers have agreed

    @contextmanager
    def handling_signals(self) -> Iterator[None]:
        """Inside this block, delay the first Ctrl-C or SIGTERM until the current step has ended."""
        in_main_thread = threading.current_thread() is threading.main_thread()
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        previous_handlers = {
            n: h for n, h in handlers.items() if in_main_thread and h not in (None, signal.SIG_IGN)
        }

        def restore() -> None:
            for number, handler in previous_handlers.items():
                signal.signal(number, handler)

        def interrupt(*_: Any) -> None:
            restore()
            self.signalled = True
            log.warning("Saving. Another Ctrl-C stops at once, and leaves the last checkpoint.")

        for number in previous_handlers:
            signal.signal(number, interrupt)
        try:
            yield
        finally:
            restore()
        if self.signalled:
            raise KeyboardInterrupt

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        """Save a mid-epoch checkpoint if one is due or the run stops, and raise on interruption."""
        if self._sync_stop_flags() and self.run.mid_epoch:
            self.checkpoints.save()
            if self.interrupted:  # stop now, because validation would take time
                if self.run.cluster.is_chief and not (self.run.path / MANIFEST).exists():
                    self.checkpoints.save_model(get_weights(self.model.network))
                self._raise_interrupt()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        """Agree with the other workers whether to stop, and raise if one was interrupted."""
        self._sync_stop_flags()
        if self.interrupted:
            self._raise_interrupt()

    def _sync_stop_flags(self) -> bool:
        """Agree with the other workers whether to stop, and return whether to save a checkpoint."""
        now = time.monotonic()
        self.model.stop_training, self.interrupted, due = self.run.cluster.any(
            self.model.stop_training or self.signalled or now >= self.deadline,
            self.signalled,
            now - self.checkpoints.saved_at >= CHECKPOINT_SECONDS,
        )
        return self.model.stop_training or due

    def _raise_interrupt(self) -> None:
        log.warning("Saved at step %d. Resuming goes on from there.", self.run.step)
        raise KeyboardInterrupt
