"""`zoo serve`."""

import logging
from urllib.parse import quote

import click
import waitress

from serving.app import create_app, is_loopback
from serving.requests import MAX_BODY_BYTES
from zoo import Model, ZooError
from zoo.folder import open_folder, shipped_names
from zoo.terminal import import_tensorflow_quietly

log = logging.getLogger(__name__)


@click.command()
@click.argument("models", metavar="[MODEL]...", nargs=-1)
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option("--no-auth", is_flag=True, help="Let anyone who can reach --host use the models.")
def serve(models: tuple[str, ...], host: str, port: int, no_auth: bool) -> None:
    """Serve models over HTTP: those named, or every shipped one."""
    if not is_loopback(host) and not no_auth:
        raise ZooError(
            f"On {host}, anyone who can reach this machine could use the models. "
            "Add --no-auth if you mean that."
        )
    folders = [open_folder(model) for model in models or shipped_names()]
    import_tensorflow_quietly()
    loaded = []
    for folder in folders:
        try:
            loaded.append(Model(folder))
        except ZooError as error:
            if models:
                raise
            log.warning("Serving without %s: %s", folder.name, error)  # its base, with no network
    app = create_app(loaded, local_only=is_loopback(host))
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a line for each waiting request
    try:
        # Waitress spools a body to disk before Flask sees it. Its own limit answers in plain text,
        # so it lies above Flask's.
        server = waitress.create_server(
            app, host=host, port=port, max_request_body_size=4 * MAX_BODY_BYTES
        )
    except (OSError, ValueError) as error:
        raise ZooError(f"Cannot listen on {host}:{port} ({error}). Try another --port.") from None
    # A name such as localhost can give a socket for each address family.
    port = (
        server.effective_listen[0][1]
        if hasattr(server, "effective_listen")
        else server.effective_port
    )
    address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    for model in loaded:
        for task in model.blueprint.tasks:
            log.info("POST %s/api/%s/%s", address, quote(model.name), task)
    log.info("Serving on %s. Ctrl-C stops it.", address)
    server.run()
