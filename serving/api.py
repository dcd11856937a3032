"""POST /api/<model>/<task>: the results that Python and the command line give."""

from pathlib import Path
from typing import Any

from flask import Blueprint, abort, url_for
from pydantic import BaseModel

from serving.requests import find_model, read_body, served_models
from zoo import ZooError

routes = Blueprint("api", __name__)

MAX_INPUTS = 20_000


class TaskRequest(BaseModel, extra="forbid"):
    inputs: list[Any]
    options: dict[str, Any] = {}


@routes.get("/")
def index() -> dict[str, Any]:
    return {
        "models": {
            name: [url_for(".run", name=name, task_name=t) for t in model.blueprint.family.tasks]
            for name, model in served_models().items()
        }
    }


@routes.post("/api/<name>/<task_name>")
def run(name: str, task_name: str) -> dict[str, Any]:
    model = find_model(name)
    try:
        task = model.blueprint.task(task_name)
    except ZooError as error:
        abort(404, str(error))
    body = read_body(TaskRequest)
    if len(body.inputs) > MAX_INPUTS:
        abort(413, f"A request can have at most {MAX_INPUTS:,} inputs. Split it.")
    for option in body.options.keys() & task.options.model_fields:
        if task.options.accepts(option, Path):
            raise ZooError(f"{option} names a file, which a request may not do.")
    return {"results": model.run(task, body.inputs, task.options.parse(body.options, strict=True))}
