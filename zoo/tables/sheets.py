"""The rows of an Excel workbook, as text."""

import contextlib
import datetime
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.tables.grid import Grid, Row, under_header

log = logging.getLogger(__name__)


def read_sheet(path: Path, usual: Collection[str]) -> Grid:
    rows = _filled_rows(path)
    widths = Counter(len(cells) for _, cells in rows)
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    return under_header(path, lambda: rows, width, None, usual)


def _filled_rows(path: Path) -> list[Row]:
    """Of the sheet that the workbook opens on."""
    import openpyxl

    try:
        with contextlib.closing(
            openpyxl.load_workbook(path, read_only=True, data_only=True)
        ) as book:
            visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
            sheets = {sheet.title: rows for sheet in visible if (rows := list(_rows(sheet)))}
            title = book.active.title if book.active else ""
    except Exception as error:  # of its zip, its XML or its contents, with no type in common
        raise ZooError(f"Cannot read {path} as a workbook ({error}). Save it as CSV.") from None
    if len(sheets.get(title, ())) < 2:  # a cover, and no table
        title = max(sheets, key=lambda title: len(sheets[title]), default="")
    if others := [repr(other) for other in sheets if other != title]:
        log.warning(
            "%s: reading the sheet %r, and not %s. For another, select it and save the workbook.",
            *(path.name, title, ", ".join(others)),
        )
    return sheets.get(title, [])


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs state too small a size, which would cut the table
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = [_shown(cell) for cell in row]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield number, cells


def _shown(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    value = None if cell.data_type == "e" else cell.value  # such as #N/A
    if isinstance(value, str):
        return unescape(value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # such as 007
    return "" if value is None else str(value)
