"""A cache on disk for look-up tables that take longer to build than to read."""

import zlib
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from zoo.errors import ZooError
from zoo.storage.folder import cache_home
from zoo.storage.weights import read_arrays, write_arrays

MAX_FILES = 16

Tables = dict[str, np.ndarray]


def cached_tables(key: str, build: Callable[[], Tables]) -> Tables:
    """Return `build()`, from the user's cache if it is there. `key` digests all that decides it.

    The cache keeps the files that were written last. Without a writable cache, this always builds.
    """
    path = cache_home() / "tables" / f"{key}.safetensors"
    with suppress(ZooError):
        tables = dict(read_arrays(path))
        if np.array_equal(tables.pop("checksums", []), _checksums(tables)):
            return tables
    tables = build()
    with suppress(OSError, ZooError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # they reveal a vocabulary
        write_arrays(path, {**tables, "checksums": _checksums(tables)})
        for old in sorted(path.parent.iterdir(), key=lambda p: p.stat().st_mtime)[:-MAX_FILES]:
            old.unlink()
    return tables


def _checksums(tables: Tables) -> np.ndarray:
    return np.array(
        [zlib.crc32(np.ascontiguousarray(tables[name]).data) for name in sorted(tables)]
    )
