"""Limits on a table from someone else, which hold however far a small file would expand."""

import copy
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from xml.parsers import expat

from zoo.errors import ZooError
from zoo.io.delimited import DELIMITERS
from zoo.io.files import BLOCK_BYTES
from zoo.io.grid import Grid

MAX_WORKBOOK_PARTS = 2_000
ELEMENTS_PER_CELL = 2  # a cell and its value


class TableTooLarge(ZooError):
    """A table is over one of its `TableLimits`."""


class TableLimits(NamedTuple):
    """The most that a table may hold.

    Attributes:
        file_bytes: Of the file and, in a workbook, of its unpacked parts and of its cells' texts.
        columns: With or without a name.
        cells: Rows times columns, empty ones included.
    """

    file_bytes: int
    columns: int
    cells: int

    def check_delimited(self, path: Path) -> None:
        """Refuse a CSV or TSV file with far too many separators, before any row is parsed."""
        content = path.read_bytes()
        marks = f"{DELIMITERS}\n\r".encode()
        # A text's own commas count too, so only the parsed table is held to the exact limit.
        if len(content) - len(content.translate(None, marks)) > 2 * self.cells:
            raise self._too_many_cells(path)

    def check_workbook(self, path: Path) -> None:
        """Refuse a workbook that unpacks to too many bytes or XML elements, without keeping any."""
        unpacked = elements = 0

        def count_element(*_: object) -> None:
            nonlocal elements
            if (elements := elements + 1) > ELEMENTS_PER_CELL * self.cells:
                raise self._too_many_cells(path)

        def refuse_doctype(*_: object) -> None:  # its entities could expand a hundredfold
            raise zipfile.BadZipFile("it declares a document type")

        with zipfile.ZipFile(path) as archive:
            if len(archive.infolist()) > MAX_WORKBOOK_PARTS:
                raise _too_large(path, f"has over {MAX_WORKBOOK_PARTS:,} parts")
            for member in map(copy.copy, archive.infolist()):
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise zlib.error("it is compressed in an unusual way")
                member.file_size = 2 * self.file_bytes  # the size that it states may be false
                parser = expat.ParserCreate()
                parser.StartElementHandler = count_element
                parser.StartDoctypeDeclHandler = refuse_doctype
                with archive.open(member) as file:
                    while block := file.read(BLOCK_BYTES):
                        self.check_unpacked(path, unpacked := unpacked + len(block))
                        with suppress(expat.ExpatError):  # as in a picture
                            parser.Parse(block)

    def check_unpacked(self, path: Path, size: int) -> None:
        """Refuse a workbook once `size` bytes or characters have come out of it."""
        if size > self.file_bytes:
            raise _too_large(path, f"unpacks to over {self.file_bytes // 2**20} MiB")

    def check_shape(self, path: Path, rows: int, columns: int) -> None:
        """Refuse a table of this many rows and columns if either is too many."""
        if columns > self.columns:
            raise _too_large(path, f"has over {self.columns:,} columns")
        if rows * columns > self.cells:
            raise self._too_many_cells(path)

    def check_grid(self, path: Path, grid: Grid) -> None:
        """Refuse a table whose rows, when filled up to its width, would be too many cells."""
        self.check_shape(path, 0, len(grid.columns))
        for number, _ in enumerate(grid.rows(), 1):
            self.check_shape(path, number, len(grid.columns))

    def _too_many_cells(self, path: Path) -> TableTooLarge:
        return _too_large(path, f"has over {self.cells:,} cells, counting the empty ones")


def _too_large(path: Path, fault: str) -> TableTooLarge:
    return TableTooLarge(f"{path} {fault}. Split it, or delete what the model does not need.")
