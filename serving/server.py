"""Waitress with a graceful shutdown. Its own shutdown drops the responses that are in flight."""

import logging
import time
from collections.abc import Callable
from typing import Any

import waitress
from flask import Flask
from waitress import wasyncore
from waitress.channel import HTTPChannel
from waitress.server import BaseWSGIServer

from serving.bodies import MAX_BODY_BYTES
from zoo import ZooError

SPARE_THREADS = 8  # for health checks and refusals, while every queue is full
STALLED_SECONDS = 10  # at shutdown, a client that is idle for this long is disconnected


class Server:
    """A Waitress server for `app`, which listens on `host` and `port` once it is created."""

    def __init__(self, app: Flask, host: str, port: int) -> None:
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns for each request
        slots = sum(each.batcher.queue_size for each in app.extensions["registry"].models.values())
        self.sockets: dict[int, Any] = {}
        try:
            waitress.create_server(
                app,
                map=self.sockets,
                host=host,
                port=port,
                threads=slots + SPARE_THREADS,
                connection_limit=slots + 500,
                channel_request_lookahead=1,  # or it would not notice that a client has left
                # It spools a body to disk before Flask sees it. Its own limit answers in plain
                # text, so it lies above Flask's.
                max_request_body_size=4 * MAX_BODY_BYTES,
            )
        except (OSError, ValueError) as error:
            raise ZooError(
                f"Cannot listen on {host}:{port} ({error}). Try another --port."
            ) from None
        # A name such as localhost can give a socket for each address family.
        self.listeners = self._sockets_of_type(BaseWSGIServer)
        port = self.listeners[0].effective_port
        self.address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def run(self, stopping: Callable[[], bool]) -> None:
        """Serve until `stopping()` is true, then stop listening and finish the open requests."""
        while not stopping():
            self._poll()
        for listener in self.listeners:
            wasyncore.dispatcher.close(listener)  # keep its trigger, which responses still need
        self._poll()
        while channels := self._sockets_of_type(HTTPChannel):
            for channel in channels:
                transferring = channel.request or channel.total_outbufs_len
                stalled = time.time() - channel.last_activity > STALLED_SECONDS
                if stalled if transferring else not channel.requests:
                    channel.handle_close()
            self._poll()

    def _poll(self) -> None:
        """Run one pass of Waitress's socket event loop."""
        wasyncore.loop(timeout=0.2, map=self.sockets, use_poll=True, count=1)

    def _sockets_of_type(self, kind: type) -> list[Any]:
        return [each for each in list(self.sockets.values()) if isinstance(each, kind)]
