"""A run's folder: what it was started with, how far it has come, and its checkpoints."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from training.objective import Objective
from zoo.errors import ZooError
from zoo.files import write_atomically
from zoo.folder import MANIFEST
from zoo.manifest import FORMAT_VERSION
from zoo.settings import Config
from zoo.weights import read_arrays, write_arrays

CHECKPOINTS = "checkpoints"
IDENTITY = f"{CHECKPOINTS}/run.json"
LATEST = f"{CHECKPOINTS}/latest.safetensors"
BEST = f"{CHECKPOINTS}/best.safetensors"
LOG = "log.csv"

Row = dict[str, float]


@dataclass
class Run:
    """The step and the finished epochs' figures. All else about progress follows from them."""

    path: Path
    config: Config
    steps_per_epoch: int
    metric: str  # a key of each row
    higher_is_better: bool
    step: int = 0
    history: list[Row] = field(default_factory=list)

    @property
    def mid_epoch(self) -> bool:
        return self.step % self.steps_per_epoch != 0

    def rank(self, row: Mapping[str, float]) -> tuple[float, float]:
        """Larger is better. The loss breaks ties, which a small validation set often has."""
        return row[self.metric] * (1 if self.higher_is_better else -1), -row["val_loss"]

    @property
    def best(self) -> Row | None:
        return max(self.history, key=self.rank, default=None)

    def beats_best(self, row: Mapping[str, float]) -> bool:
        return self.best is None or self.rank(row) > self.rank(self.best)

    def _epochs_since_best(self) -> list[int]:
        waits: list[int] = []
        best = None
        for row in self.history:
            improved = best is None or self.rank(row) > self.rank(best)
            best = row if improved else best
            waits.append(0 if improved else waits[-1] + 1)
        return waits

    @property
    def stalls(self) -> int:
        waits = self._epochs_since_best()
        return sum(wait > 0 and wait % self.config.plateau_patience == 0 for wait in waits)

    @property
    def finished(self) -> bool:
        waits = self._epochs_since_best()
        return len(waits) == self.config.epochs or waits[-1:] == [self.config.patience]

    def save(self, objective: Objective) -> None:
        """Progress and variables go in one file, so that they cannot disagree."""
        progress = json.dumps({"step": self.step, "history": self.history}).encode()
        arrays = {name: variable.numpy() for name, variable in objective.state().items()}
        write_arrays(self.path / LATEST, {**arrays, "progress": np.frombuffer(progress, np.uint8)})

    def restore(self, objective: Objective) -> None:
        if not (self.path / LATEST).exists():
            return
        arrays = read_arrays(self.path / LATEST)
        progress = json.loads(arrays["progress"].tobytes())
        self.step, self.history = progress["step"], progress["history"]
        for name, variable in objective.state().items():
            variable.assign(arrays[name])


def _has_progress(path: Path) -> bool:
    """A run that failed before it saved anything may start again, with any settings."""
    return (path / LATEST).exists() or (path / MANIFEST).exists()


def check_destination(path: Path, *, resume: bool) -> None:
    """Refuse a folder in which a run would overwrite something."""
    if (path / IDENTITY).exists():
        if _has_progress(path) and not resume:
            raise ZooError(f"{path} already holds a run. Add --resume, or choose another --out.")
        if (path / LOG).exists() and not (path / LATEST).exists():
            raise ZooError(f"{path / LATEST} is gone. Go on in a new folder, with --from {path}.")
    elif path.exists():
        # A run killed before it recorded itself leaves only a lock and scratch files.
        leftovers = (p for p in path.rglob("*") if p != path / CHECKPOINTS)
        ours = (p.parent == path / CHECKPOINTS and p.name.startswith(".") for p in leftovers)
        if path.is_file() or not all(ours):
            raise ZooError(f"{path} exists and is not a run. Choose a new or empty --out folder.")


@contextmanager
def claim(path: Path, config: Config, digests: dict[str, str], *, resume: bool) -> Iterator[None]:
    """Hold the folder for this process, and record or check what the run is made from."""
    (path / CHECKPOINTS).mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(path / CHECKPOINTS / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise ZooError(f"Another process is training in {path}. Wait for it or stop it.") from None
    with lock:
        check_destination(path, resume=resume)
        settings = config.model_dump(mode="json")
        identity = {"format_version": FORMAT_VERSION, "settings": settings, "digests": digests}
        if _has_progress(path):
            _check_same(path, type(config), identity)
        else:
            write_atomically(path / IDENTITY, json.dumps(identity, indent=2).encode())
        yield


def _check_same(path: Path, config: type[Config], now: dict[str, Any]) -> None:
    try:
        then = json.loads((path / IDENTITY).read_bytes())
        newer = then["format_version"] > FORMAT_VERSION
        # A setting that did not exist when the run began had its default's effect.
        settings = {**config().model_dump(mode="json"), **then["settings"]}
        digests = dict(then["digests"])
    except (ValueError, KeyError, TypeError):
        raise ZooError(f"{path / IDENTITY} is damaged. Restore it from a copy.") from None
    if newer:
        raise ZooError(f"A newer Text Zoo started the run in {path}. Upgrade to resume it.")
    changes = [
        f"{name}={settings[name]} (now {value})"
        for name, value in now["settings"].items()
        if value != settings[name]
    ] or [f"other {name}" for name, value in now["digests"].items() if value != digests.get(name)]
    if changes:
        raise ZooError(
            f"The run in {path} was started with {', '.join(changes)}. Resume it with what it "
            f"had, or choose another --out."
        )
