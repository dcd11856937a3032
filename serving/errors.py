"""Turning an exception into an error response, in the format that the client expects."""

import logging
import traceback
from typing import Any

from flask import Request
from werkzeug.exceptions import HTTPException

from zoo import ZooError

log = logging.getLogger(__name__)

OPENAI_PATHS = ("/v1/completions", "/v1/models", "/v1/chat/completions", "/v1/embeddings")


def is_openai_client(request: Request) -> bool:
    """Tell whether the request is for OpenAI's API.

    On the one path that it shares with TensorFlow Serving, the client's headers decide.
    """
    shared = request.endpoint == "tf_serving.status" and "/versions/" not in request.path
    named = "openai" in request.user_agent.string.lower() or "X-Stainless-Lang" in request.headers
    return request.path in OPENAI_PATHS or (shared and named)


def error_response(
    error: Exception, openai: bool
) -> tuple[dict[str, Any], int, list[tuple[str, str]]]:
    """Return the JSON body, status and headers for `error`, in OpenAI's format if `openai`."""
    headers = []
    if isinstance(error, HTTPException):
        message, status = error.description or error.name, error.code or 500
        headers = [header for header in error.get_headers() if header[0] != "Content-Type"]
    elif isinstance(error, ZooError):
        message, status = str(error), 400
    else:  # its message could quote the request, so the log gets its type and place alone
        place = "".join(traceback.format_tb(error.__traceback__))
        log.error("A request failed with %s:\n%s", type(error).__name__, place)
        message, status = "The server failed on this request. Its log says where.", 500
    if not openai:
        return {"error": message}, status, headers
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return (
        {"error": {"message": message, "type": kind, "param": None, "code": None}},
        status,
        headers,
    )
