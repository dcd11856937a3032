"""TensorFlow Serving's REST API: status, metadata, and `:predict` in row and columnar form.

Metadata and `:predict` come from the SavedModel, whichever engine answers the other routes.
"""

from typing import Any, NoReturn

from flask import Blueprint, Response, abort, request
from pydantic import BaseModel

from serving.batching import Job
from serving.bodies import check_characters, check_size, read_body
from serving.calls import Call, find_model, find_version
from serving.costs import LimitedSignatures, estimate_cost
from serving.errors import is_openai_client
from serving.responses import json_response
from serving.routes.openai_api import model_object
from serving.routes.tensors import from_json
from serving.versions import Version
from zoo import ZooError
from zoo.decoding.options import MAX_NEW_TOKENS, MAX_NGRAM, MAX_SEQUENCES
from zoo.errors import unknown_name
from zoo.family import ModelSpec, Task
from zoo.settings import Settings

routes = Blueprint("tf_serving", __name__, url_prefix="/v1/models")

MAX_ROWS_TIMES_LONGEST = 2_000_000  # dense outputs are padded to the longest row
MAX_ANSWER_VALUES = 20_000_000
# These options decide how much work a call does, so each has an upper limit.
OPTION_LIMITS = {
    "max_new_tokens": MAX_NEW_TOKENS,
    "num_beams": MAX_SEQUENCES,
    "num_return_sequences": MAX_SEQUENCES,
    "no_repeat_ngram_size": MAX_NGRAM,
}


class PredictRequest(BaseModel, extra="ignore"):  # TensorFlow Serving ignores extras too
    """The JSON body of `:predict`, with either `instances` (rows) or `inputs` (columns)."""

    signature_name: str = ""
    instances: list[Any] | None = None
    inputs: Any = None


@routes.get("/<name>")
@routes.get("/<name>/versions/<int:number>")
def status(name: str, number: int | None = None) -> dict[str, Any]:
    """Return the state of each of the model's versions, or of version `number` alone."""
    served = find_model(name)
    states = {past: ("END", error) for past, error in served.other_versions.items()}
    if current := served.current:
        states[current.number] = "AVAILABLE", ""
    elif not states:  # 0 stands for an export that has yet to be found or built
        states[0] = "END" if served.error else "LOADING", served.error
    if number is not None and number not in states:
        abort(404, f"{name} has no version {number}.")
    return {
        # OpenAI's API has the same path. Only its clients get its fields, because a strict parser
        # of TensorFlow Serving's answer refuses unknown ones.
        **(model_object(name, current) if is_openai_client(request) else {}),
        "model_version_status": [
            {
                "version": str(each),
                "state": state,
                "status": {"error_code": "UNKNOWN" if error else "OK", "error_message": error},
            }
            for each, (state, error) in sorted(states.items(), reverse=True)
            if number in (None, each)
        ],
    }


@routes.get("/<name>/metadata")
@routes.get("/<name>/versions/<int:number>/metadata")
def metadata(name: str, number: int | None = None) -> dict[str, Any]:
    """Return the signature definitions of the version that is being served."""
    version = find_version(find_model(name))
    _check_version(name, version, number)
    return {
        "model_spec": {"name": name, "signature_name": "", "version": str(version.number)},
        "metadata": {"signature_def": {"signature_def": version.saved_model().signature_defs}},
    }


@routes.post("/<name>:<any(classify, regress):method>")
@routes.post("/<name>/versions/<int:number>:<any(classify, regress):method>")
def other_method(name: str, method: str, number: int | None = None) -> NoReturn:
    """Refuse `:classify` and `:regress`, for which no model has a signature."""
    find_model(name)
    raise ZooError(f"The model has no signature for :{method}. Use :predict.")


@routes.post("/<name>:predict")
@routes.post("/<name>/versions/<int:number>:predict")
def predict(name: str, number: int | None = None) -> Response:
    """Call one of the SavedModel's signatures on the request's tensors, and return its outputs."""
    call = Call(name)
    _check_version(name, call.version, number)
    body = read_body(PredictRequest, allow_inf_nan=True)
    saved_model, spec = call.version.saved_model(), call.version.spec
    signatures, signature_name = saved_model.signatures, body.signature_name or "serving_default"
    if signature_name not in signatures:
        raise unknown_name("signature", signature_name, signatures)
    specs = saved_model.input_specs(signature_name)
    task = _task_of(spec, signature_name, specs)
    signature = LimitedSignatures(signatures, task)[signature_name]
    tensors = _input_tensors(body, specs, spec, task)
    cost = _checked_cost(task, tensors)
    # The job runs alone, because in a shared batch its outputs would be padded further.
    job = Job(lambda _: [_call_signature(signature, tensors)], [tensors], cost=cost)
    (answer,) = call.wait_for(f":predict {signature_name}", job, signatures)
    if sum(value.size for value in answer.values()) > MAX_ANSWER_VALUES:
        abort(413, f"The answer would have over {MAX_ANSWER_VALUES:,} values. Split the request.")
    return json_response(_format_outputs(body, answer))


def _format_outputs(body: PredictRequest, outputs: dict[str, Any]) -> dict[str, Any]:
    """Arrange the outputs by row or by column, to match the form of the request."""
    if len(outputs) == 1:  # TensorFlow Serving leaves a lone output unnamed
        return {"outputs" if body.instances is None else "predictions": outputs.popitem()[1]}
    if body.instances is None:
        return {"outputs": outputs}
    if len({len(column) for column in outputs.values()}) > 1:
        raise ZooError("The inputs' shapes do not fit each other.")
    by_row = zip(*outputs.values(), strict=True)
    return {"predictions": [dict(zip(outputs, row, strict=True)) for row in by_row]}


def _check_version(name: str, version: Version, number: int | None) -> None:
    """Abort with 404 if the request names a version other than the served one."""
    if number not in (None, version.number):
        abort(404, f"{name} is served at version {version.number}, not {number}.")


def _task_of(spec: ModelSpec, name: str, inputs: dict[str, Any]) -> Task:
    """Return the task whose limits apply to the signature `name`, which takes `inputs`."""
    if inputs.keys() & {"max_new_tokens", "search_tokens"}:
        return next(t for t in spec.tasks.values() if "max_new_tokens" in t.options.model_fields)
    return spec.tasks.get(name) or spec.task()


def _input_tensors(
    body: PredictRequest, specs: dict[str, Any], model: ModelSpec, task: Task
) -> dict[str, Any]:
    """Convert the body's rows or columns to arrays that fit `specs`, enforcing the limits."""
    if (body.instances is None) == (body.inputs is None):
        raise ZooError('Give either "instances" (rows) or "inputs" (columns).')
    if body.instances is None:
        columns = _by_input_name(body.inputs, specs)
    else:
        check_size(len(body.instances), {})
        rows = [_by_input_name(row, specs) for row in body.instances]
        columns = {key: [row[key] for row in rows] for key in specs}
    limit = max(each.batch_rows for each in model.tasks.values())
    if any(isinstance(column, list) and len(column) > limit for column in columns.values()):
        abort(413, f"This model takes at most {limit:,} rows in a request. Split it.")
    tensors = {
        key: from_json(key, columns[key], spec, task.max_length) for key, spec in specs.items()
    }
    if len(sizes := {len(column) for column in columns.values()}) > 1:
        raise ZooError("Every input needs one value for each row.")
    # Only a generator's first signature checks these options. The later ones trust them.
    work = {key: max(columns[key]) for key in OPTION_LIMITS if key in columns}
    for key, value in work.items():
        if value > (bound := OPTION_LIMITS[key]):
            raise ZooError(f"{key} must be at most {bound}.")
    check_size(sizes.pop(), work)
    return tensors


def _checked_cost(task: Task, tensors: dict[str, Any]) -> float:
    """Refuse texts that are too long, and return the call's estimated cost.

    Every row counts as the longest one, with the costliest options.
    """
    arrays = dict(tensors)
    rows = len(next(iter(arrays.values())))
    given = {
        key: array.tolist()
        for key, array in arrays.items()
        if key in task.options.model_fields and array.ndim == 1
    }
    choices = dict.fromkeys(zip(*given.values(), strict=True)) or [()]
    options: list[Settings] = [
        task.options.model_construct(**dict(zip(given, each, strict=True))) for each in choices
    ]
    texts = (text for key in ("text", "text_pair") for text in arrays.pop(key, ()))
    longest = max(map(task.text_size, texts), default=0)
    limit = min(MAX_ROWS_TIMES_LONGEST, *map(task.max_request, options))
    if rows * longest > limit:
        abort(413, f"With these options, rows times the longest row can be {limit:,.0f}. Split it.")
    check_characters(task, [longest], limit)
    others = sum(sum(map(len, a.flat)) if a.dtype == object else a.size for a in arrays.values())
    return others + max(estimate_cost(task, rows, rows * longest, each) for each in options)


def _by_input_name(value: Any, specs: dict[str, Any]) -> dict[str, Any]:
    """Return `value` as a dict by input name. A signature's only input may come without a name."""
    if len(specs) == 1 and (not isinstance(value, dict) or value.keys() == {"b64"}):
        return dict.fromkeys(specs, value)
    if not isinstance(value, dict) or value.keys() != specs.keys():
        raise ZooError(f"This signature takes exactly these inputs: {', '.join(sorted(specs))}.")
    return value


def _call_signature(signature: Any, tensors: dict[str, Any]) -> dict[str, Any]:
    """Call the signature, and raise `ZooError` if TensorFlow rejects its inputs."""
    import tensorflow as tf

    try:
        return signature(**tensors)
    except tf.errors.InvalidArgumentError:
        raise ZooError("The inputs' shapes or values do not fit each other.") from None
