"""Access checks: the Host header, the API token and cross-site requests."""

import hmac
import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from flask import abort, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

OPEN_ENDPOINTS = ("page", "static", "monitoring.health")


def is_loopback(host: str) -> bool:
    """Tell whether `host` is "localhost" or a loopback IP address."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def check_host(allowed: Collection[str]) -> None:
    """Abort with 400 unless the Host header is loopback or one of the `allowed` names."""
    # Otherwise a web page could reach this server by pointing its own domain at 127.0.0.1.
    try:
        host = urlsplit(f"//{request.host}").hostname or ""
    except ValueError:
        host = ""
    if not (is_loopback(host) or host in allowed):
        abort(400, "This server answers only as localhost, or as a name given in --allow-host.")


def check_site() -> None:
    """Abort with 403 if a browser sent this POST from another site's page."""
    # No content type is required, so a browser would let any page post here without asking first.
    if request.method == "POST" and request.headers.get("Sec-Fetch-Site") in (
        "cross-site",
        "same-site",
    ):
        abort(403, "Another site's page may not call this server.")


def has_token(token: str | None) -> bool:
    """Tell whether the request carries `token` as its bearer token, or no token is needed."""
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return not token or (
        scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), token.encode())
    )


def check_token(token: str | None) -> None:
    """Abort with 401 if the request lacks the token. The page and health check need none."""
    if request.endpoint not in OPEN_ENDPOINTS and not has_token(token):
        message = "This server needs its API token, as `Authorization: Bearer TOKEN`."
        raise Unauthorized(message, www_authenticate=WWWAuthenticate("bearer"))
