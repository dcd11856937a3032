"""The form in which model folders keep vocabularies: gzipped JSON, the same bytes every time."""

import gzip
import json
import zlib
from typing import Any

from zoo.errors import ZooError
from zoo.family import Assets


def pack(value: Any) -> bytes:
    """Serialise `value` as gzipped JSON, with the same bytes every time."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return gzip.compress(text.encode(), compresslevel=6, mtime=0)


def unpack(assets: Assets, name: str) -> Any:
    """Parse the gzipped JSON asset `name`. Raise a ZooError if it is missing or damaged."""
    try:
        return json.loads(gzip.decompress(assets[name]))
    except (KeyError, OSError, EOFError, ValueError, zlib.error):
        raise ZooError(f"The model's {name} is damaged. Restore it from a copy.") from None
