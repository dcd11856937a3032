"""A task's inputs, checked: from a list, the command line, a file's lines or a table's rows."""

import functools
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from pydantic import TypeAdapter, ValidationError

from zoo.errors import ZooError, unknown_name
from zoo.family import Task
from zoo.io import json_values
from zoo.io.columns import HEADER_ADVICE, find_column, holds_ids, quote_names
from zoo.io.files import LineReader, file_suffix
from zoo.io.grid import SAMPLE_ROWS, Grid, Row
from zoo.io.tables import grid_of
from zoo.notes import note
from zoo.settings import validation_message

_OPENS_JSON = re.compile(r'\s*(\{\s*"|\[\s*["{])')  # and not "[laughs] well"


@functools.cache
def _validator(kind: Any) -> Callable[[Any], Any]:
    return TypeAdapter(kind).validator.validate_python


def check_inputs(task: Task, inputs: Iterable[Any], name: str = "inputs") -> list[Any]:
    """Validate a list of inputs for `task`, and return them. Errors refer to `name[index]`."""
    if isinstance(inputs, str | bytes | Mapping) or not isinstance(inputs, Iterable):
        raise ZooError("Pass a list of inputs, even for a single one: [text].")
    return [check_input(task, item, f"{name}[{i}]") for i, item in enumerate(inputs)]


def check_input(task: Task, item: Any, where: str) -> Any:
    """Validate one input's type and length, and return it parsed. Errors start with `where`."""
    try:
        checked = _validator(task.input)(item)
    except ValidationError as error:
        raise ZooError(f"{where}: {validation_message(error)}") from None
    if (length := task.length(checked)) > task.max_length:
        raise ZooError(
            f"{where} has {length:,} characters, and the limit is {task.max_length:,}. Split it."
        )
    return checked


def typed_inputs(task: Task, texts: Sequence[str]) -> list[Any]:
    """Parse and validate the inputs that were typed as command-line arguments."""
    return [typed_input(task, text, f"TEXT {number}") for number, text in enumerate(texts, 1)]


def read_inputs(task: Task, lines: LineReader) -> Iterator[Any]:
    """Yield a file's validated inputs: one per line, or one per value of a JSON file."""
    if file_suffix(lines.path) in json_values.KINDS:
        unit, values = json_values.read_values(lines.path, lines)
        return (check_input(task, item, f"{lines.path}, {unit} {n}") for n, item in values)
    return (typed_input(task, line, f"{lines.path}, line {n}") for n, line in enumerate(lines, 1))


def typed_input(task: Task, text: str, where: str) -> Any:
    """Validate an input given as a string, parsing it as JSON if the task takes such input."""
    if not (task.structured and _OPENS_JSON.match(text)):
        return check_input(task, text, where)
    try:
        item = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ZooError(f"{where} is not JSON: {error}.") from None
    return check_input(task, item, where)


def is_dataframe(inputs: Any) -> bool:
    """Return whether `inputs` is a pandas DataFrame, without importing pandas."""
    pandas = sys.modules.get("pandas")  # importing it takes longer than most predictions
    return bool(pandas and isinstance(inputs, pandas.DataFrame))


def dataframe_inputs(
    task: Task, frame: Any, named: Sequence[str], choices: Sequence[tuple[str, ...]]
) -> list[Any]:
    """Return a validated input per DataFrame row, from the columns that `input_places` picks."""
    columns = list(map(str, frame.columns))
    if not named and len(columns) == len(choices[0]) == 1:
        named = columns
    places = input_places("The DataFrame", columns, named, choices, option="column=")
    grid = grid_of(places, frame.iloc[:, places].itertuples(index=False))
    return [row_input(task, row.cells, f"Row {row.number - 1}") for row in grid.rows()]


def row_input(task: Task, cells: Sequence[str], where: str) -> Any:
    """Return a validated input from a row's one cell, or a text pair from its two."""
    if len(cells) == 1:
        return typed_input(task, cells[0], where)
    return check_input(task, dict(zip(("text", "text_pair"), cells, strict=True)), where)


def cells_at(row: Row, places: Sequence[int]) -> list[str]:
    """Return the row's cells at the indices `places`, with "" for any beyond its end."""
    return [row.cells[place] if place < len(row.cells) else "" for place in places]


def input_places(
    source: str,
    columns: Sequence[str],
    named: Sequence[str],
    choices: Sequence[tuple[str, ...]],
    option: str = "--column",
) -> list[int]:
    """Return the indices of the `named` columns, or else of the first of `choices` that exists.

    `source` and `option` name the table and the user's option in messages.
    """
    names, wanted = [name for name in columns if name], len(choices[0])
    how = f"{option} {'once' if wanted == 1 else 'twice, for the two texts of a pair'}"
    if named and len(named) != wanted:
        raise ZooError(f"For this model, give {how}.")
    for name in named:
        if not find_column(names, [name]):
            raise unknown_name("column", name, names)
    for choice in [named] if named else choices:
        if len(found := [c for name in choice if (c := find_column(names, [name]))]) == wanted:
            if repeated := [name for name in found if names.count(name) > 1]:
                raise ZooError(f"{source} has two columns named {repeated[0]!r}.")
            noun = "column" if wanted == 1 else "columns"
            note(source, f"answering the {noun} {' and '.join(map(repr, found))}.")
            return [columns.index(name) for name in found]
    advice = f" {HEADER_ADVICE}" * (option != "column=")  # a DataFrame always has a header
    raise ZooError(f"{source}: give {how}. There are: {quote_names(names)}.{advice}")


def leading_columns(source: str, grid: Grid, count: int, option: str) -> list[str]:
    """Return the names of the first `count` columns of a table without a header.

    Raise a ZooError if a later column has at least as much text, and so may be the one meant.
    """
    sample = list(islice(grid.rows(), SAMPLE_ROWS))
    cells = list(zip(*(cells_at(row, range(len(grid.columns))) for row in sample), strict=True))
    sizes = [0 if holds_ids(column) else sum(map(len, column)) for column in cells]
    if len(sizes) > count and min(sizes[:count]) <= max(sizes[count:]):
        raise ZooError(
            f"{source} has no header, and its longest texts are not in its first column. Give "
            f"{option} a position from 1 to {len(sizes)}."
        )
    return grid.columns[:count]
