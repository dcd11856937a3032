"""Writing a table that a spreadsheet can open safely: no text becomes a formula."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.io.files import atomic_path, file_suffix, text_output
from zoo.io.grid import FORMULA, Grid, Row
from zoo.io.tables import SHEET_KINDS
from zoo.notes import format_counts, note

Cell = str | int | float
Writer = Callable[[Sequence[Cell]], None]

_NUMBER = re.compile(r"[-+]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
# A number that a sheet shows as it was typed, unlike 007, 1.50 or a long order number.
_PLAIN_NUMBER = re.compile(r"(?!-0$)(?=.{1,16}$)-?(0|[1-9][0-9]{0,10})(\.[0-9]*[1-9])?")


@contextmanager
def widened_table(
    source: Path, grid: Grid, width: int, target: Path | None, decimal: str
) -> Iterator[Callable[[Row, Sequence[Cell]], None]]:
    """Yield a function that writes one of `grid`'s rows, with new cells after its first `width`.

    From a workbook to a workbook, the new cells go into a copy, and nothing else changes.
    """
    if grid.sheet and target and file_suffix(target) in SHEET_KINDS:
        from zoo.io.workbooks import copy_with_columns

        added: dict[int, list[Any]] = {}
        yield lambda row, cells: added.update({row.number: list(map(_sheet_value, cells))})
        with atomic_path(target) as scratch:
            copy_with_columns(source, scratch, grid.sheet, added)
        return
    with table_writer(target, grid.delimiter or ",", decimal) as write:
        yield lambda row, cells: write([*(row.stored + [""] * width)[:width], *cells])


@contextmanager
def table_writer(path: Path | None, delimiter: str, decimal: str) -> Iterator[Writer]:
    """Yield a function that writes a row to standard output, or to a file that appears whole."""
    kind = file_suffix(path) if path else ""
    if kind in (".csv", ".tsv"):
        delimiter = "\t" if kind == ".tsv" else delimiter.replace("\t", ",")
    if path and kind == ".xlsx":
        writer = _sheet_writer(path)
    else:
        writer = _delimited_writer(path, delimiter, "." if delimiter == "," else decimal)
    with writer as write:
        yield write


@contextmanager
def _delimited_writer(path: Path | None, delimiter: str, decimal: str) -> Iterator[Writer]:
    """Yield a function that writes a CSV or TSV row, escaping text that looks like a formula."""
    escaped = 0

    def as_text(value: Cell) -> str:
        nonlocal escaped
        if not isinstance(value, str):
            return str(value).replace(".", decimal)
        start = value.lstrip(" ")  # some programs trim a cell before they look at it
        if FORMULA.match(start) and start[0] != "'" and not _NUMBER.fullmatch(start.rstrip()):
            escaped += 1
            return f"'{value}"
        return value

    with text_output(path, "utf-8-sig") as file:  # without the mark, Excel garbles UTF-8
        writer = csv.writer(file, delimiter=delimiter, lineterminator="\r\n")
        yield lambda row: writer.writerow(map(as_text, row))
    if escaped:
        note(
            path.name if path else "The output",
            f"escaped {format_counts(cell=escaped)} with an apostrophe, so that a spreadsheet "
            "runs no formula. An .xlsx file needs none.",
        )


def _sheet_value(value: Cell) -> Cell | None:
    """Convert a cell for a worksheet: plain numeric text becomes a number, and "" None."""
    if isinstance(value, str) and _PLAIN_NUMBER.fullmatch(value):
        return float(value) if "." in value else int(value)
    return None if value == "" else value


@contextmanager
def _sheet_writer(path: Path) -> Iterator[Writer]:
    """Yield a function that appends a row to a new workbook, which is saved at the end."""
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    from zoo.io.workbooks import MAX_ROWS, escape_text

    book = openpyxl.Workbook(write_only=True)
    sheet, count = book.create_sheet("answers"), 0

    def as_cell(value: Cell | None) -> object:
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(sheet, escape_text(value))
        cell.data_type = "s"  # openpyxl takes "=…" for a formula
        return cell

    def write(row: Sequence[Cell]) -> None:
        nonlocal count
        if (count := count + 1) > MAX_ROWS:
            raise ZooError(f"A workbook holds {MAX_ROWS:,} rows. Use a .csv file.")
        sheet.append([as_cell(_sheet_value(value)) for value in row])

    with atomic_path(path) as scratch:
        try:
            yield write
        finally:
            book.save(scratch)  # which also closes openpyxl's own scratch file
