"""A run's folder: locking it, and recording and checking what the run was started with."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from zoo.errors import ZooError
from zoo.io.files import SCRATCH, write_atomically
from zoo.settings import Config
from zoo.storage.folder import MANIFEST
from zoo.storage.manifest import FORMAT_VERSION

CHECKPOINTS = "checkpoints"
IDENTITY = f"{CHECKPOINTS}/run.json"
LATEST = f"{CHECKPOINTS}/latest.safetensors"
BEST = f"{CHECKPOINTS}/best.safetensors"
LOCK = f"{CHECKPOINTS}/.lock"
LOG = "log.csv"


def has_progress(path: Path) -> bool:
    """Tell whether the run has saved a checkpoint or a model. If not, it may start afresh."""
    return (path / LATEST).exists() or (path / MANIFEST).exists()


def check_free(path: Path) -> None:
    """Refuse a folder that cannot be written to, or that another process has locked."""
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise ZooError(f"{nearest} is not a folder that you can write to. Choose another --out.")
    if (path / LOCK).exists():
        with _lock(path):
            pass


def check_unused(path: Path, kind: str) -> None:
    """Refuse a folder that already has files. `kind` is "run" or "search", for the message."""
    # A run killed before it recorded itself leaves only a lock and scratch files.
    leftovers = (p for p in path.rglob("*") if p != path / CHECKPOINTS)
    if not all(p.parent == path / CHECKPOINTS and p.name.startswith(".") for p in leftovers):
        raise ZooError(f"{path} exists and is not a {kind}. Choose a new or empty --out folder.")


def check_destination(path: Path, *, resume: bool) -> None:
    """Refuse a folder in which a run would overwrite something."""
    if not (path / IDENTITY).exists():
        check_unused(path, "run")
    elif has_progress(path) and not resume:
        raise ZooError(f"{path} already holds a run. Add --resume, or choose another --out.")
    elif (path / LOG).exists() and not (path / LATEST).exists():
        raise ZooError(f"{path / LATEST} is gone. Go on in a new folder, with --from {path}.")


def _lock(path: Path) -> Any:
    """Acquire the folder's lock without waiting, or raise `ZooError` if another process has it."""
    try:
        return filelock.FileLock(path / LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise ZooError(f"Another process is training in {path}. Wait for it or stop it.") from None


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Create and lock the folder, so that no other process trains in it during this block."""
    (path / CHECKPOINTS).mkdir(parents=True, exist_ok=True)
    with _lock(path):
        yield


def remove_scratch_files(path: Path) -> None:
    """Remove the half-written files of a process that was killed."""
    for scratch in (*path.glob(SCRATCH), *(path / CHECKPOINTS).glob(SCRATCH)):
        if scratch.is_file():
            scratch.unlink()


def run_record(asked: Config, settled: Config, digests: Mapping[str, str]) -> dict[str, Any]:
    """Return the record of a run's settings and data digests, against which a resume is checked.

    `asked` is the config as the user gave it. `settled` also has the values that the data decided,
    such as the size of pretrained vectors.
    """
    settings = settled.model_dump(mode="json")
    others = {k: v for k, v in asked.model_dump(mode="json").items() if v != settings[k]}
    return {"settings": settings, "asked": others, "digests": dict(digests)}


def write_record(path: Path, content: Mapping[str, Any]) -> None:
    """Write `content` atomically as JSON, with the format version."""
    whole = {"format_version": FORMAT_VERSION, **content}
    write_atomically(path, json.dumps(whole, indent=2).encode())


def read_record(path: Path, *keys: str) -> dict[str, Any]:
    """Read what `write_record` wrote, refusing it unless each of `keys` holds a dict."""
    try:
        recorded = json.loads(path.read_bytes())
        if recorded["format_version"] <= FORMAT_VERSION:
            return recorded | {key: dict(recorded[key]) for key in keys}
    except (ValueError, KeyError, TypeError):
        raise ZooError(f"{path} is damaged. Restore it from a copy.") from None
    raise ZooError(f"A newer Text Zoo wrote {path}. Upgrade to resume the run.")


def upgrade_settings(
    path: Path, config: type[Config], settings: Mapping[str, Any]
) -> dict[str, Any]:
    """Return recorded settings as this release would record them."""
    if not settings.keys() <= config.model_fields.keys():
        raise ZooError(f"The run in {path} trains another family, or needs a newer Text Zoo.")
    return config.from_saved(settings).model_dump(mode="json")


def check_resumable(
    path: Path, config: Config, digests: Mapping[str, str], *, settled: bool
) -> None:
    """Refuse to resume a run with other settings or data than it was started with.

    `settled` says whether `config` already has the values that the data decides. If not, the values
    that were originally asked for match too.
    """
    if not has_progress(path):
        return
    recorded = read_record(path / IDENTITY, "settings", "digests")
    settings = upgrade_settings(path, type(config), recorded["settings"])
    now = config.model_dump(mode="json")
    asked = {} if settled else recorded.get("asked", now)
    refuse_changes(
        path,
        [
            f"{name}={settings[name]} (now {value})"
            for name, value in now.items()
            if value not in (settings[name], asked.get(name, settings[name]))
        ]
        or changed_digests(recorded["digests"], digests),
    )


def changed_digests(recorded: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """Describe each digest that differs. Those that an earlier release did not record pass."""
    return [f"other {name}" for name, value in now.items() if value != recorded.get(name, value)]


def refuse_changes(path: Path, changes: list[str]) -> None:
    """Raise a `ZooError` that lists `changes`, if there are any."""
    if changes:
        raise ZooError(
            f"The run in {path} was started with {', '.join(changes)}. Resume it with what it "
            f"had, or choose another --out."
        )
