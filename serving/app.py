"""The app factory."""

import ipaddress
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, abort, request
from flask.json.provider import DefaultJSONProvider
from werkzeug.exceptions import HTTPException

from serving import api, tf_serving
from serving.requests import MAX_BODY_BYTES
from zoo import Model, ZooError


class _ReadableJSON(DefaultJSONProvider):
    ensure_ascii = False
    sort_keys = False


def create_app(models: Iterable[Model], *, local_only: bool = True) -> Flask:
    """Serve `models` under their names. `local_only` refuses any Host header but loopback's."""
    app = Flask(__name__, static_folder=None)
    app.json = _ReadableJSON(app)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES
    served: dict[str, Model] = app.extensions.setdefault("models", {})
    for model in models:
        if served.setdefault(model.name, model) is not model:
            raise ZooError(f"Two models are named {model.name!r}. Rename one's folder.")
    app.register_blueprint(api.routes)
    app.register_blueprint(tf_serving.routes)
    if local_only:
        app.before_request(_check_host)

    @app.errorhandler(ZooError)
    def refuse(error: ZooError) -> tuple[dict[str, Any], int]:
        return {"error": str(error)}, 400

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> tuple[dict[str, Any], int]:
        return {"error": error.description}, error.code or 500

    return app


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _check_host() -> None:
    # Otherwise a web page could reach this server by pointing its own domain at 127.0.0.1.
    if not is_loopback(urlsplit(f"//{request.host}").hostname or ""):
        abort(400, "This server answers only as localhost or a loopback address.")
