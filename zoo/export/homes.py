"""Where a model's exports are kept, and how one is written whole or not at all."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from zoo.io.files import reporting_full_disk
from zoo.storage.folder import PACKAGE, SHIPPED, ModelFolder, cache_home

SCRATCH, LOCK = ".export", ".export.lock"


def is_shipped(folder: ModelFolder) -> bool:
    """Say whether the folder is one of the models that come with Text Zoo."""
    return folder.path.parent == SHIPPED


def export_home(folder: ModelFolder, *, in_cache: bool = False) -> Path:
    """Return the model's own folder or, if that is installed or read-only, one in the cache."""
    if not (in_cache or folder.path.is_relative_to(PACKAGE)) and os.access(folder.path, os.W_OK):
        return folder.path
    place = hashlib.sha256(os.fsencode(folder.path)).hexdigest()[:12]
    return cache_home() / f"{folder.name}-{place}"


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
