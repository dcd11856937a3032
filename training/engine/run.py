"""A training run's progress, and saving and restoring its checkpoints."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors.numpy

from training.engine.cluster import Cluster, current_cluster
from training.engine.objective import Objective
from training.engine.run_directory import BEST, LATEST
from zoo.errors import ZooError
from zoo.settings import Config
from zoo.storage.weights import Weights, read_arrays, write_arrays

Row = dict[str, float]


@dataclass
class Run:
    """A run's step count and each finished epoch's metrics, from which all its progress follows."""

    path: Path
    config: Config
    steps_per_epoch: int
    metric: str  # a key of each row
    higher_is_better: bool
    cluster: Cluster = field(default_factory=current_cluster)
    step: int = 0
    history: list[Row] = field(default_factory=list)

    @property
    def mid_epoch(self) -> bool:
        """Tell whether the current step is partway through an epoch."""
        return self.step % self.steps_per_epoch != 0

    def rank(self, row: Mapping[str, float]) -> tuple[float, float]:
        """Return a sort key for an epoch's metrics, where larger is better.

        The validation loss breaks ties, which a small validation set often has.
        """
        return row[self.metric] * (1 if self.higher_is_better else -1), -row["val_loss"]

    @property
    def best(self) -> Row | None:
        """Return the metrics of the epoch to keep, or None if no epoch has finished."""
        if self.config.keep_epoch == "last":
            return self.history[-1] if self.history else None
        return max(self.history, key=self.rank, default=None)

    def beats_best(self, row: Mapping[str, float]) -> bool:
        """Tell whether the epoch of `row` is to be kept, rather than any in the history."""
        is_last = self.config.keep_epoch == "last"
        return self.best is None or is_last or self.rank(row) > self.rank(self.best)

    def _epochs_since_best(self) -> list[int]:
        """Return, for each finished epoch, how many epochs had passed without improvement."""
        waits: list[int] = []
        best = None
        for row in self.history:
            improved = best is None or self.rank(row) > self.rank(best)
            best = row if improved else best
            waits.append(0 if improved else waits[-1] + 1)
        return waits

    @property
    def plateaus(self) -> int:
        """Count the plateaus so far: one per `plateau_patience` epochs without improvement."""
        waits = self._epochs_since_best()
        return sum(wait > 0 and wait % self.config.plateau_patience == 0 for wait in waits)

    @property
    def finished(self) -> bool:
        """Tell whether all epochs are done, or early stopping has ended the run."""
        waits = self._epochs_since_best()
        return len(waits) == self.config.epochs or waits[-1:] == [self.config.patience]

    def save(self, objective: Objective) -> None:
        """Write the latest checkpoint. Progress and variables share one file, so they agree."""
        arrays = self._checkpoint_arrays(objective)  # on every worker: reading the means sums them
        self.check_finite(arrays)
        if self.cluster.is_chief:
            write_arrays(self.path / LATEST, arrays)

    def restore(self, objective: Objective) -> None:
        """Restore progress and variables on every worker from the chief's checkpoint, if any."""
        saved: dict[str, np.ndarray] = {}
        expected = {name: tuple(v.shape) for name, v in objective.state().items()}
        if not self.cluster.run_on_chief(lambda: self._read_checkpoint(expected, saved)):
            return
        if self.cluster.workers > 1:
            saved = safetensors.numpy.load(self.cluster.broadcast(safetensors.numpy.save(saved)))
        progress = json.loads(saved["progress"].tobytes())
        self.step, self.history = progress["step"], progress["history"]
        for name, variable in objective.state().items():
            variable.assign(saved[name])

    def check_finite(self, arrays: Weights) -> None:
        """Raise `Diverged` on NaN or infinite weights, which the loss shows only a step later."""
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise Diverged("The weights became nan or infinite", self.step)

    def _checkpoint_arrays(self, objective: Objective) -> Weights:
        """Return the checkpoint's arrays: the variables, and the progress as JSON bytes."""
        progress = json.dumps({"step": self.step, "history": self.history}).encode()
        arrays = {name: variable.numpy() for name, variable in objective.state().items()}
        return {**arrays, "progress": np.frombuffer(progress, np.uint8)}

    def _read_checkpoint(
        self, shapes: Mapping[str, tuple[int, ...]], into: dict[str, np.ndarray]
    ) -> bool:
        """Load the latest checkpoint into `into`, checking `shapes`. Return False if absent."""
        if not (self.path / LATEST).exists():
            return False
        into.update(read_arrays(self.path / LATEST))
        try:
            history = json.loads(into["progress"].tobytes())["history"]
            fits = all(into[name].shape == shape for name, shape in shapes.items())
        except (KeyError, ValueError):
            fits = False
        if not fits:
            raise ZooError(
                f"{self.path / LATEST} is damaged, or of another run. Restore it from a copy, or "
                f"go on in a new folder with --from {self.path}."
            )
        if history:
            read_arrays(self.path / BEST)  # fail early if damaged: it is needed at the end
        return True


class Diverged(ZooError):
    """Raised when the loss or the weights become NaN or infinite."""

    def __init__(self, what: str, step: int) -> None:
        super().__init__(
            f"{what} at step {step}. What was saved before is untouched. Train anew with a lower "
            "learning_rate or clip_norm."
        )
