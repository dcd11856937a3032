"""`zoo train`, `zoo tune`, `zoo evaluate` and `zoo explain`."""

import functools
import json
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import training
from training.tuning.spaces import DEFAULT_TRIALS, read_space
from zoo.cli.terminal import (
    NOTES,
    DataName,
    SettingsHelp,
    encoding_option,
    import_tensorflow_quietly,
    input_option,
    json_option,
    set_option,
)
from zoo.family import get_family
from zoo.inputs import read_inputs, typed_inputs
from zoo.io.files import LineReader
from zoo.runtime.options import read_with_runtime, runtime_help
from zoo.settings import Settings
from zoo.storage.card import format_value
from zoo.storage.folder import open_folder

DATA = DataName(exists=True, readable=True, path_type=Path)


def _training_command(function: Callable[..., None]) -> click.Command:
    """Turn `function` into a command whose options are the arguments of `training.fit`.

    The function receives them under the same names.
    """
    options = [
        click.argument("family"),
        click.option("--train", type=DATA, multiple=True, help="Repeat to join."),
        click.option("--valid", type=DATA, multiple=True, help="Default: a seeded share."),
        click.option("--out", type=Path, metavar="DIR", required=True, help="The folder to make."),
        click.option("--from", "from_model", metavar="MODEL", help="Start from its weights."),
        click.option("--config", type=Path, metavar="FILE.toml", help="Settings, under --set."),
        set_option,
        encoding_option,
        click.option("--max-minutes", type=float, help="Then pause, with a usable model."),
        click.option("--resume", is_flag=True, help="Go on with what --out holds."),
    ]

    @functools.wraps(function)
    def command(family: str, assignments: tuple[str, ...], **given: Any) -> None:
        settings = get_family(family).config.read_assignments(assignments)
        given = {name: None if value == () else value for name, value in given.items()}
        if not (given["train"] or given.get("teacher") or given.get("unlabelled")):
            raise click.UsageError("Missing option '--train'.")
        try:
            import_tensorflow_quietly("Training")
            function(family, **given, **settings)
        except KeyboardInterrupt:
            NOTES.print("Interrupted. To go on, run the same command with --resume.")
            raise SystemExit(128 + signal.SIGINT) from None

    for option in reversed(options):
        command = option(command)
    return click.command(cls=SettingsHelp, settings=lambda f: {f: get_family(f).config})(command)


@_training_command
@click.option("--teacher", metavar="MODEL", help="Learn from its answers on --unlabelled.")
@click.option("--unlabelled", type=DATA, multiple=True, help="Texts for --teacher. Repeat to join.")
def train(family: str, **arguments: Any) -> None:
    """Train a model on your own data: files, folders or tfds: names.

    `zoo train FAMILY --help` lists the family's settings.
    """
    training.fit(family, **arguments)


@_training_command
@click.option(
    "--try",
    "tries",
    multiple=True,
    required=True,
    metavar="KEY=A,B|LOW..HIGH",
    help="A setting's values to try, or a range. Repeat for more.",
)
@click.option(
    "--trials",
    type=int,
    help=f"Draw this many at random. Default: the whole grid, or {DEFAULT_TRIALS} with a range.",
)
def tune(family: str, tries: tuple[str, ...], **arguments: Any) -> None:
    """Search settings, and keep the best model.

    `zoo tune FAMILY --help` lists the family's settings.
    """
    training.tune(family, space=read_space(get_family(family).config, tries), **arguments)


def _format_cell(value: Any) -> str:
    """Format a value for a tab-separated row, which a text's own tabs or lines must not break."""
    return format_value(value) if isinstance(value, float) else " ".join(str(value).split())


def _evaluation_options(model: str) -> type[Settings]:
    """Return the class that declares the evaluation settings of the model's family."""
    family = open_folder(model).spec.family
    with training.needing_full_install("This command"):
        from training.tasks.base import get_training_task

        return get_training_task(family).evaluation_options


def _evaluation_help(model: str) -> dict[str, type[Settings]]:
    """Return the settings classes that `zoo evaluate MODEL --help` lists, by heading."""
    return {model: _evaluation_options(model), **runtime_help(open_folder(model).spec.family)}


@click.command(cls=SettingsHelp, settings=_evaluation_help)
@click.argument("model")
@click.argument("data", type=DATA, nargs=-1, required=True)
@set_option
@encoding_option
@json_option
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for the pictures, such as a classifier's confusion matrix.",
)
def evaluate(
    model: str,
    data: tuple[Path, ...],
    assignments: tuple[str, ...],
    encoding: str,
    as_json: bool,
    out: Path | None,
) -> None:
    """Measure a model on labelled data.

    `zoo evaluate MODEL --help` lists the settings.
    """
    runtime, options = read_with_runtime(assignments, _evaluation_options(model))
    report = training.evaluate(model, data, encoding=encoding, runtime=runtime, **options)
    if out:
        NOTES.print(
            f"Drew {', '.join(map(str, report.draw(out))) or 'nothing: it has no pictures'}."
        )
    elif report.pictures:
        NOTES.print(f"--out DIR draws {', '.join(report.pictures)}.")
    if as_json:
        details = {"details": report.details} if report.details else {}
        click.echo(json.dumps({**report.values, **details}, ensure_ascii=False))
        return
    if report.details:
        click.echo("\t".join(report.details[0]))
        for row in report.details:
            click.echo("\t".join(map(_format_cell, row.values())))
        click.echo()
    for name, value in report.values.items():
        click.echo(f"{name:<21} {format_value(value)}")


@click.command()
@click.argument("model")
@click.argument("texts", metavar="[TEXT]", nargs=-1)
@input_option
@click.option("--data", type=DATA, multiple=True, help="Analyse a data set. Repeat to join.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="The folder for the pictures and their figures.",
)
@set_option
@encoding_option
def explain(
    model: str,
    texts: tuple[str, ...],
    source: Path | None,
    data: tuple[Path, ...],
    out: Path,
    assignments: tuple[str, ...],
    encoding: str,
) -> None:
    """Draw what a model's answer rests on, for one input or for a data set.

    --set takes the settings of `zoo evaluate` that say how to read --data.
    """
    task = open_folder(model).spec.task()
    inputs = typed_inputs(task, texts)
    inputs += read_inputs(task, LineReader(source, encoding)) if source else []
    if len(inputs) > 1 or not (inputs or data):
        raise click.UsageError("Give one input, as TEXT or in --input FILE, or give --data.")
    options = _evaluation_options(model).read_assignments(assignments)
    written = training.explain(
        model, *inputs, data=data or None, out=out, encoding=encoding, **options
    )
    for path in written:
        click.echo(path)
