"""These tests need LiveKit Agents and Pipecat, and fail without them. .ci/frameworks runs them."""

import asyncio
import socket

import pytest

import zoo
from zoo.integrations import Endpointer

QUESTION = "How can I help?"


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    """Refuse every connection and name lookup, and fail even if a framework hides the error."""
    attempts = []

    def refuse(*args, **_):
        attempts.append(args)
        raise OSError("A test may not use the network.")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    for method in ("connect", "connect_ex", "sendto"):
        monkeypatch.setattr(socket.socket, method, refuse)
    yield
    assert not attempts


@pytest.fixture(scope="session")
def shipped_wait():
    """Load the default model for the integrations, and give the waits of a separate copy."""
    asyncio.run(Endpointer().predictor.ready())
    model = zoo.load("turngpt-en")
    return lambda text: model.turns([[QUESTION, text]], last_only=True)[0]["wait_seconds"]
