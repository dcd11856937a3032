"""Tables as people save them: CSV, TSV, xlsx and JSON. A cell stays the text it shows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from zoo.errors import ZooError
from zoo.io import json_values
from zoo.io.cells import cell_text
from zoo.io.columns import (
    HEADER_ADVICE,
    by_position,
    columns_by_position,
    count_names,
    find_column,
    quote_names,
)
from zoo.io.delimited import read_delimited
from zoo.io.files import LineReader, file_suffix
from zoo.io.grid import Grid, Row
from zoo.io.limits import TableLimits
from zoo.io.tfds import PREFIX, read_tfds
from zoo.notes import abbreviate, note

SHEET_KINDS = (".xlsx", ".xlsm")
GRID_KINDS = (".csv", ".tsv", *SHEET_KINDS)


class Table(NamedTuple):
    """A table in memory, whose rows map column names to text."""

    columns: list[str]
    rows: list[tuple[int, dict[str, str]]]  # (row number, cells)
    unit: str = "line"  # what the row numbers count


def is_table(path: Path, encoding: str, names: Sequence[str]) -> bool:
    """Return whether a file is a table, judging by its suffix.

    A .txt file, as Excel saves it, counts if it has a tab-separated header with one of `names`.
    """
    if file_suffix(path) == ".txt" and path.is_file():
        top = islice(filter(str.strip, LineReader(path, encoding)), 3)
        return any("\t" in line and find_column(line.split("\t"), names) for line in top)
    return file_suffix(path) in (*GRID_KINDS, *json_values.KINDS)


def open_grid(
    path: Path,
    encoding: str,
    names: Collection[str] = (),
    has_header: bool = True,
    lines: Iterable[str] | None = None,
    limits: TableLimits | None = None,
) -> Grid:
    """Open a CSV, TSV, workbook or tfds: name. `names` are the column names that are looked for.

    With `limits`, a file that is too large is refused before it takes much memory.
    """
    if str(path).startswith(PREFIX):
        found = list(read_tfds(str(path), ["test", "validation"])[1])
        return grid_of(list(found[0]) if found else [], (row.values() for row in found))
    if file_suffix(path) in SHEET_KINDS:
        from zoo.io.sheets import read_sheet

        return read_sheet(path, names, has_header, limits)
    if limits:
        limits.check_delimited(path)
    lines = _reusable_lines(path, encoding) if lines is None else lines
    grid = read_delimited(path, lines, names, has_header)
    if limits:
        limits.check_grid(path, grid)
    return grid


def grid_of(names: Iterable[object], values: Iterable[Iterable[object]]) -> Grid:
    """Build a Grid from column names and rows in memory, numbering the rows from 1."""
    columns, texts = list(map(str, names)), (list(map(cell_text, row)) for row in values)
    rows = [Row(number, cells, cells) for number, cells in enumerate(texts, 1)]
    return Grid(columns, Row(0, columns, columns), lambda: iter(rows), ",")


def read_table(
    path: Path,
    encoding: str,
    names: Collection[str] = (),
    has_header: bool = True,
    lines: Iterable[str] | None = None,
) -> Table:
    """Read a CSV, TSV, workbook or JSON table, without its empty rows and repeated headers.

    `names` are the column names that the caller looks for, which help to recognise the header.
    `lines` are the file's lines, if it has been read already: a pipe gives them only once.
    """
    if file_suffix(path) not in SHEET_KINDS:
        lines = _reusable_lines(path, encoding) if lines is None else lines
        first = next((line.lstrip() for line in lines if line.strip()), "")
        if file_suffix(path) in json_values.KINDS or first.startswith("{"):
            return _read_json_table(path, lines, has_header)
    grid = open_grid(path, encoding, names, has_header, lines)
    table = Table([name for name in grid.columns if name], [])
    short, repeated = [], []
    for row in (row for row in grid.rows() if row.width):
        if not (has_header or table.rows) and _is_header(row, names):
            raise ZooError(f"{path}, line {row.number}: this is a header. Set header=true.")
        if has_header and [c.strip().removeprefix("\ufeff") for c in row.cells] == grid.columns:
            repeated.append(row.number)  # as in files that were joined
            continue
        cells = dict(zip(grid.columns, row.cells, strict=False))
        table.rows.append((row.number, cells))
        if grid.delimiter and table.columns[-1] not in cells:
            short.append(row.number)
    if repeated:
        note(path.name, f"left out the header where it comes again (line {abbreviate(repeated)}).")
    if short:
        report_rows(path.name, {"Filled up with empty cells": short}, table)
    return table


def _is_header(row: Row, names: Collection[str]) -> bool:
    words = [name for name in names if not name.isdecimal()]  # and not a column's position
    return count_names(row.cells, words) == len(row.cells)


def _reusable_lines(path: Path, encoding: str) -> Iterable[str]:
    """Return a file's lines as an iterable that can be read again. A pipe is read into a list."""
    lines = LineReader(path, encoding)
    return list(lines) if lines.is_pipe else lines


def _read_json_table(path: Path, lines: Iterable[str], has_header: bool) -> Table:
    unit, values = json_values.read_values(path, lines)
    rows = []
    for number, value in values:
        row = {"text": value} if isinstance(value, str) else value
        if not has_header:
            row = by_position(row)
        if not isinstance(row, Mapping):
            raise ZooError(f"{path}, {unit} {number}: expected one JSON object, or a text.")
        rows.append((number, {name: cell_text(each) for name, each in row.items()}))
    return Table(list({name: None for _, row in rows for name in row}), rows, unit)


def text_column_of(
    path: Path, table: Table, given: str | None, names: Sequence[str], has_header: bool
) -> str:
    """Return the table's text column: the `given` one, or else the first of `names` that it has."""
    if not has_header:
        return columns_by_position(table.columns, {"text_column": given})[0]
    if not (name := find_column(table.columns, [given] if given else names)):
        raise ZooError(
            f"{path}: name the column of texts with text_column. There are: "
            f"{quote_names(table.columns)}. {HEADER_ADVICE}"
        )
    return name


def read_column(
    path: Path, encoding: str, text_column: str | None, has_header: bool = True
) -> list[str]:
    """Return the non-empty texts in a table's `text_column`, which defaults to "text"."""
    table = read_table(path, encoding, [text_column or "text"], has_header)
    if not table.columns:
        return []
    name = text_column_of(path, table, text_column, ["text"], has_header)
    if empty := [number for number, row in table.rows if not row.get(name, "").strip()]:
        report_rows(path.name, {"Left out, for an empty text,": empty}, table)
    return [row[name] for _, row in table.rows if row.get(name, "").strip()]


def report_rows(source: str, lines: Mapping[str, Sequence[int]], table: Table) -> None:
    """Log a note per entry of `lines`, which maps an action to the row numbers it affected."""
    for done, numbers in lines.items():
        count = f"{len(numbers):,} of {len(table.rows):,} rows"
        note(source, f"{done} {count} ({table.unit} {abbreviate(numbers)}).")
