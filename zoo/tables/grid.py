"""Rows of cells under a header, which may have a title above it."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from zoo.errors import ZooError
from zoo.notes import note

SAMPLE_ROWS = 20_000
TITLE_ROWS = 5

# `zoo collect` writes these columns, with an apostrophe before what a spreadsheet would run.
COLLECTED = ["title", "text", "categories", "url"]
FORMULA = re.compile("'*[-+=@\t\r]")

Row = tuple[int, list[str]]  # with its line's number


class Grid(NamedTuple):
    header: list[str]  # a column may have no name
    rows: Callable[[], Iterator[Row]]  # streams them anew
    delimiter: str | None  # None for a sheet


def under_header(
    path: Path,
    filled: Callable[[], Iterable[Row]],
    width: int,
    delimiter: str | None,
    usual: Collection[str],
) -> Grid:
    """`filled` gives the rows that are not empty, and `width` is that of most."""
    head = list(islice(filled(), SAMPLE_ROWS))
    if not head:
        return Grid([], lambda: iter(()), delimiter)
    start = _header_place(head, width, {name.strip().casefold() for name in usual})
    line, header = head[start][0], [name.strip() for name in head[start][1]]
    if start:
        note(path.name, f"the header is taken to be line {line}.")
    if repeated := [name for name, n in Counter(header).items() if name and n > 1]:
        raise ZooError(f"{path}, line {line}: two columns are named {repeated[0]!r}.")

    def rows() -> Iterator[Row]:
        for number, cells in islice(filled(), start + 1, None):
            # In a sheet, a cell beside the table is a remark, and not a sign of a broken row.
            if delimiter and any(extra.strip() for extra in cells[len(header) :]):
                raise ZooError(
                    f"{path}, line {number}: {len(cells)} cells under {len(header)} column names. "
                    f"Put double quotes around a cell that holds {delimiter!r}."
                )
            if header == COLLECTED:
                cells = [c[1:] if c.startswith("'") and FORMULA.match(c) else c for c in cells]
            # Joined files repeat their header.
            if [value.strip().removeprefix("\ufeff") for value in cells] != header:
                yield number, cells

    return Grid(header, rows, delimiter)


def _header_place(head: Sequence[Row], width: int, usual: set[str]) -> int:
    """Above the header there may be a title, or Excel's "sep=;"."""
    start = next((i for i, (_, cells) in enumerate(head) if _may_be_header(cells, width)), 0)
    near = head[start : start + TITLE_ROWS]
    known = [sum(value.strip().casefold() in usual for value in cells) for _, cells in near]
    # Beside other cells, one usual name among many may be a label.
    enough = 1 if width == 1 or len(usual) == 1 else 2
    return start + known.index(max(known)) if max(known) >= enough else start


def _may_be_header(cells: Sequence[str], width: int) -> bool:
    filled = [value for value in map(str.strip, cells) if value]
    wide = len(cells) >= width or all(value.isidentifier() for value in filled)
    return len(filled) >= min(width, 2) and wide
