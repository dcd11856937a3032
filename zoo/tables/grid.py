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
TITLE_ROWS = 30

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
    start = _header_place(head, width, usual)
    line, header = head[start][0], [name.strip() for name in head[start][1]]
    if start:
        note(path.name, f"the header is taken to be line {line}.")
    if repeated := [name for name, n in Counter(header).items() if name and n > 1]:
        raise ZooError(f"{path}, line {line}: two columns are named {repeated[0]!r}.")

    def rows() -> Iterator[Row]:
        body = islice(filled(), start + 1, None)
        for number, cells in _unbroken(path, body, min(width, len(header))) if delimiter else body:
            # In a sheet, a cell beside the table is a remark, and not a sign of a broken row.
            extra = cells[len(header) :]
            if delimiter and extra and (len(cells) > width or any(map(str.strip, extra))):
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


def _unbroken(path: Path, rows: Iterable[Row], width: int) -> Iterator[Row]:
    """A row may leave its last cells out, but short rows that add up to one were one."""
    first, joined = 0, 0
    for number, cells in rows:
        if len(cells) >= width:
            joined = 0
        elif joined and joined + len(cells) - 1 <= width:
            joined += len(cells) - 1
        else:
            first, joined = number, len(cells)
        if joined == width:
            raise ZooError(
                f"{path}, line {first}: this row seems to go on until line {number}. Put double "
                f"quotes around a cell that holds a line break, or give each row {width} cells."
            )
        yield number, cells


def known_names(cells: Iterable[str], usual: Collection[str]) -> int:
    names = {name.strip().casefold() for name in usual}
    return sum(value.strip().casefold() in names for value in cells)


def _header_place(head: Sequence[Row], width: int, usual: Collection[str]) -> int:
    """Above the header there may be a title, or Excel's "sep=;"."""
    rows = [[value.strip() for value in cells] for _, cells in head[:TITLE_ROWS]]
    start = next((i for i, cells in enumerate(rows) if _may_be_header(cells, width)), 0)
    # A title may be as wide as the table. But a row of data may have a usual name in it too.
    sure = width == 1 or len(usual) == 1
    known = [known_names(cells, usual) for cells in rows[start : start + 5]]
    named = len(rows[start]) >= width and all(map(str.isidentifier, rows[start]))
    if named and not sure and known[:2] != [0, width]:
        return start
    return start + known.index(max(known)) if max(known) >= (1 if sure else 2) else start


def _may_be_header(cells: Sequence[str], width: int) -> bool:
    filled = list(filter(None, cells))
    if len(cells) == width == 2 and filled == [cells[1]]:  # pandas leaves its index unnamed
        return True
    wide = len(cells) >= width or all(value.isidentifier() for value in filled)
    return len(filled) >= min(width, 2) and wide
