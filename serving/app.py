"""The app factory."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any

from flask import Flask, Response, request
from flask.json.provider import DefaultJSONProvider

from serving import access, calls, errors
from serving.bodies import MAX_BODY_BYTES
from serving.registry import ModelOrName, Registry
from serving.routes import api, monitoring, openai_api, openapi, tables, tf_serving
from zoo.runtime.options import Runtime

QUEUE_SIZE = 64
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


class _ReadableJSON(DefaultJSONProvider):
    ensure_ascii = False
    sort_keys = False


def create_app(
    models: Iterable[ModelOrName],
    *,
    local_only: bool = True,
    allowed_hosts: Collection[str] = (),
    token: str | None = None,
    queue_size: int = QUEUE_SIZE,
    runtime: Runtime | None = None,
    options: Mapping[str, Any] | None = None,
    before_loading: Callable[[], object] = lambda: None,
) -> Flask:
    """Create a Flask app that serves `models`.

    Args:
        models: Names, folders or `zoo.Model` objects. Names and folders load in the background, and
            are watched for new versions.
        local_only: Whether to refuse any Host header but loopback and `allowed_hosts`.
        allowed_hosts: Other host names to accept, such as one that a proxy passes on.
        token: The bearer token that API requests must carry, if any.
        queue_size: How many requests each model can have running or waiting.
        runtime: "savedmodel", "float32" or "int8", for the names and folders. The default is the
            SavedModel where it can run, and otherwise ONNX Runtime.
        options: Task options, which become the defaults of each model that has them, as in
            `zoo.load`. They may name files, which a request's options may not.
        before_loading: A function that the loading thread calls before it loads any model.

    Example:
        app = create_app([zoo.load("segmenter-zh")])
        app.test_client().post("/api/segmenter-zh/segment", json={"inputs": ["今天天气很好"]})
    """
    app = Flask(__name__, static_folder="page", static_url_path="/page")
    app.json = _ReadableJSON(app)
    app.config.update(MAX_CONTENT_LENGTH=MAX_BODY_BYTES, API_TOKEN=token)
    registry = app.extensions["registry"] = Registry(models, queue_size, runtime, options or {})
    app.extensions["metrics"] = monitoring.Metrics(registry)

    app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
    for module in (api, tables, tf_serving, openai_api, openapi, monitoring):
        app.register_blueprint(module.routes)
    app.before_request(monitoring.start_clock)
    if local_only:
        app.before_request(partial(access.check_host, {host.lower() for host in allowed_hosts}))
    app.before_request(access.check_site)
    app.before_request(partial(access.check_token, token))
    app.after_request(monitoring.record)
    app.after_request(_add_security_headers)
    app.teardown_request(calls.release)
    app.register_error_handler(
        Exception, lambda e: errors.error_response(e, errors.is_openai_client(request))
    )
    registry.watch(before_loading)
    return app


def _add_security_headers(response: Response) -> Response:
    response.headers.update(SECURITY_HEADERS)
    return response
