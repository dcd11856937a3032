import contextlib
import threading
import time

import pytest

from serving import create_app, registry
from serving.server import Server
from zoo.family import FAMILIES


def wait_until(condition):
    deadline = time.monotonic() + 180  # against a hang, and no measure of speed
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@contextlib.contextmanager
def listening(app):
    """The app behind the real server, on a free port of loopback."""
    server, stop = Server(app, "127.0.0.1", 0), threading.Event()
    thread = threading.Thread(target=server.run, args=(stop.is_set,), daemon=True)
    thread.start()
    try:
        yield server.address
    finally:
        stop.set()
        thread.join(30)


@pytest.fixture(scope="session")
def zoo_app(trained):
    return create_app(map(trained, FAMILIES), queue_size=8)


@pytest.fixture(scope="session")
def address(zoo_app):
    with listening(zoo_app) as found:
        yield found


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def watching(monkeypatch):
    """Makes apps that load and watch folders, and ends their threads afterwards."""
    monkeypatch.setattr(registry, "POLL_SECONDS", 0.02)
    apps = []
    yield lambda *args, **kwargs: apps.append(create_app(*args, **kwargs)) or apps[-1]
    for app in apps:
        app.extensions["registry"].closed.set()
