"""Reading texts without labels, as inputs of a model's default task."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from training.data.sources import Data, read_examples
from zoo.errors import ZooError
from zoo.family import ModelSpec
from zoo.inputs import check_input, input_places, read_inputs, row_input
from zoo.io.cells import cell_text
from zoo.io.columns import by_position
from zoo.io.files import LineReader
from zoo.io.tables import is_table, read_table
from zoo.notes import format_counts, note


def read_unlabelled(
    data: Data, spec: ModelSpec, encoding: str, has_header: bool = True
) -> tuple[list[Any], list[str]]:
    """Return the inputs in `data` that are not empty, and the names of their sources.

    A text file has one input per line. Of a table, the columns that `zoo predict` takes are read.
    """
    task, choices = spec.task(), spec.config.input_columns()
    names = [name for choice in choices for name in choice]

    def from_rows(source: str, rows: Sequence[dict[str, Any]]) -> list[Any]:
        columns = list({name: None for row in rows for name in row})
        in_order = not has_header or len(columns) == len(choices[0])
        named = columns[: len(choices[0])] if in_order else ()
        try:
            chosen = [columns[place] for place in input_places(source, columns, named, choices)]
        except ZooError:
            raise ZooError(
                f"{source} has no column of texts. Name it {' and '.join(choices[0])!r}."
            ) from None
        return [
            row_input(task, [cell_text(row.get(name)) for name in chosen], f"{source}, row {n}")
            for n, row in enumerate(rows, 1)
        ]

    def not_empty(source: str, inputs: list[Any]) -> list[Any]:
        kept = [item for item in inputs if not isinstance(item, str) or item.strip()]
        if len(kept) < len(inputs):
            note(
                source, f"left out {format_counts(input=len(inputs) - len(kept))}, for being empty."
            )
        return kept

    def read_file(path: Path) -> list[Any]:
        if not is_table(path, encoding, names):
            return not_empty(path.name, list(read_inputs(task, LineReader(path, encoding))))
        rows = [row for _, row in read_table(path, encoding, names, has_header).rows]
        return not_empty(path.name, from_rows(path.name, rows)) if rows else []

    def read_items(items: Sequence[Any]) -> list[Any]:
        if isinstance(items[0], dict):
            rows = items if has_header else list(map(by_position, items))
            return not_empty("The texts", from_rows("The data", rows))
        checked = [check_input(task, item, f"Text {n}") for n, item in enumerate(items)]
        return not_empty("The texts", checked)

    return read_examples(data, read_file, read_items)
