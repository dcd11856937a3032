"""The routes that take a CSV file or a workbook, and return it with a task's answers."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import Any

from flask import Blueprint, Response, abort, request, send_file
from pydantic import Field, Json
from werkzeug.datastructures import FileStorage
from werkzeug.exceptions import RequestEntityTooLarge

from serving.bodies import TABLE_LIMITS, check_characters, check_size, input_size, max_inputs
from serving.calls import Call
from serving.routes.api import find_task, read_options
from zoo import ZooError
from zoo.family import Result
from zoo.input_table import InputTable, choose_columns, expected_names
from zoo.inputs import cells_at, check_inputs
from zoo.io.files import EncodingError
from zoo.io.grid import Grid
from zoo.io.limits import TableTooLarge
from zoo.io.tables import open_grid
from zoo.notes import capture_notes
from zoo.settings import TableOptions, setting

routes = Blueprint("tables", __name__)

MEDIA_TYPES = {
    ".csv": "text/csv",
    ".tsv": "text/tab-separated-values",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".xlsm": "application/vnd.ms-excel.sheet.macroEnabled.12",
}
NOTES_HEADER = "Zoo-Notes"
MAX_NAME_CHARACTERS = 100
MAX_NOTES_BYTES = 3_000  # a proxy may refuse more than 4 KiB of headers
PREVIEW_ROWS, PREVIEW_CHARACTERS = 5, 200


class TableForm(TableOptions):
    """The fields that a request may have beside its `file`."""

    column: list[str] = setting(
        [], "The column to read, or its position without a header. Twice for a pair.", max_length=2
    )
    encoding: str = setting("utf-8", "Of a CSV or TSV file, such as gb18030.", max_length=40)
    options: Json[dict[str, Any]] = Field({}, description="The task's options, as a JSON object.")


@dataclass(frozen=True)
class Upload:
    """The request's file, in a temporary folder, with its fields and the notes on reading it."""

    name: str  # as the client calls it
    path: Path
    form: TableForm
    notes: list[str]

    def open(self, call: Call) -> Grid:
        """Read the table within the server's limits."""
        names = expected_names(self.form.column, call.version.spec.config.input_columns())
        form = self.form
        grid = open_grid(self.path, form.encoding, names, form.header, limits=TABLE_LIMITS)
        if not grid.columns:
            raise ZooError(f"{self.path} is empty.")
        return grid

    def input_places(self, call: Call, grid: Grid) -> list[int]:
        """Return the indices of the columns to read."""
        choices = call.version.spec.config.input_columns()
        return choose_columns(self.path.name, grid, self.form.column, choices, "the field column")

    def with_own_name(self, message: str) -> str:
        """Put the client's name for the file in a message, in place of the temporary path."""
        pattern = f"{re.escape(str(self.path))}|{re.escape(self.path.name)}"
        return re.sub(pattern, lambda _: self.name, message)


@routes.post("/api/<name>/<task_name>/table")
def answer(name: str, task_name: str) -> Response:
    """Return the uploaded table with the task's answers as new columns."""
    call = Call(name)
    task = find_task(call, task_name)
    with _received_upload() as upload:
        options, grid = read_options(task, upload.form.options), upload.open(call)
        table = InputTable(task, upload.path, grid, upload.input_places(call, grid))
        sizes = [input_size(task, item) for row, item in table.rows() if table.has_input(row)]
        check_size(1, dict(options))
        if len(sizes) > (most := max_inputs(dict(options))):
            advice = ", or lower max_new_tokens" * ("max_new_tokens" in dict(options))
            raise TableTooLarge(
                f"{upload.path} has {len(sizes):,} rows to answer, and the limit is {most:,}. "
                f"Split it{advice}."
            )
        check_characters(task, sizes, task.max_request(options))

        def run(inputs: list[Any]) -> list[Result]:
            return call.run(task, task.run, check_inputs(task, inputs), options)

        own_name = Path(upload.name)
        target = upload.path.with_name(f"answers{upload.path.suffix}")
        table.write_answered(target, run)
        response = _attachment(target, f"{own_name.stem}-answers{own_name.suffix}")
    response.headers[NOTES_HEADER] = _notes_header(list(map(upload.with_own_name, upload.notes)))
    return response


@routes.post("/api/<name>/<task_name>/table/preview")
def preview(name: str, task_name: str) -> dict[str, Any]:
    """Describe how the uploaded table is read: its columns, its first rows and its input."""
    call = Call(name)
    find_task(call, task_name)
    with _received_upload() as upload:
        grid, places = upload.open(call), list[int]()
        # The client may still have to choose, and `input_columns` tells what a note would.
        with suppress(*(() if upload.form.column else (ZooError,))), capture_notes():
            places = upload.input_places(call, grid)
        filled = (cells_at(row, range(len(grid.columns))) for row in grid.rows() if row.width)
        first = [list(map(_shortened, cells)) for cells in islice(filled, PREVIEW_ROWS)]
        count = len(first) + sum(1 for _ in filled)
    return {
        "columns": grid.columns,
        "input_columns": [grid.columns[place] for place in places],
        "rows": count,
        "first_rows": first,
        "notes": list(map(upload.with_own_name, upload.notes)),
    }


@contextmanager
def _received_upload() -> Iterator[Upload]:
    """Yield the request's file, which is deleted afterwards. Errors call it by its own name."""
    file, form = _read_form()
    # The client's name is only shown, and never part of a path.
    name = "".join(filter(str.isprintable, PureWindowsPath(file.filename or "").name))
    name = name[-MAX_NAME_CHARACTERS:]
    if (suffix := Path(name).suffix.lower()) not in MEDIA_TYPES:
        raise ZooError(f"{name or 'The file'} is not a table. Save it as .csv, .tsv or .xlsx.")
    with tempfile.TemporaryDirectory() as folder, capture_notes() as notes:
        upload = Upload(name, Path(folder, f"upload{suffix}"), form, notes)
        file.save(upload.path)
        try:
            yield upload
        except TableTooLarge as error:
            abort(413, upload.with_own_name(str(error)))
        except EncodingError as error:
            advice = "Give the file's encoding, or save it as UTF-8."
            raise ZooError(f"{upload.with_own_name(error.fault)} {advice}") from None
        except ZooError as error:
            # A note may name the cause, such as the sheet that was read.
            message, *told = map(upload.with_own_name, [str(error), *notes])
            told = [_shortened(note, MAX_NOTES_BYTES) for note in told]
            raise ZooError(" ".join([message, *told])) from None


def _read_form() -> tuple[FileStorage, TableForm]:
    """Return the one file of a multipart request, and its other fields."""
    try:
        files, fields = request.files, request.form
    except RequestEntityTooLarge:
        most = TABLE_LIMITS.file_bytes // 2**20
        abort(413, f"The upload is over {most} MiB, or a field is too long. Split the file.")
    if [key for key, _ in files.items(multi=True)] != ["file"]:
        raise ZooError("Send one table as the form field file, as with curl -F file=@table.csv.")
    return files["file"], TableForm.parse({**fields.to_dict(), "column": fields.getlist("column")})


def _attachment(path: Path, name: str) -> Response:
    """Return a download of the file at `path`, which may then be deleted."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115  (the response closes it)
    with path.open("rb") as file:
        shutil.copyfileobj(file, copy)
    copy.seek(0)
    response = send_file(copy, MEDIA_TYPES[path.suffix], as_attachment=True, download_name=name)
    response.content_length = path.stat().st_size
    return response


def _notes_header(notes: list[str]) -> str:
    """Return the notes as a JSON list in ASCII, each cut short if they are too long together."""
    length = MAX_NOTES_BYTES
    while len(header := json.dumps([_shortened(n, length) for n in notes])) > MAX_NOTES_BYTES:
        length //= 2
    return header


def _shortened(text: str, most: int = PREVIEW_CHARACTERS) -> str:
    return text if len(text) <= most else f"{text[:most]}…"
