"""Where this user keeps the bases that are folders, which a model folder does not record."""

import hashlib
import logging
import os
from pathlib import Path

import platformdirs

from zoo.io.files import write_atomically
from zoo.storage.manifest import Base

log = logging.getLogger(__name__)

PATH_VARIABLE = "ZOO_BASE_PATH"


def _records_directory(base: Base) -> Path:
    # This is not in the cache, because a user may clear that at any time.
    return platformdirs.user_data_path("text-zoo") / "bases" / Path(base.sha256).name


def remember(base: Base, folder: Path) -> None:
    """Record that `folder` holds `base`. Each copy of a base has a record of its own."""
    path = os.fsencode(folder.resolve())
    record = _records_directory(base) / f"{hashlib.sha256(path).hexdigest()[:12]}.txt"
    try:
        if not record.exists():
            record.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(record, path)
    except OSError as error:
        log.warning(
            "Cannot record where the base is (%s). Set %s=%s to load a model that is built on it.",
            error,
            PATH_VARIABLE,
            folder,
        )


def candidates(base: Base) -> list[Path]:
    """List the folders that may hold `base`, beginning with those that the user names."""
    named = filter(None, os.environ.get(PATH_VARIABLE, "").split(os.pathsep))
    recorded = (
        os.fsdecode(record.read_bytes()) for record in _records_directory(base).glob("*.txt")
    )
    return [Path(path).expanduser() for path in (*named, base.name, *recorded)]
