"""The `zoo serve` command."""

import logging
import os
import signal
import sys
import threading
from typing import Any
from urllib.parse import quote

import click

from serving.access import is_loopback
from serving.app import QUEUE_SIZE, create_app
from serving.routes.monitoring import log_requests_to
from serving.server import Server
from zoo import ZooError
from zoo.cli.terminal import set_option
from zoo.family import FAMILIES, get_family
from zoo.runtime.engine import require_tensorflow
from zoo.runtime.options import RuntimeOptions, split_runtime
from zoo.storage.folder import shipped_names

log = logging.getLogger(__name__)

TOKEN_VARIABLE = "ZOO_API_TOKEN"
SIGNALS = (signal.SIGTERM, signal.SIGINT)


@click.command()
@click.argument("models", metavar="[MODEL]...", nargs=-1)
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option(
    "--token",
    envvar=TOKEN_VARIABLE,
    show_envvar=True,
    help="The API token that requests must carry. In the variable, other users cannot see it.",
)
@click.option("--no-auth", is_flag=True, help="Let anyone who can reach --host use the models.")
@click.option(
    "--allow-host",
    "allowed_hosts",
    multiple=True,
    metavar="NAME",
    help="On loopback, also answer to this Host header, which a proxy passes on.",
)
@click.option(
    "--queue-size",
    type=click.IntRange(1, 1000),
    default=QUEUE_SIZE,
    show_default=True,
    help="Requests that each model can have running or waiting.",
)
@set_option
def serve(
    models: tuple[str, ...],
    host: str,
    port: int,
    token: str | None,
    no_auth: bool,
    allowed_hosts: tuple[str, ...],
    queue_size: int,
    assignments: tuple[str, ...],
) -> None:
    """Serve models over HTTP: those named, or every shipped one.

    The SavedModel answers by default, and ONNX Runtime where none can run. --set runtime=float32
    chooses ONNX Runtime, and runtime=int8 also runs the transformers in int8.

    --set also takes task options, such as user_dict=terms.txt. They become the defaults of each
    model that has them.
    """
    runtime, options = split_runtime(_read_assignments(assignments))
    if runtime == "savedmodel":
        require_tensorflow("A SavedModel")
    token = (token or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise ZooError("The API token goes in a header, so it must be printable ASCII.")
    if not (is_loopback(host) or token or no_auth):
        raise ZooError(
            f"On {host}, anyone who can reach this machine could use the models. Set "
            f"{TOKEN_VARIABLE} to a secret, or add --no-auth if you mean that."
        )
    # With only one thread per core, a large model's operations would block a small model's.
    os.environ.setdefault("TF_NUM_INTEROP_THREADS", str(max(16, os.cpu_count() or 1)))
    listening = threading.Event()
    app = create_app(
        models or shipped_names(),
        local_only=is_loopback(host),
        allowed_hosts=allowed_hosts,
        token=token,
        queue_size=queue_size,
        runtime=runtime,
        options=options,
        before_loading=listening.wait,
    )
    server = Server(app, host, port)
    # TensorFlow's import silences descriptor 2 for some seconds, while requests are being logged.
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    log_requests_to(sys.stderr.fileno())
    stopping = _catch_signals()
    for name, served in app.extensions["registry"].models.items():
        for task in served.description[1].tasks if served.description else ():
            log.info("POST %s/api/%s/%s", server.address, quote(name), task)
    log.info("Serving on %s while the models load. Ctrl-C stops it.", server.address)
    listening.set()
    server.run(lambda: bool(stopping))
    os._exit(0)  # a model may still be loading, and an engine cannot be stopped in a thread


def _read_assignments(assignments: tuple[str, ...]) -> dict[str, Any]:
    """Read each `--set` as the first family that has such an option would."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        tasks = (task for family in FAMILIES for task in get_family(family).tasks.values())
        declared = (task.options for task in tasks if name in task.options.model_fields)
        if not equals or name in RuntimeOptions.model_fields:
            values |= RuntimeOptions.read_assignments([assignment])
        elif options := next(declared, None):
            values |= options.read_assignments([assignment])
        else:
            values[name] = text  # the registry reports it, with the served models' own options
    return values


def _catch_signals() -> list[int]:
    """Install SIGTERM and Ctrl-C handlers, and return the list in which they record a signal.

    A second signal ends the process at once.
    """
    caught: list[int] = []

    def catch(number: int, frame: Any) -> None:
        caught.append(number)
        for each in SIGNALS:
            signal.signal(each, signal.SIG_DFL)

    for each in SIGNALS:
        signal.signal(each, catch)
    return caught
