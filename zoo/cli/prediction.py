"""Running `zoo predict` on input of any size: lines give lines, and a table gains columns."""

import functools
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from zoo.cli import terminal
from zoo.family import Result, Task
from zoo.inputs import cells_at, input_places, leading_columns, read_inputs, row_input
from zoo.io.cells import cell_text
from zoo.io.chunks import chunked
from zoo.io.columns import find_column
from zoo.io.files import LineReader, text_output
from zoo.io.grid import Row
from zoo.io.table_writer import Cell, widened_table
from zoo.io.tables import open_grid
from zoo.model import Model
from zoo.runtime.options import Runtime
from zoo.settings import Settings
from zoo.storage.folder import ModelFolder

CHUNK_CHARACTERS = 500_000

_DECIMAL_COMMA = re.compile(r"-?\d+,\d+")


@dataclass(frozen=True)
class PredictionWriter:
    """Runs a task on texts, a file or a table, and writes the results as they come."""

    folder: ModelFolder
    task: Task
    options: Settings
    runtime: Runtime
    output: Path | None  # or standard output
    as_json: bool

    @functools.cached_property
    def model(self) -> Model:
        """Load the model on first use."""
        if self.runtime == "savedmodel":
            terminal.import_tensorflow_quietly("A SavedModel")
        return Model(self.folder, self.runtime)

    def texts(self, inputs: list[Any]) -> None:
        """Run the task on inputs that are already checked, and write each result."""
        self._run_and_write([inputs])

    def lines(self, path: Path, encoding: str) -> None:
        """Stream a text or JSON file through the task, and write each input's result."""
        lines = LineReader(path, encoding)
        size = None if lines.is_pipe else path.stat().st_size
        chunks = self._chunks(read_inputs(self.task, lines), lambda: lines.waiting)
        with self._progress_bar(size) as advance:
            self._run_and_write(chunks, lambda rows: advance(rows, lines.position))

    def table(self, path: Path, encoding: str, named: Sequence[str], has_header: bool) -> None:
        """Run the task on each row, and write the table with result columns added, or JSON.

        `named` lists the input columns. If it is empty, the model's usual ones are used.
        """
        choices = self.folder.spec.config.input_columns()
        names = named or {name for each in choices for name in each}
        grid = open_grid(path, encoding, names, has_header)
        if not (named or grid.header):
            named = leading_columns(path.name, grid, len(choices[0]))
        indices = input_places(path.name, grid.columns, named, choices)

        def rows() -> Iterator[tuple[Row, Any]]:
            for row in grid.rows():
                yield (
                    row,
                    row_input(self.task, cells_at(row, indices), f"{path}, line {row.number}"),
                )

        # Read the table once first, so that a broken row shows before the work begins.
        total, width, decimal = 0, len(grid.columns), "."
        for row, _ in rows():
            total += 1
            width = width if grid.delimiter else max(width, len(row.cells))
            decimal = "," if any(map(_DECIMAL_COMMA.fullmatch, row.cells)) else decimal

        with self._progress_bar(total) as advance:
            if self.as_json:
                self._run_and_write(
                    self._chunks(item for _, item in rows()), lambda n: advance(n, n)
                )
                return
            with widened_table(path, grid, width, self.output, decimal) as write:
                (example,) = self.model.run(self.task, self.task.examples[:1], self.options)
                added = [
                    _unique_column_name(name, grid.columns) for name in self.task.cells(example)
                ]
                if grid.header:
                    write(grid.header, added)
                done = 0
                for chunk in self._chunks(rows(), item_of=lambda row: row[1]):
                    results = self.model.run(self.task, [item for _, item in chunk], self.options)
                    for (row, _), result in zip(chunk, results, strict=True):
                        has_input = any(map(str.strip, cells_at(row, indices)))
                        write(row, self._result_cells(result) if has_input else [""] * len(added))
                    done += len(chunk)
                    advance(done, done)

    def _result_cells(self, result: Result) -> list[Cell]:
        values = self.task.cells(result).values()
        return [value if type(value) in (int, float) else cell_text(value) for value in values]

    def _chunks(
        self,
        items: Iterable[Any],
        waiting: Callable[[], bool] = lambda: False,
        item_of: Callable[[Any], Any] = lambda item: item,
    ) -> Iterator[list[Any]]:
        """Group items into chunks to run at once. A chunk ends early when `waiting()` is true."""
        return chunked(
            items,
            CHUNK_CHARACTERS,
            lambda each: self.task.length(item_of(each)),
            lambda chunk: len(chunk) == self.task.batch_rows or waiting(),
        )

    def _run_and_write(
        self, chunks: Iterable[list[Any]], advance: Callable[[int], None] = lambda rows: None
    ) -> None:
        show = functools.partial(json.dumps, ensure_ascii=False) if self.as_json else self.task.show
        done = 0
        with text_output(self.output) as file:
            for chunk in chunks:
                results = self.model.run(self.task, chunk, self.options)
                file.writelines(show(result) + "\n" for result in results)
                file.flush()
                advance(done := done + len(chunk))

    @contextmanager
    def _progress_bar(self, total: int | None) -> Iterator[Callable[[int, int], None]]:
        """Yield a function that updates a progress bar with (inputs done, part of `total` done).

        No bar is shown without a terminal, or when the results themselves go to the screen.
        """
        if not sys.stderr.isatty() or (sys.stdout.isatty() and not self.output):
            yield lambda rows, completed: None
            return
        from rich import progress

        _ = self.model  # loading it may hide standard error for a moment
        with progress.Progress(
            console=terminal.NOTES, transient=True, redirect_stdout=False
        ) as bar:
            job = bar.add_task("Starting", total=total)
            yield lambda rows, completed: bar.update(
                job, completed=completed, description=f"{rows:,} answered"
            )


def _unique_column_name(name: str, header: Sequence[str]) -> str:
    tries = (name if n == 1 else f"{name}_{n}" for n in count(1))
    return next(each for each in tries if not find_column(header, [each]))
