"""Tables as people save them: CSV, TSV, xlsx and JSON. A cell stays the text it shows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from zoo.columns import find_column, listed
from zoo.errors import ZooError
from zoo.files import Lines, kind_of
from zoo.notes import note, some
from zoo.tables import json_values
from zoo.tables.catalogue import PREFIX, read_catalogue
from zoo.tables.cells import cell
from zoo.tables.delimited import read_delimited
from zoo.tables.grid import Grid
from zoo.tables.sheets import read_sheet

SHEET_KINDS = (".xlsx", ".xlsm")
GRID_KINDS = (".csv", ".tsv", *SHEET_KINDS)


class Table(NamedTuple):
    columns: list[str]
    rows: list[tuple[int, dict[str, str]]]  # with their numbers
    unit: str = "line"  # what those count


def is_table(path: Path, encoding: str, names: Sequence[str]) -> bool:
    """By its suffix or, as Excel saves .txt, by a header with tabs that has one of `names`."""
    if kind_of(path) == ".txt" and path.is_file():
        top = islice(filter(str.strip, Lines(path, encoding)), 3)
        return any("\t" in line and find_column(line.split("\t"), names) for line in top)
    return kind_of(path) in (*GRID_KINDS, *json_values.KINDS)


def open_grid(path: Path, encoding: str, usual: Collection[str] = ()) -> Grid:
    """A CSV, TSV, workbook or tfds: name. `usual` column names tell the header from a title."""
    if str(path).startswith(PREFIX):
        found = list(read_catalogue(str(path), ["test", "validation"])[1])
        rows = [(number, list(map(cell, row.values()))) for number, row in enumerate(found, 1)]
        return Grid(list(found[0]) if found else [], lambda: iter(rows), ",")
    if kind_of(path) in SHEET_KINDS:
        return read_sheet(path, usual)
    return read_delimited(path, _readable_twice(path, encoding), usual)


def read_table(
    path: Path, encoding: str, usual: Collection[str] = (), lines: Iterable[str] | None = None
) -> Table:
    """`lines` are the file's, if it has been read already: a pipe gives them only once."""
    if kind_of(path) in SHEET_KINDS:
        grid = read_sheet(path, usual)
    else:
        lines = _readable_twice(path, encoding) if lines is None else lines
        first = next((line.lstrip() for line in lines if line.strip()), "")
        if kind_of(path) in json_values.KINDS or first.startswith("{"):
            return _from_json(path, lines)
        grid = read_delimited(path, lines, usual)
    rows = [(number, dict(zip(grid.header, cells, strict=False))) for number, cells in grid.rows()]
    table = Table([name for name in grid.header if name], rows)
    if grid.delimiter and (short := [n for n, row in rows if table.columns[-1:] - row.keys()]):
        note_rows(path.name, {"Filled up with empty cells": short}, table)
    return table


def _readable_twice(path: Path, encoding: str) -> Iterable[str]:
    lines = Lines(path, encoding)
    return list(lines) if lines.is_pipe else lines


def _from_json(path: Path, lines: Iterable[str]) -> Table:
    unit, values = json_values.read_values(path, lines)
    rows = []
    for number, value in values:
        row = {"text": value} if isinstance(value, str) else value
        if not isinstance(row, Mapping):
            raise ZooError(f"{path}, {unit} {number}: expected one JSON object, or a text.")
        rows.append((number, {name: cell(each) for name, each in row.items()}))
    return Table(list({name: None for _, row in rows for name in row}), rows, unit)


def read_column(path: Path, encoding: str, text_column: str | None) -> list[str]:
    """The texts in a table's `text_column`, which by default is called text."""
    names = [text_column or "text"]
    table = read_table(path, encoding, names)
    if not table.columns:
        return []
    if not (name := find_column(table.columns, names)):
        raise ZooError(
            f"{path}: name one of its columns with text_column: {listed(table.columns)}."
        )
    if empty := [number for number, row in table.rows if not row.get(name, "").strip()]:
        note_rows(path.name, {"Left out, for an empty text,": empty}, table)
    return [row[name] for _, row in table.rows if row.get(name, "").strip()]


def note_rows(source: str, lines: Mapping[str, Sequence[int]], table: Table) -> None:
    """Tell what was done to which of a table's rows."""
    for done, numbers in lines.items():
        count = f"{len(numbers):,} of {len(table.rows):,} rows"
        note(source, f"{done} {count} ({table.unit} {some(numbers)}).")
