"""The /openapi.json route, generated from the served models' declared inputs and options."""

from typing import Any
from urllib.parse import quote

from flask import Blueprint, current_app
from pydantic import TypeAdapter

from serving.bodies import MAX_INPUTS
from serving.calls import served_models
from serving.routes.api import options_schema
from serving.routes.openai_api import generating_task
from serving.routes.openai_request import CompletionRequest
from serving.routes.tables import MEDIA_TYPES, TableForm
from serving.versions import SavedModel
from zoo.family import Task
from zoo.version import VERSION

routes = Blueprint("openapi", __name__)

Schema = dict[str, Any]

OBJECT: Schema = {"type": "object"}
ERROR = {**OBJECT, "required": ["error"], "properties": {"error": {"type": ["string", "object"]}}}
EVENTS: Schema = {"text/event-stream": {"schema": {}}}
ERROR_DESCRIPTIONS = {
    "400": "A mistake in the request. The message names the field.",
    "404": "No such model, task or version.",
    "413": "Past a limit.",
    "503": "The model is not loaded, or its queue is full. See Retry-After.",
    "default": "Another error.",
}


@routes.get("/openapi.json")
def openapi_document() -> Schema:
    """Return the OpenAPI 3.1 document for the served models."""
    shared: Schema = {}

    def schema_of(kind: Any) -> Schema:
        schema = TypeAdapter(kind).json_schema(ref_template="#/components/schemas/{model}")
        shared.update(schema.pop("$defs", {}))
        return schema

    paths = {
        "/api": _get_route("The models, with their states, cards, tasks and options."),
        "/healthz": _get_route("Whether the models are loading, available or failed."),
        "/metrics": _get_route("Prometheus metrics.", {"text/plain": {}}),
        "/v1/models": _get_route("The models that generate text, as OpenAI lists them."),
    }
    generators = []
    for name, served in served_models().items():
        model = f"/v1/models/{quote(name)}"
        paths[model] = _get_route(f"The versions of {name}, as TensorFlow Serving gives them.")
        paths[f"{model}/metadata"] = _get_route(f"The signatures of {name}.")
        if description := served.description:
            for task_name, task in description[1].tasks.items():
                path = f"/api/{quote(name)}/{task_name}"
                paths[path] = _task_route(task, schema_of(task.input))
                paths[f"{path}/table"], paths[f"{path}/table/preview"] = _table_routes(task)
            generators += [name] if generating_task(description[1]) else []
        if version := served.current:
            body = _predict_body(version.loaded_saved_model)
            paths[f"{model}:predict"] = _post_route(f"Call a signature of {name}.", body)
    if generators:
        completion = schema_of(CompletionRequest)
        completion["properties"]["model"]["enum"] = generators
        paths["/v1/completions"] = _post_route("OpenAI's completions.", completion, streams=True)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Text Zoo", "version": VERSION},
        "paths": paths,
        "components": {
            "schemas": shared,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if current_app.config["API_TOKEN"] else [],
    }


def _json_content(schema: Schema) -> Schema:
    return {"application/json": {"schema": schema}}


def _get_route(summary: str, content: Schema | None = None) -> Schema:
    """Return the OpenAPI path item of a GET route."""
    answers = {"200": {"description": "The answer.", "content": content or _json_content(OBJECT)}}
    return {
        "get": {
            "summary": summary,
            "responses": {**answers, "default": _error_response("An error.")},
        }
    }


def _error_response(why: str) -> Schema:
    return {"description": why, "content": _json_content(ERROR)}


def _post_route(
    summary: str, body: Schema, answer: Schema = OBJECT, *, streams: bool = False
) -> Schema:
    """Return the OpenAPI path item of a POST route, given its request and response schemas."""
    answers = {
        "200": {
            "description": "The answer.",
            "content": _json_content(answer) | (EVENTS if streams else {}),
        },
        **{status: _error_response(why) for status, why in ERROR_DESCRIPTIONS.items()},
    }
    sent = {"required": True, "content": _json_content(body)}
    return {"post": {"summary": summary, "requestBody": sent, "responses": answers}}


def _object_schema(required: Schema, optional: Schema) -> Schema:
    """Return the schema of an object that has these properties and no others."""
    fields = {"properties": required | optional, "required": list(required)}
    return {**OBJECT, **fields, "additionalProperties": False}


def _task_route(task: Task, item: Schema) -> Schema:
    """Return the OpenAPI path item of a task's route. `item` is the schema of one input."""
    inputs = {"type": "array", "items": item, "maxItems": MAX_INPUTS, "examples": [task.examples]}
    stream = {"stream": {"type": "boolean", "default": False}} if task.stream else {}
    body = _object_schema({"inputs": inputs}, {"options": options_schema(task), **stream})
    answer = _object_schema({"results": {"type": "array", "items": OBJECT}}, {})
    return _post_route(task.summary, body, answer, streams=bool(task.stream))


def _table_routes(task: Task) -> tuple[Schema, Schema]:
    """Return the OpenAPI path items that answer an uploaded table, and that preview one."""
    fields = TableForm.model_json_schema()["properties"]
    options = {"default": "{}", "contentSchema": options_schema(task)}
    file = {"type": "string", "format": "binary", "description": f"A {', '.join(MEDIA_TYPES)}."}
    form = _object_schema({"file": file}, fields | {"options": fields["options"] | options})
    answer = _post_route("Return a table with the answers as new columns.", form)
    preview = _post_route("Give a table's columns, its first rows and its input columns.", form)
    for route in (answer, preview):
        route["post"]["requestBody"]["content"] = {"multipart/form-data": {"schema": form}}
    answer["post"]["responses"]["200"]["content"] = {kind: {} for kind in MEDIA_TYPES.values()}
    return answer, preview


def _predict_body(saved: SavedModel | None) -> Schema:
    """Return the schema of a `:predict` body. Only a loaded SavedModel can tell its signatures."""
    if saved is None:
        return OBJECT
    return {"anyOf": [_predict_schema(name, saved.input_specs(name)) for name in saved.signatures]}


def _predict_schema(name: str, inputs: dict[str, Any]) -> Schema:
    """Return the schema of a signature's `:predict` body, in row or columnar form."""
    row: Schema = {}
    for key, spec in inputs.items():
        kinds = {"string": "string", "bool": "boolean", "float32": "number"}
        row[key] = {"type": kinds.get(spec.dtype.name, "integer")}
        for _ in spec.shape[1:]:
            row[key] = {"type": "array", "items": row[key]}
    columns = {key: {"type": "array", "items": each, "minItems": 1} for key, each in row.items()}
    rows = {"type": "array", "items": _object_schema(row, {}), "minItems": 1}
    named = {"signature_name": {"const": name}}
    required, optional = ({}, named) if name == "serving_default" else (named, {})
    forms = ({"instances": rows}, {"inputs": _object_schema(columns, {})})
    ignored = {"additionalProperties": True}
    return {"anyOf": [_object_schema(required | form, optional) | ignored for form in forms]}
