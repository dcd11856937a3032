"""Reading plain text of any size as passages, which stay on disk until they are needed."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from zoo.errors import ZooError
from zoo.io.files import read_lines
from zoo.io.tables import is_table, read_column
from zoo.notes import note

# A passage is long enough to keep a topic together, but a file needs enough of them to be split.
PASSAGE_LINES = 200
PASSAGES_PER_FILE = 50
LONGEST_LINE = 20_000


@dataclass(frozen=True)
class Passage:
    """A run of consecutive lines. Two passages with the same text are equal, wherever they are."""

    digest: str
    lines: int
    words: int
    # This holds the lines themselves, or the file, its encoding and the index of the first line.
    place: list[str] | tuple[Path, str, int] = field(compare=False, repr=False)


def passage(lines: list[str], place: tuple[Path, str, int] | None = None) -> Passage:
    """Make a `Passage` of `lines`. Given their `place` in a file, it does not keep the text."""
    return Passage(_digest(lines), len(lines), sum(len(x.split()) for x in lines), place or lines)


def _digest(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def _wrapped_lines(path: Path, encoding: str) -> Iterator[str]:
    """Yield a file's lines, with overlong ones split into parts."""
    return (part for line in read_lines(path, encoding) for part in wrap(line))


def wrap(line: str) -> Iterator[str]:
    """Yield `line` in parts of at most `LONGEST_LINE` characters, cut at spaces if it has any."""
    start = 0
    while len(line) - start > LONGEST_LINE:
        end = line.rfind(" ", start, start + LONGEST_LINE) + 1 or start + LONGEST_LINE
        yield line[start:end]
        start = end
    yield line[start:]


def text_passage(text: str) -> Passage:
    """Make an in-memory `Passage` of a text's lines."""
    return passage([part for line in text.split("\n") for part in wrap(line)])


def read_passages(
    path: Path, encoding: str, column: str | None = None, has_header: bool = True
) -> list[Passage]:
    """Split a text file into passages left on disk, or read a table's column into memory."""
    if column or is_table(path, encoding, ["text"]):
        return [text_passage(text) for text in read_column(path, encoding, column, has_header)]
    if path.exists() and not path.is_file():
        raise ZooError(f"{path} is read more than once, so it must be a file, and not a pipe.")
    parts = Counter(sum(1 for _ in wrap(line)) for line in read_lines(path, encoding))
    count = sum(each * lines for each, lines in parts.items())
    if long := parts.total() - parts[1]:
        note(path.name, f"{long} lines over {LONGEST_LINE} characters count as several.")
    size = min(max(count // PASSAGES_PER_FILE, 1), PASSAGE_LINES)
    lines = _wrapped_lines(path, encoding)
    found = [passage(list(islice(lines, size)), (path, encoding, i)) for i in range(0, count, size)]
    return found if any(each.words for each in found) else []


def lines_of(passages: Sequence[Passage]) -> Iterator[str]:
    """Yield the passages' lines. A file is read only once if its passages are in order."""
    opened, position, stream = None, 0, iter([""])
    for each in passages:
        if isinstance(each.place, list):
            yield from each.place
            continue
        path, encoding, first = each.place
        if opened != path or first < position:
            opened, position, stream = path, 0, _wrapped_lines(path, encoding)
        lines = list(islice(stream, first - position, first - position + each.lines))
        if _digest(lines) != each.digest:
            raise ZooError(f"{path} has changed since it was first read. Start again.")
        position = first + each.lines
        yield from lines
