"""The XML inside an .xlsx file: which cells are in use, and a copy with more cells in it.

openpyxl reads the values. It cannot save a copy, because it would drop the formulas' results and
the drawings that it does not know.
"""

import posixpath
import re
import shutil
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from lxml import etree
from openpyxl.utils import column_index_from_string, get_column_letter

from zoo.errors import ZooError

MAX_ROWS, MAX_COLUMNS, MAX_CELL_CHARACTERS = 2**20, 2**14, 32_767  # Excel's limits
# A real workbook unpacks to between 5 and 30 times its size.
MAX_UNPACKED_RATIO, ALWAYS_UNPACKED_BYTES = 100, 20_000_000

Value = str | int | float | None

# XML has no place for these characters, so a workbook writes _xHHHH_, and escapes that form too.
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_SAFE = {"resolve_entities": False}


def open_archive(path: Path) -> zipfile.ZipFile:
    """Open a workbook, unless it would unpack to far more than its size."""
    archive = zipfile.ZipFile(path)
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > max(ALWAYS_UNPACKED_BYTES, MAX_UNPACKED_RATIO * path.stat().st_size):
        archive.close()
        raise ZooError(
            f"{path} unpacks to over {MAX_UNPACKED_RATIO} times its size. Save it as CSV."
        )
    return archive


def sheet_members(archive: zipfile.ZipFile) -> dict[str, str]:
    """Map each sheet's title to the name of its XML file in the archive."""

    def parse(name: str) -> Any:
        return etree.fromstring(archive.read(name), etree.XMLParser(**_SAFE))

    def links(owner: str) -> dict[str, tuple[str, str]]:
        folder, name = posixpath.split(owner)
        return {
            link.get("Id"): (link.get("Type"), posixpath.join(folder, link.get("Target")))
            for link in parse(posixpath.join(folder, "_rels", f"{name}.rels"))
        }

    book = next(to for kind, to in links("").values() if kind.endswith("/officeDocument"))
    targets = links(book := book.lstrip("/"))
    sheets = [
        (sheet.get("name"), posixpath.normpath(targets[value][1]).lstrip("/"))
        for sheet in parse(book).iterfind("{*}sheets/{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    ]
    if len({member for _, member in sheets}) < len(sheets):  # it would be read once for each
        raise zipfile.BadZipFile("two sheets have the same contents")
    return dict(sheets)


def used_cells(archive: zipfile.ZipFile, member: str) -> dict[int, dict[int, str]]:
    """Return a sheet's cells that have a value or a formula, as {row: {column: formula}}.

    The formula is "" unless the cell has one whose result was never stored.
    """
    used, number = {}, 0
    with archive.open(member) as file:
        for _, row in etree.iterparse(file, tag="{*}row", **_SAFE):
            number = int(row.get("r", number + 1))
            if cells := {
                n: _uncalculated_formula(cell)
                for n, cell in _cells_with_column_numbers(row)
                if len(cell)
            }:
                used[number] = cells
            row.clear()
    return used


def _cells_with_column_numbers(row: Any) -> Iterator[tuple[int, Any]]:
    column = 0
    for cell in row.iterchildren("{*}c"):
        letters = cell.get("r", "").rstrip("0123456789")
        column = column_index_from_string(letters) if letters else column + 1
        yield column, cell


def _uncalculated_formula(cell: Any) -> str:
    """Return the cell's formula if it has no stored result, and otherwise ""."""
    if not cell[0].tag.endswith("}f") or cell.findtext("{*}v") or cell.get("t") == "str":
        return ""
    return f"={cell[0].text or ''}"


def escape_text(text: str) -> str:
    """Escape the characters that a worksheet's XML cannot hold. Refuse text too long for a cell."""
    if len(text) > MAX_CELL_CHARACTERS:
        raise ZooError(
            f"A workbook's cell holds at most {MAX_CELL_CHARACTERS:,} characters. Use a .csv file."
        )
    return _NOT_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def copy_with_columns(
    source: Path, target: Path, title: str, added: Mapping[int, Sequence[Value]]
) -> None:
    """Copy a workbook, and put `added`, by row number, to the right of all that a sheet holds."""
    with open_archive(source) as old, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as new:
        changed = sheet_members(old)[title]
        for member in old.infolist():
            large = member.file_size > 2**29
            with old.open(member) as file, new.open(member.filename, "w", force_zip64=large) as out:
                if member.filename == changed:
                    tree = etree.parse(file, etree.XMLParser(**_SAFE))
                    _add_columns(tree.getroot(), added)
                    tree.write(out, encoding="UTF-8", xml_declaration=True, standalone=True)
                else:
                    shutil.copyfileobj(file, out)


def _add_columns(sheet: Any, added: Mapping[int, Sequence[Value]]) -> None:
    """Insert `added`, by row number, into a sheet's XML after its last used column."""
    rows = sheet.findall("{*}sheetData/{*}row")
    first = 1 + max(
        (n for row in rows for n, cell in _cells_with_column_numbers(row) if len(cell)), default=0
    )
    if first + max(map(len, added.values()), default=0) - 1 > MAX_COLUMNS:
        raise ZooError(
            "The sheet has no free columns on its right for the answers. Use a .csv file."
        )
    etree.strip_elements(sheet, "{*}dimension")  # optional, and no longer true
    number = 0
    for row in rows:
        number = int(row.get("r", number + 1))
        if number not in added:
            continue
        row.attrib.pop("spans", None)  # likewise
        cells = dict(_cells_with_column_numbers(row))
        for column, value in enumerate(added[number], first):
            if value is not None:
                cells[column] = _new_cell(row, value)
        for column, cell in cells.items():
            cell.set("r", f"{get_column_letter(column)}{number}")
        row[:] = [*(cells[column] for column in sorted(cells)), *row.iterchildren("{*}extLst")]


def _new_cell(row: Any, value: str | float) -> Any:
    """Append and return a cell element: a number, or text that is never taken for a formula."""
    namespace = row.tag.removesuffix("row")
    cell = etree.SubElement(row, f"{namespace}c")
    if isinstance(value, str):
        cell.set("t", "inlineStr")
        text = etree.SubElement(etree.SubElement(cell, f"{namespace}is"), f"{namespace}t")
        text.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
        text.text = escape_text(value)
    else:
        etree.SubElement(cell, f"{namespace}v").text = repr(value)
    return cell
