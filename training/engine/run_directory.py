"""A run's folder: whose it is, and what the run was started with."""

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
    """A run that failed before it saved anything may start again, with any settings."""
    return (path / LATEST).exists() or (path / MANIFEST).exists()


def check_free(path: Path) -> None:
    """Refuse a folder that cannot be written to, or that another process holds."""
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise ZooError(f"{nearest} is not a folder that you can write to. Choose another --out.")
    if (path / LOCK).exists():
        with _lock(path):
            pass


def check_unused(path: Path, kind: str) -> None:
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
    try:
        return filelock.FileLock(path / LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise ZooError(f"Another process is training in {path}. Wait for it or stop it.") from None


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other processes from training in the folder."""
    (path / CHECKPOINTS).mkdir(parents=True, exist_ok=True)
    with _lock(path):
        yield


def remove_scratch_files(path: Path) -> None:
    """Remove the half-written files of a process that was killed."""
    for scratch in (*path.glob(SCRATCH), *(path / CHECKPOINTS).glob(SCRATCH)):
        if scratch.is_file():
            scratch.unlink()


def identity(asked: Config, settled: Config, digests: Mapping[str, str]) -> dict[str, Any]:
    """`settled` has what was left to the data, such as the size of given vectors."""
    settings = settled.model_dump(mode="json")
    others = {k: v for k, v in asked.model_dump(mode="json").items() if v != settings[k]}
    return {"settings": settings, "asked": others, "digests": dict(digests)}


def write_record(path: Path, content: Mapping[str, Any]) -> None:
    whole = {"format_version": FORMAT_VERSION, **content}
    write_atomically(path, json.dumps(whole, indent=2).encode())


def read_record(path: Path, *keys: str) -> dict[str, Any]:
    """What `write_record` wrote, which has a table under each of the keys."""
    try:
        then = json.loads(path.read_bytes())
        if then["format_version"] <= FORMAT_VERSION:
            return then | {key: dict(then[key]) for key in keys}
    except (ValueError, KeyError, TypeError):
        raise ZooError(f"{path} is damaged. Restore it from a copy.") from None
    raise ZooError(f"A newer Text Zoo wrote {path}. Upgrade to resume the run.")


def upgrade(path: Path, config: type[Config], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return recorded settings as this release would record them.

    A setting that did not exist when the run began had its default's effect.
    """
    if not settings.keys() <= config.model_fields.keys():
        raise ZooError(f"The run in {path} trains another family, or needs a newer Text Zoo.")
    return config.parse({**config().model_dump(mode="json"), **settings}).model_dump(mode="json")


def check_same(path: Path, config: Config, digests: Mapping[str, str], *, settled: bool) -> None:
    """Refuse to resume with anything else. Before a config is `settled`, by what is known."""
    if not has_progress(path):
        return
    then = read_record(path / IDENTITY, "settings", "digests")
    settings = upgrade(path, type(config), then["settings"])
    now = config.model_dump(mode="json")
    asked = {} if settled else then.get("asked", now)
    refuse_changes(
        path,
        [
            f"{name}={settings[name]} (now {value})"
            for name, value in now.items()
            if value not in (settings[name], asked.get(name, settings[name]))
        ]
        or changed_digests(then["digests"], digests),
    )


def changed_digests(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """A run of an earlier release has fewer."""
    return [f"other {name}" for name, value in now.items() if value != then.get(name, value)]


def refuse_changes(path: Path, changes: list[str]) -> None:
    if changes:
        raise ZooError(
            f"The run in {path} was started with {', '.join(changes)}. Resume it with what it "
            f"had, or choose another --out."
        )
