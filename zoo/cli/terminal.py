"""What the commands share: notes on standard error, common options, and help for settings."""

import functools
import gc
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from zoo.io.tfds import PREFIX
from zoo.runtime.engine import require_tensorflow
from zoo.settings import Settings

if TYPE_CHECKING:
    from rich.console import Console

NOTES: "Console"  # prints on standard error

_own_process = threading.Event()  # set in a command, and never in a program that imports zoo


@functools.cache
def _console() -> "Console":
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def __getattr__(name: str) -> "Console":
    """Create `NOTES` on first use, because importing rich takes longer than most predictions."""
    if name != "NOTES":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _console()


class DataName(click.Path):
    """A click parameter type that accepts a path or a `tfds:` data set name."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        """Pass a `tfds:` name through unchecked, and validate anything else as a path."""
        return Path(value) if str(value).startswith(PREFIX) else super().convert(value, param, ctx)


set_option = click.option(
    "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="A setting. Repeat for more."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print a JSON result a line.")
input_option = click.option(
    "--input",
    "source",
    type=DataName(exists=True, dir_okay=False, allow_dash=True, path_type=Path),
    help="A text a line or, by its name, JSON or a table. - is standard input.",
)
encoding_option = click.option(
    "--encoding",
    default="utf-8",
    show_default=True,
    help="Of files without a byte-order mark, such as gb18030 or big5.",
)


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        """Print a log record on standard error."""
        with suppress(OSError):  # a full disk under the log must not end the work
            if sys.stderr.isatty():
                _console().print(self.format(record))  # which keeps it above a progress bar
            else:
                print(self.format(record), file=sys.stderr, flush=True)


def show_notes() -> None:
    """Print the project's log messages, unless the program has set up logging for itself."""
    for name in ("zoo", "training", "serving"):
        logger = logging.getLogger(name)
        if not logger.hasHandlers():
            logger.addHandler(_NoteHandler())
            logger.setLevel(logging.INFO)
            logger.propagate = False


def configure_process() -> None:
    """Change the settings of the whole process. Only a command may, and never library code."""
    if not _own_process.is_set():
        sys.meta_path.insert(0, _QuietTensorFlowFinder())
    _own_process.set()
    # TensorFlow reads these when it is first imported.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # By itself it uses oneDNN's kernels on some makes of CPU only.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # By default, a result with a list per word triggers garbage collection every 700 words.
    gc.set_threshold(100_000)
    gc.freeze()  # the collection at exit then skips the modules that are loaded by now


@contextmanager
def without_native_notes() -> Iterator[None]:
    """Hide what native code writes to standard error in the block. Only commands are affected."""
    if not _own_process.is_set():
        yield
        return
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as sink:
            os.dup2(sink.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


class _QuietTensorFlowFinder:
    """Hides TensorFlow's start-up messages, wherever a command turns out to need it."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Find TensorFlow as Python would, and leave every other module to the next finder."""
        spec: Any = PathFinder.find_spec(name, path) if name == "tensorflow" else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_quietly(module: Any) -> None:
                with without_native_notes():
                    execute(module)
                module.get_logger().setLevel(logging.ERROR)

            spec.loader.exec_module = execute_quietly
        return spec


def import_tensorflow_quietly(what: str = "This command") -> None:
    """Configure the process and import TensorFlow, or say what to install for `what`.

    To save time, the import skips Keras, which an export does not need, and pauses the garbage
    collector.
    """
    require_tensorflow(what)
    configure_process()
    modules: Any = sys.modules
    hidden = not modules.keys() & {"keras", "tensorflow"}
    if hidden:
        modules["keras"] = None
        gc.disable()
    try:
        import tensorflow  # noqa: F401
    finally:
        if hidden:
            del modules["keras"]
            gc.freeze()  # this also avoids a garbage collection at exit
            gc.enable()


class SettingsHelp(click.Command):
    """A command whose `--help`, given its first argument, also lists the keys of `--set`."""

    def __init__(
        self, *args: Any, settings: Callable[[str], Mapping[str, type[Settings]]], **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.settings = settings

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Remember the first argument for the help text, then parse as usual."""
        ctx.meta["subject"] = args[0] if args and not args[0].startswith("-") else None
        return super().parse_args(ctx, args)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Add the first argument's settings and their defaults to the help text."""
        if subject := ctx.meta.get("subject"):
            for name, settings in self.settings(subject).items():
                with formatter.section(f"Settings of {name}, with their defaults"):
                    formatter.write_dl([(f"{k}={v}", text) for k, v, text in settings.reference()])
