"""What a reader tells about a file. Of a folder's files, it tells each thing once."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger(__name__)

_gathered: ContextVar[dict[str, list[str]] | None] = ContextVar("gathered", default=None)


def abbreviate(names: Sequence[object], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


def format_counts(**counts: int) -> str:
    """counted(line=1, word=2) is "1 line, 2 words"."""
    return ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())


def note(source: str, text: str) -> None:
    if (gathered := _gathered.get()) is None:
        log.info("%s: %s", source, text)
    else:
        gathered[text].append(source)


@contextmanager
def suppress_notes() -> Iterator[None]:
    """Without the notes, of work that is done a second time. Warnings still show."""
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
    gathered: dict[str, list[str]] = defaultdict(list)
    token = _gathered.set(gathered)
    try:
        yield
    finally:
        _gathered.reset(token)
    for text, sources in gathered.items():
        note(abbreviate(sources, 3), text)
