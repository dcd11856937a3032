"""TensorFlow Serving's REST `:predict`, in row and columnar form, over an export's signatures."""

from typing import Any

import numpy as np
from flask import Blueprint, abort
from pydantic import BaseModel

from serving.requests import find_model, read_body
from zoo import ZooError
from zoo.errors import unknown
from zoo.model import graph_errors

routes = Blueprint("tf_serving", __name__)

# Dense outputs are padded to the longest row, so this bounds the size of an answer.
MAX_ROWS_TIMES_LONGEST = 20_000_000

_JSON_TYPES = {"O": (str,), "b": (bool,), "i": (int,), "f": (int, float)}  # by NumPy's kind


class PredictRequest(BaseModel, extra="forbid"):
    signature_name: str = ""
    instances: list[Any] | None = None
    inputs: Any = None


@routes.post("/v1/models/<name>:predict")
@routes.post("/v1/models/<name>/versions/<int:version>:predict")
def predict(name: str, version: int | None = None) -> dict[str, Any]:
    model = find_model(name)
    if version is not None and str(version) != model.export_path.name:
        abort(404, f"{name} is served at version {model.export_path.name}, not {version}.")
    body = read_body(PredictRequest)
    signature_name = body.signature_name or "serving_default"
    if signature_name not in model.signatures:
        raise unknown("signature", signature_name, model.signatures)
    signature: Any = model.signatures[signature_name]
    specs = signature.structured_input_signature[1]

    if (body.instances is None) == (body.inputs is None):
        raise ZooError('Give either "instances" (rows) or "inputs" (columns).')
    if body.instances is None:
        columns = _named(body.inputs, specs)
    else:
        rows = [_named(row, specs) for row in body.instances]
        columns = {key: [row[key] for row in rows] for key in specs}
    tensors = {key: _tensor(key, columns[key], spec) for key, spec in specs.items()}
    if len({len(column) for column in columns.values()}) > 1:
        raise ZooError("Every input needs one value for each row.")
    most = max(task.batch_rows for task in model.blueprint.family.tasks.values())
    if any(len(column) > most for column in columns.values()):
        abort(413, f"This model takes at most {most:,} rows in a request. Split it.")
    outputs = {key: _to_json(value.numpy()) for key, value in _call(signature, tensors).items()}

    if len(outputs) == 1:  # TensorFlow Serving leaves a lone output unnamed
        return {"outputs" if body.instances is None else "predictions": outputs.popitem()[1]}
    if body.instances is None:
        return {"outputs": outputs}
    by_row = zip(*outputs.values(), strict=True)
    return {"predictions": [dict(zip(outputs, row, strict=True)) for row in by_row]}


def _named(value: Any, specs: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(value, dict) and len(specs) == 1:
        return dict.fromkeys(specs, value)
    if not isinstance(value, dict) or value.keys() != specs.keys():
        raise ZooError(f"This signature takes exactly these inputs: {', '.join(sorted(specs))}.")
    return value


def _tensor(name: str, values: Any, spec: Any) -> Any:
    import tensorflow as tf

    array = np.array(values, dtype=object)
    kinds = _JSON_TYPES[np.dtype(spec.dtype.as_numpy_dtype).kind]
    fits = array.ndim and len(array) and spec.shape.is_compatible_with(array.shape)
    if not fits or any(type(value) not in kinds for value in array.flat):
        raise ZooError(f"{name} takes {spec.dtype.name} values in the shape {spec.shape}.")
    longest = max(map(len, array.flat), default=0) if spec.dtype == tf.string else 0
    if array.size * longest > MAX_ROWS_TIMES_LONGEST:
        abort(413, f"{name}: rows times the longest row is over {MAX_ROWS_TIMES_LONGEST:,}.")
    try:
        return tf.constant(np.array(array.tolist(), spec.dtype.as_numpy_dtype), spec.dtype)
    except OverflowError:
        raise ZooError(f"{name} has a number that does not fit {spec.dtype.name}.") from None


def _call(signature: Any, tensors: dict[str, Any]) -> dict[str, Any]:
    import tensorflow as tf

    try:
        with graph_errors():
            return signature(**tensors)
    except tf.errors.InvalidArgumentError:
        raise ZooError("The inputs' shapes or values do not fit each other.") from None


def _to_json(array: np.ndarray) -> Any:
    if array.dtype == object:
        array = np.vectorize(bytes.decode, otypes=[object])(array)
    return array.tolist()
