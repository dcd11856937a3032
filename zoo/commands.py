"""`zoo list`, `zoo predict` and `zoo export`."""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.table import Table

from zoo import export as exports
from zoo.card import format_value
from zoo.family import Task
from zoo.files import STANDARD_INPUT
from zoo.folder import open_folder, shipped_names
from zoo.inputs import read_inputs, typed_inputs
from zoo.model import Model
from zoo.settings import Settings
from zoo.terminal import (
    SettingsHelp,
    encoding_option,
    import_tensorflow_quietly,
    input_option,
    json_option,
    set_option,
)

CHUNK_CHARACTERS = 500_000


@click.command("list")
def list_models() -> None:
    """List the shipped models."""
    table = Table("model", "tasks", "headline", "size", "data's terms", box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for folder in map(open_folder, shipped_names()):
        family, first = folder.blueprint.family, folder.manifest.metrics[0]
        size = sum(path.stat().st_size for path in folder.path.iterdir() if path.is_file())
        table.add_row(
            folder.name,
            ", ".join(family.tasks),
            f"{family.headline} {format_value(first.values[family.headline])} on {first.data}",
            f"{size / 1e6:.1f} MB",
            folder.manifest.terms,
        )
    Console(markup=False, width=None if sys.stdout.isatty() else 200).print(table)


def _task_options(model: str) -> dict[str, type[Settings]]:
    return {name: task.options for name, task in open_folder(model).blueprint.tasks.items()}


@click.command(cls=SettingsHelp, settings=_task_options)
@click.argument("model")
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@input_option
@click.option("--task", "task_name", help="One of the model's tasks. Default: its first.")
@set_option
@encoding_option
@json_option
def predict(
    model: str,
    texts: tuple[str, ...],
    source: Path | None,
    task_name: str | None,
    assignments: tuple[str, ...],
    encoding: str,
    as_json: bool,
) -> None:
    """Run a model on texts.

    `zoo predict MODEL --help` lists the settings.
    """
    folder = open_folder(model)
    task = folder.blueprint.task(task_name)
    options = task.options.parse(task.options.read_assignments(assignments))
    if bool(texts) == bool(source):
        raise click.UsageError("Give either TEXT or --input FILE (- for standard input).")
    import_tensorflow_quietly()
    loaded = Model(folder)
    if source:
        typed = source == STANDARD_INPUT and sys.stdin.isatty()
        chunks = _chunks(
            task, read_inputs(task, source, encoding), 0 if typed else CHUNK_CHARACTERS
        )
    else:
        chunks = iter([typed_inputs(task, texts)])
    for chunk in chunks:
        for result in loaded.run(task, chunk, options):
            # Not click.echo, which strips escape sequences from the user's text in a pipe.
            print(json.dumps(result, ensure_ascii=False) if as_json else task.show(result))
        sys.stdout.flush()


def _chunks(task: Task, inputs: Iterable[Any], characters: int) -> Iterator[list[Any]]:
    chunk: list[Any] = []
    size = 0
    for item in inputs:
        chunk.append(item)
        size += task.length(item)
        if size >= characters or len(chunk) == task.batch_rows:
            yield chunk
            chunk, size = [], 0
    yield chunk


@click.command()
@click.argument("model")
@click.option(
    "--to",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to add the next numbered version. Default: where the model keeps its exports.",
)
def export(model: str, to: Path | None) -> None:
    """Write a SavedModel that takes strings, and print its path."""
    folder = open_folder(model)
    import_tensorflow_quietly()
    click.echo(exports.export(folder, to or exports.export_home(folder)))
