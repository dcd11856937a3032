"""A table's rows under its header, whatever kind of file they come from."""

import re
import statistics
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import dropwhile, islice
from pathlib import Path
from typing import NamedTuple

from zoo.errors import ZooError
from zoo.io.columns import count_names, positions
from zoo.notes import note

SAMPLE_ROWS = 2_000  # the table's width is that of most of these

# `zoo collect` writes these columns, with an apostrophe before what a spreadsheet would run.
COLLECTED = ["title", "text", "categories", "url"]
FORMULA = re.compile("'*[-+=@\t\r]")


class Row(NamedTuple):
    """One row of a table, with its line number."""

    number: int  # of its first line, or of the row in a worksheet
    cells: list[str]  # as a model reads them
    stored: list[str]  # as the file has them, with leading spaces and error values

    @property
    def width(self) -> int:
        """Return the number of cells up to the last one that is not empty."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1].strip()), 0)


class Grid(NamedTuple):
    """A table whose rows can be streamed any number of times."""

    columns: list[str]  # a column may have no name
    header: Row | None  # None if the columns are named by position
    rows: Callable[[], Iterator[Row]]
    delimiter: str | None  # None for a worksheet
    sheet: str | None = None  # a worksheet's title


def make_grid(
    path: Path,
    all_rows: Callable[[], Iterable[Row]],
    delimiter: str | None,
    names: Collection[str],
    has_header: bool,
) -> Grid:
    """Build a Grid from a file's rows, finding its header if it has one.

    `names` are the column names that the caller expects, which help to recognise the header.
    """
    sample = list(islice((row for row in all_rows() if row.width), SAMPLE_ROWS))
    if not sample:
        return Grid([], None, lambda: iter(()), delimiter)
    header = find_header(path, sample, names) if has_header else None
    usual_length = statistics.mode(len(row.cells) for row in sample)
    if header:
        columns = [name.strip() for name in header.cells]
        if header is not sample[0]:
            note(path.name, f"the header is line {header.number}, and above it is a title.")
        if repeated := [name for name, n in Counter(columns).items() if name and n > 1]:
            raise ZooError(f"{path}, line {header.number}: two columns are named {repeated[0]!r}.")
    else:
        longest = max(len(row.cells) for row in sample)
        columns = positions(usual_length if delimiter else longest)
    first_line = header.number + 1 if header else sample[0].number

    def rows() -> Iterator[Row]:
        body: Iterable[Row] = dropwhile(lambda row: row.number < first_line, all_rows())
        if delimiter:  # in a worksheet, a cell beside the table is a remark and breaks no row
            body = _check_lengths(path, body, len(columns), usual_length, delimiter)
        for row in body:
            yield _unescape_formulas(row) if columns == COLLECTED else row

    return Grid(columns, header, rows, delimiter)


def find_header(path: Path, rows: Sequence[Row], names: Collection[str]) -> Row:
    """Return the first row that is as wide as the table. Raise if another may be the header."""

    def count_known_names(row: Row) -> int:
        return count_names(row.cells, names)

    def count_filled(row: Row) -> int:
        return sum(bool(value.strip()) for value in row.cells)

    width = statistics.mode(row.width for row in rows)
    if width == 1 and not count_known_names(rows[0]):  # the other columns may be nearly empty
        width = min(max(row.width for row in rows), 2)
    # One name is enough for two columns, because pandas leaves its index unnamed.
    wide = (
        i
        for i, row in enumerate(rows)
        if row.width >= width and count_filled(row) >= 1 + (width > 2)
    )
    header = rows[place := next(wide, 0)]

    for above in rows[:place]:
        if count_known_names(above) >= max(count_known_names(header), 1):
            raise ZooError(
                f"{path}, line {header.number}: {header.width} cells under {above.width} column "
                f"names. If line {above.number} is the header, name every column, and put double "
                "quotes around a cell that holds the separator. If it is a title, delete it."
            )
    for below in rows[place + 1 : place + 2]:
        if count_known_names(header) < count_known_names(below) == count_filled(below):
            if not count_known_names(header) and below.number > header.number + 1:
                return below  # an empty row sets a title apart
            raise ZooError(
                f"{path}: both line {header.number} and line {below.number} could be the header. "
                "If the first is a title, delete it. If not, move the second further down."
            )
    return header


def _check_lengths(
    path: Path, rows: Iterable[Row], columns: int, usual_length: int, delimiter: str
) -> Iterator[Row]:
    """Refuse rows that an unquoted separator has lengthened or an unquoted line break has split."""
    whole = min(columns, usual_length)
    first, joined = 0, 0
    for row in rows:
        length = len(row.cells)
        if not row.width:
            yield row._replace(cells=row.cells[:columns], stored=row.stored[:columns])
            continue
        if row.width > columns or length > max(columns, usual_length):
            raise ZooError(
                f"{path}, line {row.number}: {length} cells under {columns} column names. "
                f"Put double quotes around a cell that holds {delimiter!r}."
            )
        # A row may leave its last cells out, but short rows that add up to a whole one were one.
        if length >= whole:
            joined = 0
        elif joined and joined + length - 1 <= whole:
            joined += length - 1
        else:
            first, joined = row.number, length
        if joined == whole:
            raise ZooError(
                f"{path}, line {first}: this row seems to go on until line {row.number}. Put "
                f"double quotes around a cell that holds a line break, or give each row {whole} "
                "cells."
            )
        yield row


def _unescape_formulas(row: Row) -> Row:
    cells = [c[1:] if c.startswith("'") and FORMULA.match(c) else c for c in row.cells]
    return Row(row.number, cells, cells)
