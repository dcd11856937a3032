"""What every route does with a request: find the model, read the body, hold it to the limits."""

from typing import TypeVar

from flask import abort, current_app, request
from pydantic import BaseModel, ValidationError
from werkzeug.exceptions import RequestEntityTooLarge

from zoo import Model, ZooError
from zoo.errors import unknown
from zoo.settings import explain

MAX_BODY_BYTES = 16 * 2**20

Body = TypeVar("Body", bound=BaseModel)


def served_models() -> dict[str, Model]:
    return current_app.extensions["models"]


def find_model(name: str) -> Model:
    if name not in served_models():
        abort(404, str(unknown("model", name, served_models())))
    return served_models()[name]


def read_body(shape: type[Body]) -> Body:
    """The JSON body, whatever its content type says: `curl -d` and TensorFlow Serving send none."""
    try:
        # Pydantic's parser, unlike json.loads, refuses lone surrogates and deep nesting.
        return shape.model_validate_json(request.get_data())
    except RequestEntityTooLarge:
        abort(413, f"The body is over the limit of {MAX_BODY_BYTES // 2**20} MiB. Split it.")
    except ValidationError as error:
        raise ZooError(explain(error)) from None
