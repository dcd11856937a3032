"""The steps that every API shares: find a model, reserve a queue slot, and run or stream it."""

import itertools
import json
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from flask import Response, abort, current_app, g, request
from werkzeug.exceptions import ServiceUnavailable

from serving import errors
from serving.batching import Job
from serving.bodies import input_size
from serving.costs import LimitedSignatures, estimate_cost
from serving.registry import ServedModel
from serving.versions import Version
from zoo.errors import unknown_name
from zoo.family import Completion, Task
from zoo.runtime.batching import in_batches
from zoo.runtime.engine import Engine
from zoo.settings import Settings


def served_models() -> dict[str, ServedModel]:
    """Return the current app's models by name."""
    return current_app.extensions["registry"].models


def find_model(name: str) -> ServedModel:
    """Return the model called `name` and note it for the access log, or abort with 404."""
    if name not in served_models():
        abort(404, str(unknown_name("model", name, served_models())))
    g.model = name
    return served_models()[name]


def find_version(served: ServedModel) -> Version:
    """Return the model's loaded version, or abort with 503 if it is loading or has failed."""
    if version := served.current:
        return version
    if served.error:
        raise ServiceUnavailable(
            f"{served.name} could not be loaded: {served.error}", retry_after=60
        )
    raise ServiceUnavailable(f"{served.name} is still loading.", retry_after=5)


class Call:
    """One request's use of a model. It holds a queue slot until the response has been sent."""

    def __init__(self, name: str) -> None:
        self.served = find_model(name)
        self.version = find_version(self.served)
        self._client_left = request.environ.get("waitress.client_disconnected", lambda: False)
        self._batch_rows = current_app.extensions["metrics"].batch_rows.labels(name)
        if not self.served.batcher.enter():
            raise ServiceUnavailable(f"The queue of {name} is full. Try again.", retry_after=1)
        g.batcher = self.served.batcher

    def wait_for(self, queue: str, job: Job, engine: Engine) -> list[Any]:
        """Run `job`, which calls `engine`, in the named queue. It stops if the client leaves."""
        job.abandoned, job.cancellable = self._client_left, engine.cancellable
        return self.served.batcher.run(queue, job)

    def run(
        self, task: Task, function: Callable[..., list[Any]], inputs: list[Any], options: Settings
    ) -> list[Any]:
        """Run `function`, such as `task.run`, on `inputs` and return one result for each.

        Concurrent requests may share a batch. A large request queues again for each of its batches.
        """
        task = replace(task, length=partial(input_size, task))
        engine = self.version.signatures
        signatures = LimitedSignatures(engine, task)

        def run_batch(items: list[Any]) -> list[Any]:
            self._batch_rows.observe(len(items))
            return in_batches(task, items, lambda batch: function(signatures, batch, options))

        key = self.version, function, dict(options)

        def enqueue(batch: list[Any]) -> list[Any]:
            lengths = list(map(task.length, batch))
            # Jobs are joined only as far as one call can hold them.
            rows = min(task.batch_rows, task.batch_cells // max(*lengths, 1))
            cost = estimate_cost(task, len(batch), sum(lengths), options)
            return self.wait_for(task.summary, Job(run_batch, batch, key, rows, cost), engine)

        return in_batches(task, inputs, enqueue)

    def stream(self, task: Task, item: Any, options: Settings) -> Generator[str, None, Completion]:
        """Yield the text generated for `item` piece by piece, and return the `Completion`.

        Concurrent streams take turns, one piece each. The first piece's cost includes the prompt.
        """
        assert task.stream
        engine = self.version.signatures
        pieces = task.stream(engine, item, options)

        def advance(_: list[Any]) -> list[Any]:
            try:
                return [next(pieces)]
            except StopIteration as stop:
                return [stop.value]

        cost = input_size(task, item)
        with closing(pieces):  # an error's traceback would keep its tensors until a collection
            while True:
                (piece,) = self.wait_for("streams", Job(advance, [item], cost=cost), engine)
                if not isinstance(piece, str):
                    return piece
                yield piece
                cost = 0


def release(error: BaseException | None = None) -> None:
    """Free the request's queue slot, if it still holds one. Flask calls this at teardown."""
    if batcher := g.pop("batcher", None):
        batcher.leave()


def event_stream(events: Iterator[Any]) -> Response:
    """Return a response that sends `events` as server-sent events, and frees the slot on close.

    The first event is computed now, so that an early error still gets its HTTP status.
    """
    first = list(itertools.islice(events, 1))
    batcher, openai = g.pop("batcher"), errors.is_openai_client(request)

    def lines() -> Iterator[str]:
        try:
            for event in itertools.chain(first, events):
                yield f"data: {json.dumps(event)}\n\n"
        except Exception as error:  # the status has already been sent
            yield f"data: {json.dumps(errors.error_response(error, openai)[0])}\n\n"
        else:
            yield "data: [DONE]\n\n"

    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    response = Response(lines(), mimetype="text/event-stream", headers=headers)
    response.call_on_close(batcher.leave)
    return response
