"""Writing a table that a spreadsheet can open safely: no cell becomes a formula."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from zoo.errors import ZooError
from zoo.files import atomic_path, kind_of, text_output
from zoo.tables.grid import FORMULA

Cell = str | int | float
Writer = Callable[[Sequence[Cell]], None]

SHEET_ROWS, SHEET_CELL = 2**20, 32_767  # Excel's limits

_NUMBER = re.compile(r"[-+]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
# One that a sheet shows as it was typed, unlike 007, 1.50 or a long order number.
_PLAIN_NUMBER = re.compile(r"0|(?=.{1,11}$)-?([1-9][0-9]*|([1-9][0-9]*|0)\.[0-9]*[1-9])")
# XML has no place for these characters, and a workbook spells them as it does the last form.
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


@contextmanager
def table_writer(path: Path | None, delimiter: str, decimal: str) -> Iterator[Writer]:
    """Rows go to standard output, or to a file that appears when it is whole."""
    if path and kind_of(path) == ".xlsx":
        with _sheet_writer(path) as write:
            yield write
        return
    if path and kind_of(path) in (".csv", ".tsv"):
        delimiter = "\t" if kind_of(path) == ".tsv" else delimiter.replace("\t", ",")
    with text_output(path, "utf-8-sig") as file:  # without the mark, Excel garbles UTF-8
        yield _delimited_writer(file, delimiter, "." if delimiter == "," else decimal)


def _delimited_writer(file: IO[str], delimiter: str, decimal: str) -> Writer:
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\r\n")

    def shown(value: Cell) -> str:
        if not isinstance(value, str):
            return str(value) if isinstance(value, int) else f"{value:.6g}".replace(".", decimal)
        runs = FORMULA.match(value) and value[0] != "'" and not _NUMBER.fullmatch(value)
        return f"'{value}" if runs else value

    return lambda row: writer.writerow(map(shown, row))


@contextmanager
def _sheet_writer(path: Path) -> Iterator[Writer]:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet, count = book.create_sheet("answers"), 0

    def stored(value: Cell) -> object:
        if not isinstance(value, str) or not value:
            return value if value != "" else None
        if _PLAIN_NUMBER.fullmatch(value):
            return float(value)
        text = _NOT_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
        if len(text) > SHEET_CELL:
            raise ZooError(f"A workbook's cell holds {SHEET_CELL:,} characters. Write a .csv.")
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # openpyxl takes "=…" for a formula
        return cell

    def write(row: Sequence[Cell]) -> None:
        nonlocal count
        if (count := count + 1) > SHEET_ROWS:
            raise ZooError(f"A workbook holds {SHEET_ROWS:,} rows. Write a .csv.")
        sheet.append(list(map(stored, row)))

    with atomic_path(path) as scratch:
        try:
            yield write
        finally:
            book.save(scratch)  # which also closes openpyxl's own scratch file
