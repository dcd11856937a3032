"""CSV and TSV, whatever the separator and whether or not quotes mean anything."""

import csv
import functools
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.files import kind_of
from zoo.tables.grid import SAMPLE_ROWS, TITLE_ROWS, Grid, Row, under_header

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
    delimiter, quoting = max(dialects, key=lambda dialect: shapes[dialect][0])
    shape, tabs = shapes[delimiter, quoting], shapes["\t", csv.QUOTE_NONE]
    names = {name.casefold() for name in usual}
    if shape[0] < 0.5 and any(line.strip(' "').casefold() in names for line in head[:TITLE_ROWS]):
        # A single column, in which a few texts hold what looks like a separator.
        single = functools.partial(_parse, path, lines, NO_DELIMITER, csv.QUOTE_MINIMAL)
        return under_header(path, single, 1, order[0], usual)
    if delimiter == "\t" and tabs[:2] > shape[:2]:
        quoting = csv.QUOTE_NONE  # as regular, and no stray quote swallows the lines after it
    elif delimiter == "\t" and tabs[0] >= shape[0]:
        try:
            deque(_parse(path, lines, delimiter, quoting), 0)
        except ZooError:
            quoting = csv.QUOTE_NONE
    return under_header(
        path, lambda: _parse(path, lines, delimiter, quoting), shape[2], delimiter, usual
    )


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
        raise ZooError(
            f'{path}, line {start}: broken quoting ({error}). Inside a quoted cell, write " as "".'
        ) from None
