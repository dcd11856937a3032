"""Where a model's exports are kept, and how one is written whole or not at all."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from zoo.errors import ZooError
from zoo.io.files import reporting_full_disk, scratch_beside
from zoo.storage.folder import PACKAGE, SHIPPED, ModelFolder, cache_home

SCRATCH, LOCK = ".export", ".export.lock"
# TensorFlow Serving ignores what it does not know in assets.extra/.
FINGERPRINT = "assets.extra/zoo_fingerprint.txt"
FINGERPRINT_PREFIX = "2:"  # those of release 0.3.0 have none


def is_shipped(folder: ModelFolder) -> bool:
    """Say whether the folder is one of the models that come with Text Zoo."""
    return folder.path.parent == SHIPPED


def export_home(folder: ModelFolder, *, in_cache: bool = False) -> Path:
    """Return the model's own folder or, if that is installed or read-only, one in the cache."""
    if not (in_cache or folder.path.is_relative_to(PACKAGE)) and os.access(folder.path, os.W_OK):
        return folder.path
    place = hashlib.sha256(os.fsencode(folder.path)).hexdigest()[:12]
    return cache_home() / f"{folder.name}-{place}"


def prune_cache() -> None:
    """Delete the cached SavedModels that this release cannot use, whichever model they are of.

    An export is otherwise pruned when it is rebuilt, which never happens to one that goes unused.
    """
    for homes in ("*", "checkpoints/*/*"):
        for path in list(cache_home().glob(f"{homes}/[0-9]*/{FINGERPRINT}")):
            with suppress(OSError):  # another process may be pruning too
                if not path.read_text(encoding="latin-1").startswith(FINGERPRINT_PREFIX):
                    shutil.rmtree(path.parents[1])


@contextmanager
def locked_scratch(directory: Path) -> Iterator[Path]:
    """Lock `directory`, and yield a path in it that does not exist and is removed afterwards."""
    import filelock

    directory.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(directory / LOCK), reporting_full_disk(directory):
        shutil.rmtree(directory / SCRATCH, ignore_errors=True)  # what a killed process left
        try:
            yield directory / SCRATCH
        finally:
            shutil.rmtree(directory / SCRATCH, ignore_errors=True)


@contextmanager
def new_folder(directory: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `directory`, which must be new or empty, on success."""
    target = directory.resolve()
    if target.exists() and any(target.iterdir()):
        raise ZooError(f"{directory} is not empty. Give --to a new or empty folder.")
    scratch = scratch_beside(target)
    try:
        with reporting_full_disk(directory):
            scratch.mkdir(parents=True)
            yield scratch
            scratch.rename(target)  # which fails if the folder has gained files meanwhile
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
