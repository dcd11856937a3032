"""The one exception that stands for a user's mistake."""

import difflib
from collections.abc import Iterable


class ZooError(ValueError):
    """A mistake in data, settings or a request. The message says what to change."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> ZooError:
    """Return an error for an unknown `name` that suggests the closest known one, or lists all."""
    name, names = name[:200], list(known)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return ZooError(f"Unknown {kind} {name!r}. Did you mean {nearest[0]!r}?")
    return ZooError(f"Unknown {kind} {name!r}. Choose from: {', '.join(names) or '(none)'}.")
