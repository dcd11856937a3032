"""Running `zoo predict` on input of any size: lines give lines, and a table gains columns."""

import functools
import json
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from zoo.cli import terminal
from zoo.family import Result, Task
from zoo.input_table import InputTable, choose_columns, expected_names, input_chunks
from zoo.inputs import read_inputs
from zoo.io.files import LineReader, text_output
from zoo.io.tables import open_grid
from zoo.model import Model
from zoo.runtime.options import Runtime
from zoo.settings import Settings
from zoo.storage.folder import ModelFolder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PredictionWriter:
    """Runs a task on texts, a file or a table, and writes the results as they come."""

    folder: ModelFolder
    task: Task
    options: Settings
    runtime: Runtime
    output: Path | None  # or standard output
    as_json: bool
    noted: set[str] = field(default_factory=set)  # the notes logged so far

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
        chunks = input_chunks(self.task, read_inputs(self.task, lines), lambda: lines.waiting)
        with self._progress_bar(size) as advance:
            self._run_and_write(chunks, lambda rows: advance(rows, lines.position))

    def table(self, path: Path, encoding: str, named: Sequence[str], has_header: bool) -> None:
        """Run the task on each row, and write the table with result columns added, or JSON.

        `named` lists the input columns. If it is empty, the model's usual ones are used.
        """
        choices = self.folder.spec.config.input_columns()
        grid = open_grid(path, encoding, expected_names(named, choices), has_header)
        table = InputTable(self.task, path, grid, choose_columns(path.name, grid, named, choices))
        with self._progress_bar(table.row_count) as advance:
            if self.as_json:
                chunks = input_chunks(self.task, (item for _, item in table.rows()))
                self._run_and_write(chunks, lambda rows: advance(rows, rows))
            else:
                table.write_answered(self.output, self._run, lambda rows: advance(rows, rows))

    def _run(self, inputs: list[Any]) -> list[Result]:
        """Run the task, and log each different note on the results once. JSON needs none."""
        results = self.model.run(self.task, inputs, self.options)
        for note in () if self.as_json else map(self.task.note, results):
            if note and note not in self.noted:
                self.noted.add(note)
                log.info(note)
        return results

    def _run_and_write(
        self, chunks: Iterable[list[Any]], advance: Callable[[int], None] = lambda rows: None
    ) -> None:
        show = functools.partial(json.dumps, ensure_ascii=False) if self.as_json else self.task.show
        done = 0
        with text_output(self.output) as file:
            for chunk in chunks:
                file.writelines(show(result) + "\n" for result in self._run(chunk))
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
