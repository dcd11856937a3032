"""The commands `zoo list`, `zoo predict` and `zoo export`."""

import sys
from pathlib import Path

import click

from zoo.cli.prediction import PredictionWriter
from zoo.cli.terminal import (
    SettingsHelp,
    encoding_option,
    import_tensorflow_quietly,
    input_option,
    json_option,
    set_option,
)
from zoo.export import foreign, onnx_export
from zoo.export import saved_model as exports
from zoo.inputs import typed_inputs
from zoo.io import json_values
from zoo.io.files import file_suffix
from zoo.io.tables import GRID_KINDS, SHEET_KINDS
from zoo.io.tfds import PREFIX
from zoo.runtime.options import Runtime, read_with_runtime, runtime_help
from zoo.settings import Settings, TableOptions
from zoo.storage.card import format_value
from zoo.storage.folder import open_folder, shipped_names


@click.command("list")
def list_models() -> None:
    """List the shipped models."""
    from rich.console import Console
    from rich.table import Table

    table = Table("model", "tasks", "headline", "size", "data's terms", box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for folder in map(open_folder, shipped_names()):
        family, first = folder.spec.family, folder.manifest.metrics[0]
        metric = family.headline
        metric = metric if isinstance(metric, str) else metric(folder.spec.config)
        size = sum(path.stat().st_size for path in folder.path.iterdir() if path.is_file())
        table.add_row(
            folder.name,
            ", ".join(family.tasks),
            f"{metric} {format_value(first.values[metric])} on {first.data}",
            f"{size / 1e6:.1f} MB",
            folder.manifest.terms,
        )
    Console(markup=False, width=None if sys.stdout.isatty() else 200).print(table)


def _task_options(model: str) -> dict[str, type[Settings]]:
    """Return the groups of settings that `zoo predict MODEL --help` lists, by heading."""
    spec = open_folder(model).spec
    options = {name: task.options for name, task in spec.tasks.items()}
    return options | {"a table": TableOptions} | runtime_help(spec.family)


@click.command(cls=SettingsHelp, settings=_task_options)
@click.argument("model")
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@input_option
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="NAME",
    help="The column to read from a table, or its position. Repeat for a pair of texts.",
)
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write to this file, whole or not at all. For a table: a .csv, .tsv or .xlsx.",
)
@click.option("--task", "task_name", help="One of the model's tasks. Default: its first.")
@set_option
@encoding_option
@json_option
def predict(
    model: str,
    texts: tuple[str, ...],
    source: Path | None,
    columns: tuple[str, ...],
    output: Path | None,
    task_name: str | None,
    assignments: tuple[str, ...],
    encoding: str,
    as_json: bool,
) -> None:
    """Run a model on texts. A table comes back with the answers as new columns.

    `zoo predict MODEL --help` lists the settings.
    """
    folder = open_folder(model)
    task = folder.spec.task(task_name)
    runtime, given = read_with_runtime(assignments, TableOptions, task.options)
    table = TableOptions.parse({k: given.pop(k) for k in TableOptions.model_fields if k in given})
    runtime = folder.choose_runtime(runtime)
    options = task.options.parse(given)
    if bool(texts) == bool(source):
        raise click.UsageError("Give either TEXT or --input FILE (- for standard input).")
    tabular = source and (
        columns or file_suffix(source) in GRID_KINDS or str(source).startswith(PREFIX)
    )
    if columns and (not source or file_suffix(source) in json_values.KINDS):
        raise click.UsageError("--column needs an --input that is a CSV, a TSV or a workbook.")
    if output:
        _check_output(output, source, as_table=bool(tabular) and not as_json)
    answering = PredictionWriter(folder, task, options, runtime, output, as_json)
    if not source:
        answering.texts(typed_inputs(task, texts))
    elif tabular:
        answering.table(source, encoding, columns, table.header)
    else:
        answering.lines(source, encoding)


def _check_output(output: Path, source: Path | None, *, as_table: bool) -> None:
    """Refuse an --output that cannot be written, is the input or has the wrong suffix."""
    if not output.parent.is_dir():
        raise click.UsageError(f"There is no folder {output.parent} for --output.")
    if output.exists() and not output.is_file():
        raise click.UsageError(f"{output} is not a file. Leave --output out to print the results.")
    if source and source.exists() and output.exists() and output.samefile(source):
        raise click.UsageError("--output would replace --input. Give it another name.")
    # A copy of a workbook keeps its macros, and so its kind.
    workbook = file_suffix(source) if source and file_suffix(source) in SHEET_KINDS else ".xlsx"
    if as_table and not (
        file_suffix(output) in (".csv", ".tsv") or output.suffix.lower() == workbook
    ):
        raise click.UsageError(f"Name a table's --output .csv, .tsv or {workbook}, or add --json.")
    if not as_table and file_suffix(output) in GRID_KINDS:
        raise click.UsageError("Only a table as --input, without --json, is written as a table.")


@click.command()
@click.argument("model")
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["savedmodel", "onnx", "keras-nlp", "transformers"]),
    default="savedmodel",
    help="Write a SavedModel that takes strings (the default), a self-contained folder for ONNX "
    "Runtime, or a folder for that library.",
)
@click.option(
    "--to",
    type=click.Path(file_okay=False, path_type=Path),
    help="A SavedModel is added here as the next numbered version, by default where the model "
    "keeps its exports. The other formats need a new or empty folder.",
)
@click.option(
    "--quantize",
    type=click.Choice(["int8"]),
    help="With --format onnx, store a transformer's weights in int8: smaller and faster.",
)
def export(model: str, format_name: str, to: Path | None, quantize: Runtime | None) -> None:
    """Export a model, and print the export's path."""
    folder = open_folder(model)
    if quantize and format_name != "onnx":
        raise click.UsageError(
            f"--format {format_name} cannot be quantised. Use --format onnx --quantize int8."
        )
    if format_name == "savedmodel":
        import_tensorflow_quietly()
        click.echo(exports.export(folder, to or exports.export_home(folder)))
        return
    if to is None:
        raise click.UsageError(f"--format {format_name} needs --to, with a new or empty folder.")
    if format_name == "onnx":
        onnx_export.export(folder, to, quantize or "float32")
    else:
        import_tensorflow_quietly()
        foreign.export(folder, format_name, to)
    click.echo(to)
