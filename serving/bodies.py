"""Parsing a request's JSON body, and enforcing the limits on its size."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pydantic_core
from flask import abort, request
from pydantic import BaseModel, ValidationError
from werkzeug.exceptions import RequestEntityTooLarge

from serving.costs import sequences_per_input
from zoo import ZooError
from zoo.errors import unknown_name
from zoo.family import Task
from zoo.io.limits import TableLimits
from zoo.settings import validation_message

MAX_BODY_BYTES = 16 * 2**20
MAX_VALUES = 1_000_000  # parsed, a value can take 40 times its bytes
MAX_NESTING = 200  # this is the parser's own limit
MAX_DIAGNOSED_BYTES = 4 * 2**20  # in a larger body, a fault is given by its line and column
MAX_INPUTS = 20_000
# These limit new tokens times beams or returned sequences.
MAX_TOKENS_PER_INPUT, MAX_TOKENS_PER_REQUEST = 16_384, 131_072
TABLE_LIMITS = TableLimits(file_bytes=MAX_BODY_BYTES, columns=1_000, cells=500_000)

Body = TypeVar("Body", bound=BaseModel)

_SURROGATE = re.compile("[\ud800-\udfff]")


def read_body(schema: type[Body], *, allow_inf_nan: bool = False) -> Body:
    """Parse the request's JSON body and validate it as the pydantic model `schema`.

    The content type is ignored, because `curl -d` and TensorFlow Serving's clients do not declare
    JSON. `allow_inf_nan` accepts Infinity and NaN.
    """
    try:
        data = request.get_data()
    except RequestEntityTooLarge:
        abort(413, f"The body is over the limit of {MAX_BODY_BYTES // 2**20} MiB. Split it.")
    if len(data) > MAX_VALUES and _count_values(data) > MAX_VALUES:
        abort(413, f"The body has over {MAX_VALUES:,} JSON values. Split it.")
    try:
        value = pydantic_core.from_json(data, allow_inf_nan=allow_inf_nan)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise ZooError(f"Invalid JSON: it is nested over {MAX_NESTING} deep.") from None
        raise ZooError(f"Invalid JSON: {_describe_invalid_field(data) or error}.") from None
    if not isinstance(value, dict):
        raise ZooError("The body must be a JSON object.")
    for name in value:  # checked here, because pydantic would build an error for each
        if name not in schema.model_fields and schema.model_config.get("extra") == "forbid":
            raise unknown_name("field", name, schema.model_fields)
    try:
        return schema.model_validate(value, strict=True)
    except ValidationError as error:
        raise ZooError(validation_message(error)) from None


def _count_values(data: bytes) -> int:
    """Count the commas and opening brackets outside strings, without building the values."""
    codes = np.frombuffer(data.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    outside = ~np.logical_xor.accumulate(codes == ord('"'))
    return sum(int(np.count_nonzero(outside & (codes == mark))) for mark in b",[{")


def _describe_invalid_field(data: bytes) -> str | None:
    """Name the field that made strict JSON parsing fail, or return None if none is found.

    The strict parser gives only a column. Python's accepts more, and so can find the field.
    """
    try:
        found = (
            _find_invalid_value(json.loads(data.decode()))
            if len(data) <= MAX_DIAGNOSED_BYTES
            else None
        )
    except (ValueError, RecursionError):
        return None
    return found and found.lstrip(". ")


def _find_invalid_value(value: Any) -> str | None:
    """Describe the first lone surrogate or non-finite number in `value`, with its path."""
    if isinstance(value, str):
        return (
            " has a lone surrogate, which is not a character" if _SURROGATE.search(value) else None
        )
    if isinstance(value, float):
        return None if math.isfinite(value) else " is not a finite number"
    for index, item in enumerate(value) if isinstance(value, list) else ():
        if found := _find_invalid_value(item):
            return f"[{index}]{found}"
    for key, item in value.items() if isinstance(value, dict) else ():
        if _find_invalid_value(key):
            return " has a key with a lone surrogate"
        if found := _find_invalid_value(item):
            return f".{key[:200]}{found}"
    return None


def input_size(task: Task, item: Any) -> int:
    """Return the size of a validated input's texts, in the task's unit: characters or bytes."""
    if task.text_size is len:
        return task.length(item)
    return sum(map(task.text_size, [item] if isinstance(item, str) else item))


def check_characters(task: Task, sizes: Sequence[int], limit: float) -> None:
    """Abort with 413 if one input's size is over the task's limit, or their sum over `limit`."""
    unit = "characters" if task.text_size is len else "bytes of text"
    if max(sizes, default=0) > task.max_length:
        abort(413, f"An input can have {task.max_length:,} {unit}. Split it.")
    if sum(sizes) > limit:
        abort(413, f"With these options, a request can have {limit:,.0f} {unit}. Split it.")


def _new_tokens(options: Mapping[str, Any]) -> int:
    return options.get("max_new_tokens", 0) * sequences_per_input(options)


def max_inputs(options: Mapping[str, Any]) -> int:
    """Return how many inputs a request with these options may have."""
    return min(MAX_INPUTS, MAX_TOKENS_PER_REQUEST // max(_new_tokens(options), 1))


def check_size(inputs: int, options: Mapping[str, Any]) -> None:
    """Abort with 413 if there are too many inputs, or `options` ask for too many new tokens."""
    if inputs > MAX_INPUTS:
        abort(413, f"A request can have at most {MAX_INPUTS:,} inputs. Split it.")
    tokens = _new_tokens(options)
    product = "max_new_tokens times num_beams or num_return_sequences"
    if tokens > MAX_TOKENS_PER_INPUT:
        abort(413, f"{product} is {tokens:,}, and the limit is {MAX_TOKENS_PER_INPUT:,}.")
    if inputs > max_inputs(options):
        abort(
            413,
            f"Inputs times {product} is {inputs * tokens:,}, and the limit is "
            f"{MAX_TOKENS_PER_REQUEST:,}. Split the request, or lower max_new_tokens.",
        )
