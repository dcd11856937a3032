"""A table whose rows are a task's inputs, and its copy with the answers as new columns."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from zoo.family import Result, Task
from zoo.inputs import cells_at, input_places, leading_columns, row_input
from zoo.io.cells import cell_text
from zoo.io.chunks import chunked
from zoo.io.grid import Grid, Row
from zoo.io.table_writer import Cell, widened_table

CHUNK_CHARACTERS = 500_000

_DECIMAL_COMMA = re.compile(r"-?\d+,\d+")

Choices = Sequence[tuple[str, ...]]  # as `Config.input_columns` gives them


def expected_names(named: Sequence[str], choices: Choices) -> set[str]:
    """Return the column names by which a table's header is recognised."""
    return set(named) or {name for each in choices for name in each}


def choose_columns(
    source: str, grid: Grid, named: Sequence[str], choices: Choices, option: str = "--column"
) -> list[int]:
    """Return the indices of the `named` columns or, if none is named, of the model's usual ones.

    `source` and `option` name the table and the user's option in messages.
    """
    if not (named or grid.header):
        named = leading_columns(source, grid, len(choices[0]), option)
    return input_places(source, grid.columns, named, choices, option)


def input_chunks(
    task: Task,
    items: Iterable[Any],
    waiting: Callable[[], bool] = lambda: False,
    input_of: Callable[[Any], Any] = lambda item: item,
) -> Iterator[list[Any]]:
    """Group items into chunks to run at once. A chunk ends early when `waiting()` is true."""
    return chunked(
        items,
        CHUNK_CHARACTERS,
        lambda each: task.length(input_of(each)),
        lambda chunk: len(chunk) == task.batch_rows or waiting(),
    )


class InputTable:
    """The inputs in the columns `places` of a table. Its rows are streamed, and never all held.

    Creating it reads the table once, so that a broken row shows before the work begins.
    """

    def __init__(self, task: Task, path: Path, grid: Grid, places: Sequence[int]) -> None:
        self.task, self.path, self.grid, self.places = task, path, grid, places
        self.row_count, self._width, self._decimal = 0, len(grid.columns), "."
        for row, _ in self.rows():
            self.row_count += 1
            if not grid.delimiter:  # a worksheet may have remarks beside its table
                self._width = max(self._width, len(row.cells))
            if any(map(_DECIMAL_COMMA.fullmatch, row.cells)):
                self._decimal = ","

    def rows(self) -> Iterator[tuple[Row, Any]]:
        """Yield each row with its validated input."""
        for row in self.grid.rows():
            where = f"{self.path}, line {row.number}"
            yield row, row_input(self.task, cells_at(row, self.places), where)

    def has_input(self, row: Row) -> bool:
        """Return whether the row has any text to answer."""
        return any(map(str.strip, cells_at(row, self.places)))

    def write_answered(
        self,
        target: Path | None,
        run: Callable[[list[Any]], list[Result]],
        advance: Callable[[int], None] = lambda rows: None,
    ) -> None:
        """Write the table to `target`, or to standard output, with the answers as new columns.

        `run` gives the results of a list of inputs, and `advance` gets the count of rows done.
        A row without text gets empty cells.
        """
        with widened_table(self.path, self.grid, self._width, target, self._decimal) as write:
            (example,) = run(list(self.task.examples[:1]))
            added = _unique_names(self.task.cells(example), self.grid.columns)
            if self.grid.header:
                write(self.grid.header, added)
            done = 0
            for chunk in input_chunks(self.task, self.rows(), input_of=lambda each: each[1]):
                results = iter(run([item for row, item in chunk if self.has_input(row)]))
                for row, _ in chunk:
                    answered = self.has_input(row)
                    write(row, self._result_cells(next(results)) if answered else [""] * len(added))
                advance(done := done + len(chunk))

    def _result_cells(self, result: Result) -> list[Cell]:
        values = self.task.cells(result).values()
        return [value if type(value) in (int, float) else cell_text(value) for value in values]


def _unique_names(names: Iterable[str], header: Sequence[str]) -> list[str]:
    """Return `names`, with a number after each one that the header already has."""
    taken = {column.casefold() for column in header}

    def unique(name: str) -> str:
        tries = (name if n == 1 else f"{name}_{n}" for n in count(1))
        return next(each for each in tries if each.casefold() not in taken)

    return list(map(unique, names))
