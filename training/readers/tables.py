"""Tables as people save them: CSV, TSV, xlsx and JSON Lines. A cell stays the text it shows."""

import csv
import json
import logging
import math
import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pydantic_core

from training.readers.sheets import read_sheet
from zoo.errors import ZooError
from zoo.files import read_lines

log = logging.getLogger(__name__)

DELIMITERS = "\t,;|"
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
SHEET_SUFFIXES = (".xlsx", ".xlsm")
SAMPLE_ROWS = 20_000
TITLE_ROWS = 5

# `zoo collect` writes these columns, with an apostrophe before what a spreadsheet would run.
COLLECTED = ["title", "text", "categories", "url"]
FORMULA = re.compile("'*[-+=@\t\r]")

csv.field_size_limit(2**30)

Rows = list[tuple[int, list[str]]]


class Table(NamedTuple):
    columns: list[str]
    rows: list[tuple[int, dict[str, str]]]  # with their line numbers


def read_table(path: Path, encoding: str, usual: Container[str] = ()) -> Table:
    """`usual` has column names in lower case, which help to tell the header from a title."""
    if path.suffix.lower() in SHEET_SUFFIXES:
        rows = read_sheet(path)
        widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
        return _under_header(
            path, rows, max(widths, key=widths.__getitem__, default=1), None, usual
        )
    lines = list(read_lines(path, encoding))
    first = next((line.lstrip() for line in lines if line.strip()), "")
    if path.suffix.lower() in JSON_SUFFIXES or first.startswith("{"):
        return _json_lines(path, lines)
    return _delimited(path, lines, usual) if first else Table([], [])


def is_table(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv", *SHEET_SUFFIXES, *JSON_SUFFIXES)


def read_column(path: Path, encoding: str, column: str | None) -> list[str]:
    """The texts in a table's `column`, which by default is the one named "text"."""
    table = read_table(path, encoding)
    if not (name := find_column(table.columns, [column or "text"])):
        raise ZooError(f"{path}: name one of its columns with text_column: {table.columns}.")
    return [row[name] for _, row in table.rows if row.get(name, "").strip()]


def cell(value: Any) -> str:
    """A value from JSON or a DataFrame as text. A missing one is empty."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return ""
    value = value.item() if isinstance(value, np.generic) else value
    return json.dumps(value, ensure_ascii=False, default=str)


def find_column(columns: Sequence[str], names: Iterable[str]) -> str | None:
    """The column with the first of `names` that there is, whatever its case and padding."""
    plain = {column.strip().casefold(): column for column in columns}
    for name in names:
        if found := name if name in columns else plain.get(name.strip().casefold()):
            return found
    return None


def note_rows(lines: Mapping[str, Sequence[int]], table: Table) -> None:
    """Tell what was done to which of a table's lines."""
    for note, numbers in lines.items():
        shown = ", ".join(map(str, numbers[:5])) + (", …" if len(numbers) > 5 else "")
        log.info("%s %d of %d rows (line %s).", note, len(numbers), len(table.rows), shown)


def _json_lines(path: Path, lines: Sequence[str]) -> Table:
    rows = []
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                row = pydantic_core.from_json(line)  # which, unlike json, refuses half a character
            except ValueError:
                row = None
            if not isinstance(row, Mapping):
                raise ZooError(f"{path}, line {number}: expected one JSON object of valid text.")
            rows.append((number, {name: cell(value) for name, value in row.items()}))
    return Table(list({name: None for _, row in rows for name in row}), rows)


def _delimited(path: Path, lines: Sequence[str], usual: Container[str]) -> Table:
    # The reading under which most rows have one width. A TSV's quotes are often just text.
    order = sorted(DELIMITERS, key=lambda d: d != ("\t" if path.suffix.lower() == ".tsv" else ","))
    dialects = [*((d, csv.QUOTE_MINIMAL) for d in order), ("\t", csv.QUOTE_NONE)]
    shapes = {dialect: _shape(lines, *dialect) for dialect in dialects}
    delimiter, quoting = max(dialects, key=lambda dialect: shapes[dialect][0])
    tabs = shapes["\t", csv.QUOTE_NONE]
    if delimiter == "\t" and tabs[:2] > shapes[delimiter, quoting][:2]:
        quoting = csv.QUOTE_NONE  # as regular, and no stray quote swallows the lines after it
    try:
        rows = _parse(path, lines, delimiter, quoting)
    except ZooError:
        if delimiter != "\t" or tabs[0] < shapes[delimiter, quoting][0]:
            raise
        rows = _parse(path, lines, delimiter, csv.QUOTE_NONE)
    return _under_header(path, rows, shapes[delimiter, quoting][2], delimiter, usual)


def _under_header(
    path: Path, rows: Rows, width: int, delimiter: str | None, usual: Container[str]
) -> Table:
    """`width` is that of most rows."""
    if not rows:
        return Table([], [])
    # Above the header there may be a title, or Excel's "sep=;".
    start = next((i for i, (_, cells) in enumerate(rows) if _may_be_header(cells, width)), 0)
    known = [
        sum(c.strip().casefold() in usual for c in cells) for _, cells in rows[start:][:TITLE_ROWS]
    ]
    if max(known) > 1:
        start += known.index(max(known))
    if start:
        log.info("%s: the header is taken to be line %d.", path.name, rows[start][0])
    columns = [name.strip() for name in rows[start][1]]
    if repeated := [name for name, n in Counter(columns).items() if name and n > 1]:
        raise ZooError(f"{path}, line {rows[start][0]}: two columns are named {repeated[0]!r}.")
    table = []
    for number, cells in rows[start + 1 :]:
        # In a sheet, a cell beside the table is a remark, and not a sign of a broken row.
        if delimiter and any(extra.strip() for extra in cells[len(columns) :]):
            raise ZooError(
                f"{path}, line {number}: {len(cells)} cells under {len(columns)} column names. "
                f"Put double quotes around a cell that holds {delimiter!r}."
            )
        if columns == COLLECTED:
            cells = [c[1:] if c.startswith("'") and FORMULA.match(c) else c for c in cells]
        if [value.strip() for value in cells] != columns:  # joined files repeat their header
            table.append((number, dict(zip(columns, cells, strict=False))))
    return Table([name for name in columns if name], table)


def _shape(lines: Sequence[str], delimiter: str, quoting: Any) -> tuple[float, int, int]:
    """Of the first rows: the share that has the commonest width above 1, their count, and it."""
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True)
    widths = Counter(islice((len(row) for row in reader if any(map(str.strip, row))), SAMPLE_ROWS))
    width = max((width for width in widths if width > 1), key=widths.__getitem__, default=1)
    return (widths[width] / widths.total(), widths[width], width) if width > 1 else (0, 0, 1)


def _may_be_header(cells: Sequence[str], width: int) -> bool:
    filled = [value for value in map(str.strip, cells) if value]
    wide = len(cells) >= width or all(value.isidentifier() for value in filled)
    return len(filled) >= min(width, 2) and wide


def _parse(path: Path, lines: Sequence[str], delimiter: str, quoting: Any) -> Rows:
    reader = csv.reader(
        (line + "\n" for line in lines),
        delimiter=delimiter,
        quoting=quoting,
        skipinitialspace=True,
        strict=True,
    )
    rows, start = [], 1
    try:
        for cells in reader:
            if any(value.strip() for value in cells):
                rows.append((start, cells))
            start = reader.line_num + 1
    except csv.Error as error:
        raise ZooError(
            f'{path}, line {start}: broken quoting ({error}). Inside a quoted cell, write " as "".'
        ) from None
    return rows
