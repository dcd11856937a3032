"""One script for each shipped model, which rebuilds it from its data."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from zoo.cli.terminal import import_tensorflow_quietly, show_notes
from zoo.errors import ZooError

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def recipe(name: str) -> Callable[[Callable[..., None]], click.Command]:
    """Return a decorator that turns a function into the command that rebuilds the model `name`.

    The function receives `out`, the run's folder, and `to`, the finished model's. A recipe that is
    run again after an interruption resumes where it stopped.
    """

    def decorate(function: Callable[..., None]) -> click.Command:
        @click.command(help=f"Rebuild {name}.")
        @click.option("--out", type=Path, default=f"runs/{name}", show_default=True)
        @click.option("--to", type=Path, default=f"saved_models/{name}", show_default=True)
        @functools.wraps(function)
        def command(**arguments: Any) -> None:
            show_notes()
            import_tensorflow_quietly()
            try:
                function(**arguments)
            except ZooError as error:
                raise click.ClickException(str(error)) from None

        return command

    return decorate


def find(folder: Path, *patterns: str) -> Path:
    """Return the first match at any depth in `folder`, trying each glob pattern in turn."""
    for pattern in patterns:
        if found := sorted(folder.rglob(pattern)):
            return found[0]
    raise ZooError(f"There is no {' or '.join(patterns)} in {folder}.")
