"""CSV and TSV, whatever the separator and whether or not quotes mean anything."""

import csv
import functools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.files import kind_of
from zoo.tables.grid import SAMPLE_ROWS, Grid, Row, known_names, under_header

DELIMITERS = "\t,;|"
NO_DELIMITER = "\ud800"  # which no decoded text holds

csv.field_size_limit(2**30)


def read_delimited(path: Path, lines: Iterable[str], usual: Collection[str]) -> Grid:
    """`lines` is read more than once."""
    head = list(islice(lines, SAMPLE_ROWS))
    # The reading under which most rows have one width. A TSV's quotes are often just text.
    order = sorted(DELIMITERS, key=lambda d: d != ("\t" if kind_of(path) == ".tsv" else ","))
    dialects = [*((d, csv.QUOTE_MINIMAL) for d in order), ("\t", csv.QUOTE_NONE)]
    shapes = {dialect: _shape(head, *dialect) for dialect in dialects}
    top = [line for line in head if line.strip()][:5]

    def known(delimiter: str, lines: Sequence[str] = top) -> int:
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        return max((known_names(row, usual) for row in rows if len(row) > 1), default=0)

    # With decimal commas, two separators may fit. The header then tells which is meant.
    fitting = [dialect for dialect in dialects if shapes[dialect][0] >= 0.5] or dialects
    delimiter, quoting = max(fitting, key=lambda d: (known(d[0]) > 1, shapes[d][0], known(d[0])))
    shape, tabs = shapes[delimiter, quoting], shapes["\t", csv.QUOTE_NONE]
    alone = next((i for i, line in enumerate(top) if known_names([line.strip('"')], usual)), None)
    if (
        alone is not None
        and not known(delimiter, top[: alone + 2])
        and (not alone or shape[0] < 0.5)
    ):
        # A single column, whatever separators its texts hold.
        bare = kind_of(path) == ".tsv" and _has_bare_quotes(path, lines)
        quoting = csv.QUOTE_NONE if bare else csv.QUOTE_MINIMAL
        single = functools.partial(_parse, path, lines, NO_DELIMITER, quoting)
        return under_header(path, single, 1, order[0], usual)
    if (
        delimiter == "\t"
        and tabs[0] >= shape[0]
        and (tabs[:2] > shape[:2] or _has_bare_quotes(path, lines))
    ):
        quoting = csv.QUOTE_NONE  # as regular, and no stray quote swallows the lines after it
    return under_header(
        path, lambda: _parse(path, lines, delimiter, quoting), shape[2], delimiter, usual
    )


def _has_bare_quotes(path: Path, lines: Iterable[str]) -> bool:
    rows = _parse(path, lines, "\t", csv.QUOTE_MINIMAL)
    try:
        return any("\t" in value and "\n" in value for _, cells in rows for value in cells)
    except ZooError:
        return True


def _shape(lines: Sequence[str], delimiter: str, quoting: Any) -> tuple[float, int, int]:
    """The share of the rows that has the commonest width above 1, their count, and that width."""
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True)
    widths = Counter(len(row) for row in reader if any(map(str.strip, row)))
    width = max((width for width in widths if width > 1), key=widths.__getitem__, default=1)
    return (widths[width] / widths.total(), widths[width], width) if width > 1 else (0, 0, 1)


def _parse(path: Path, lines: Iterable[str], delimiter: str, quoting: Any) -> Iterator[Row]:
    reader = csv.reader(
        (line + "\n" for line in lines),
        delimiter=delimiter,
        quoting=quoting,
        skipinitialspace=True,
        strict=True,
    )
    start = 1
    try:
        for cells in reader:
            if any(value.strip() for value in cells):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        reason = str(error).replace(f"'{NO_DELIMITER}'", "the line's end")
        raise ZooError(
            f'{path}, line {start}: broken quoting ({reason}). Inside a quoted cell, write " as "".'
        ) from None
