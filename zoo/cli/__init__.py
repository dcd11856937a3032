"""The `zoo` command. It loads subcommands by name, so it imports neither training nor serving."""

import io
import pkgutil
import sys
from typing import Any

import click

from zoo.cli.terminal import configure_process, show_notes
from zoo.errors import ZooError
from zoo.version import VERSION

COMMANDS = {
    "list": "zoo.cli.commands:list_models",
    "predict": "zoo.cli.commands:predict",
    "train": "training.commands:train",
    "tune": "training.commands:tune",
    "evaluate": "training.commands:evaluate",
    "explain": "training.commands:explain",
    "export": "zoo.cli.commands:export",
    "collect": "training.collect.command:collect",
    "serve": "serving.commands:serve",
}


class Commands(click.Group):
    """A click group that imports subcommands on demand and shows user errors without traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the subcommands' names, in the order that help shows them."""
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Import and return the named subcommand, or None if there is none."""
        return pkgutil.resolve_name(COMMANDS[cmd_name]) if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        """Run the subcommand, and turn a ZooError or OSError into a plain error message."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # the reader has left, and click ends quietly
        except (ZooError, OSError) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=Commands, context_settings={"max_content_width": 100})
@click.version_option(VERSION)
def main() -> None:
    """Train, export and serve small text models."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # results are UTF-8, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8")
    configure_process()
    show_notes()
