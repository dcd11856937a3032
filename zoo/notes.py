"""Logging notes about input files, and merging the same note about several files into one."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger(__name__)

_gathered: ContextVar[dict[str, list[str]] | None] = ContextVar("gathered", default=None)
_captured: ContextVar[list[str] | None] = ContextVar("captured", default=None)


def abbreviate(names: Sequence[object], most: int = 5) -> str:
    """Join the first `most` names with commas, and add "and N more" for the rest."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


def format_counts(**counts: int) -> str:
    """Format counts with plural nouns: `line=1, word=2` gives "1 line, 2 words"."""
    return ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())


def note(source: str, text: str) -> None:
    """Log `text` about the file `source`, or collect it if `merge_notes` is active."""
    if (gathered := _gathered.get()) is None:
        _report(logging.INFO, f"{source}: {text}")
    else:
        gathered[text].append(source)


def warn(source: str, text: str) -> None:
    """Log `text` about the file `source` as a warning, which is neither merged nor suppressed."""
    _report(logging.WARNING, f"{source}: {text}")


def _report(level: int, message: str) -> None:
    if (captured := _captured.get()) is None:
        log.log(level, "%s", message)
    else:
        captured.append(message)


@contextmanager
def capture_notes() -> Iterator[list[str]]:
    """Yield a list that receives this thread's notes and warnings, in place of the log."""
    captured: list[str] = []
    token = _captured.set(captured)
    try:
        yield captured
    finally:
        _captured.reset(token)


@contextmanager
def suppress_notes() -> Iterator[None]:
    """Hide the project's info messages in the block, for work that is repeated. Warnings show."""
    loggers = [logging.getLogger(name) for name in ("zoo", "training")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(max(logger.getEffectiveLevel(), logging.WARNING))
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def merge_notes() -> Iterator[None]:
    """Collect the block's notes, then log each distinct one once, with its sources."""
    gathered: dict[str, list[str]] = defaultdict(list)
    token = _gathered.set(gathered)
    try:
        yield
    finally:
        _gathered.reset(token)
    for text, sources in gathered.items():
        note(abbreviate(sources, 3), text)
