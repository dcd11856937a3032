"""Pronunciation dictionaries as they are published, which have no header."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from training.data.readers.pair_kinds import SAMPLE_PAIRS, are_symbols
from zoo.errors import ZooError
from zoo.io.columns import positions
from zoo.io.delimited import DELIMITERS
from zoo.io.tables import Table, open_grid
from zoo.notes import capture_notes

_VARIANT = re.compile(r"(?<=.)\(\d+\)\Z")  # CMUdict's mark of a word's further pronunciation
_REMARK = re.compile(r"\s#(?=.*[a-z]{3}).*")  # with a word in it, since "#" can also be a symbol
_ARROW = re.compile(r"(?<!\S)(?:[-=]+>|→|=)(?!\S)")  # as in "a b => c"


def read_lexicon(lines: Iterable[str]) -> Table | None:
    """Read lines of a word and its symbols, all separated by spaces, as CMUdict and Kaldi have.

    Returns None if the lines are of another kind.
    """
    rows = []
    for number, line in enumerate(lines, 1):
        if "\t" in line.strip() and not line.startswith(";;;"):
            return None
        if line.strip() and not line.startswith(";;;"):
            word, *symbols = _REMARK.sub("", line.strip()).split()
            rows.append((number, {"1": _VARIANT.sub("", word), "2": " ".join(symbols)}))
    sample = [row for _, row in rows[:: len(rows) // SAMPLE_PAIRS + 1]]
    delimited = sum(any(mark in row["1"] + row["2"] for mark in DELIMITERS) for row in sample)
    with_arrow = sum(bool(_ARROW.search(row["2"])) for row in sample)
    has_separators = 2 * max(delimited, with_arrow) >= len(sample)
    if has_separators or not are_symbols([row["2"] for row in sample]):
        return None
    return Table(positions(2), rows)


def starts_with_symbols(path: Path, encoding: str, lines: Iterable[str] | None) -> bool:
    """Tell whether a table has two columns, and in its first row an example instead of names.

    That is so if one column holds symbols, and its first cell is made of the same ones.
    """
    with capture_notes(), suppress(ZooError):  # reading the table itself will report these
        grid = open_grid(path, encoding, has_header=False, lines=lines)
        rows = list(islice((row for row in grid.rows() if row.width), SAMPLE_PAIRS))
        if rows and rows[0].width == max(row.width for row in rows) == 2:
            sample = (row.cells[:2] for row in rows if row.width == 2)
            return any(map(_first_is_like_the_rest, zip(*sample, strict=True)))
    return False


def _first_is_like_the_rest(cells: Sequence[str]) -> bool:
    first, known = cells[0].split(), {symbol for cell in cells[1:] for symbol in cell.split()}
    return are_symbols(cells[1:]) and 2 * sum(symbol in known for symbol in first) > len(first)
