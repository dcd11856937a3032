"""The /api routes, which list the models and give the same results as Python and the CLI."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flask import Blueprint, Response, abort, g
from pydantic import BaseModel

from serving.bodies import (
    MAX_INPUTS,
    TABLE_LIMITS,
    check_characters,
    check_size,
    input_size,
    read_body,
)
from serving.calls import Call, event_stream, served_models
from serving.registry import ServedModel
from serving.responses import json_response
from zoo import ZooError
from zoo.decoding.stream import TextStream
from zoo.family import Task
from zoo.inputs import check_inputs
from zoo.settings import Settings

routes = Blueprint("api", __name__)


class TaskRequest(BaseModel, extra="forbid"):
    """The JSON body of a POST to /api/<name>/<task_name>."""

    inputs: list[Any]
    options: dict[str, Any] = {}
    stream: bool = False


def options_schema(task: Task) -> dict[str, Any]:
    """Return the JSON Schema of the task's options, without those that name a file."""
    fields = task.options.model_json_schema()["properties"]
    allowed = {name: each for name, each in fields.items() if not task.options.accepts(name, Path)}
    return {"type": "object", "properties": allowed, "additionalProperties": False}


@routes.get("/api")
def index() -> dict[str, Any]:
    """List the served models, with their states, cards and tasks, and the limits on a table."""
    return {
        "models": [_model_entry(served) for served in served_models().values()],
        "table_limits": {"rows": MAX_INPUTS, **TABLE_LIMITS._asdict()},
    }


def _model_entry(served: ServedModel) -> dict[str, Any]:
    """Return one model's entry in the /api listing."""
    current = served.current
    entry = {
        "name": served.name,
        "state": served.state,
        "error": served.error or None,
        "version": current and current.number,
    }
    if not (description := served.description):
        return {**entry, "tasks": []}
    manifest, spec = description
    card = manifest.model_dump(include={"family", "terms", "data", "limits", "metrics"})
    unsupported = spec.family.unsupported_options(manifest)
    tasks = [
        {
            "name": name,
            "summary": task.summary,
            "examples": task.examples,
            "options": options_schema(task)["properties"],
            "unsupported_options": [key for key in unsupported if key in task.options.model_fields],
            "streams": bool(task.stream),
        }
        for name, task in spec.tasks.items()
    ]
    summary = manifest.summary or spec.family.summary
    return {**entry, "summary": summary, **card, "tasks": tasks}


def find_task(call: Call, name: str) -> Task:
    """Return the model's task called `name` and note it for the access log, or abort with 404."""
    try:
        task = call.version.spec.task(name)
    except ZooError as error:
        abort(404, str(error))
    g.task = name
    return task


def read_options(task: Task, given: dict[str, Any]) -> Settings:
    """Validate the options of a request, which may not name a file."""
    for option in given.keys() & task.options.model_fields:
        if task.options.accepts(option, Path):
            raise ZooError(f"{option} names a file, which a request may not do.")
    return task.options.parse(given, strict=True)


@routes.post("/api/<name>/<task_name>")
def run(name: str, task_name: str) -> Response:
    """Validate the request, run the task on its inputs, and return or stream the results."""
    call = Call(name)
    task = find_task(call, task_name)
    body = read_body(TaskRequest)
    options = read_options(task, body.options)
    check_size(len(body.inputs), dict(options))
    inputs = check_inputs(task, body.inputs)
    check_characters(task, [input_size(task, item) for item in inputs], task.max_request(options))
    if not body.stream:
        return json_response({"results": call.run(task, task.run, inputs, options)})
    if not task.stream or len(inputs) != 1:
        raise ZooError("stream takes a task that generates text, and exactly one input.")
    return event_stream(_text_events(TextStream(call.stream(task, inputs[0], options))))


def _text_events(pieces: TextStream) -> Iterator[dict[str, Any]]:
    """Yield an event for each piece, and then one that says why the text ended."""
    yield from ({"text": piece} for piece in pieces)
    yield {"text": "", "finish_reasons": pieces.finish_reasons}
