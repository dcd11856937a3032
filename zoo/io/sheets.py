"""Reading the rows of an Excel workbook as text."""

import contextlib
import datetime
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import get_column_letter
from openpyxl.utils.escape import unescape

from zoo.errors import ZooError
from zoo.io import workbooks
from zoo.io.grid import Grid, Row, make_grid
from zoo.io.limits import TableLimits
from zoo.notes import abbreviate, warn

MAX_CELLS = 100_000_000  # a sheet's last row times its last column


def read_sheet(
    path: Path, names: Collection[str], has_header: bool, limits: TableLimits | None = None
) -> Grid:
    """Read the sheet that the workbook opens on or, if that is only a cover, the longest."""
    try:
        if limits:
            limits.check_workbook(path)
        with contextlib.ExitStack() as stack:
            archive = stack.enter_context(workbooks.open_archive(path))
            members = workbooks.sheet_members(archive)
            book = openpyxl.load_workbook(path, read_only=True, data_only=True)
            stack.callback(book.close)
            visible = (sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible")
            used = {
                t: cells for t in visible if (cells := workbooks.used_cells(archive, members[t]))
            }
            title = book.active.title if book.active else ""
            if len(used.get(title, ())) < 2:
                title = max(used, key=lambda title: len(used[title]), default="")
            rows = list(_read_rows(path, book[title], used[title], limits)) if used else []
    except ZooError:
        raise
    except Exception as error:  # of its zip, its XML or its contents, with no type in common
        raise ZooError(f"Cannot read {path} as a workbook ({error}). Save it as CSV.") from None
    if others := [repr(other) for other in used if other != title]:
        warn(
            path.name,
            f"reading the sheet {title!r}, and not {', '.join(others)}. For another, select it and "
            "save the workbook.",
        )
    while rows and not any(rows[-1].stored):
        rows.pop()
    return make_grid(path, lambda: rows, None, names, has_header)._replace(sheet=title)


def _read_rows(
    path: Path, sheet: Any, used: Mapping[int, Mapping[int, str]], limits: TableLimits | None
) -> Iterator[Row]:
    """Yield a sheet's rows as text. Only `used` cells are read: millions may be just formatted."""
    last_row, last_column = max(used), max(map(max, used.values()))
    if limits:
        limits.check_shape(path, last_row, last_column)
    if last_row * last_column > MAX_CELLS:
        raise ZooError(
            f"{path}: the sheet reaches to column {get_column_letter(last_column)} and row "
            f"{last_row:,}, which is over {MAX_CELLS:,} cells. Delete what lies outside the table."
        )
    uncalculated, characters = [], 0
    for number, row in enumerate(sheet.iter_rows(1, last_row, 1, last_column), 1):
        formulas = used.get(number, {})
        cells = [""] * max(formulas, default=0)
        stored = cells.copy()
        for column, formula in formulas.items():
            cell = row[column - 1]
            stored[column - 1] = formula or _cell_to_text(cell)
            if limits:  # any number of cells can share one stored text
                limits.check_unpacked(path, characters := characters + len(stored[column - 1]))
            if formula:
                uncalculated.append(f"{get_column_letter(column)}{number}")
            elif cell.data_type != "e":  # an error value such as #N/A reads as empty
                cells[column - 1] = stored[column - 1]
        length = Row(number, stored, stored).width
        yield Row(number, cells[:length], stored[:length])
    if uncalculated:
        warn(
            path.name,
            f"the formulas in {abbreviate(uncalculated)} have no stored result, so they read as "
            "empty. Open the workbook in a spreadsheet program, and save it.",
        )


def _cell_to_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, str):
        return unescape(value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # such as 007
    return "" if value is None else str(value)
