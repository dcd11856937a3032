"""Tensors in TensorFlow Serving's JSON mapping."""

import base64
from typing import Any

import numpy as np
from flask import abort

from zoo import ZooError

MAX_CHARACTERS = 2_000_000  # in one input's distinct strings

_JSON_TYPES = {"O": (str, dict), "b": (bool,), "i": (int,), "f": (int, float)}  # by NumPy's kind


def from_json(name: str, values: Any, spec: Any, max_length: int) -> np.ndarray:
    """Convert the JSON `values` of input `name` to an array, checked against its `TensorSpec`.

    Each string can have up to `max_length` characters.
    """
    array = np.array(values, dtype=object)
    kinds = _JSON_TYPES[np.dtype(spec.dtype.as_numpy_dtype).kind]
    fits = array.ndim and len(array) and spec.shape.is_compatible_with(array.shape)
    if not fits or any(type(value) not in kinds or value != value for value in array.flat):
        raise ZooError(f"{name} takes {spec.dtype.name} values in the shape {spec.shape}.")
    if spec.dtype.name == "string":
        array.flat[:] = [_decode_string(name, value) for value in array.flat]
        longest = max(map(len, array.flat), default=0)
        if longest > max_length:
            raise ZooError(f"{name} has {longest:,} characters, and the limit is {max_length:,}.")
        if sum(map(len, set(array.flat))) > MAX_CHARACTERS:
            abort(413, f"{name} has over {MAX_CHARACTERS:,} characters. Split the request.")
    try:
        return np.array(array.tolist(), spec.dtype.as_numpy_dtype)
    except OverflowError:
        raise ZooError(f"{name} has a number that does not fit {spec.dtype.name}.") from None


def _decode_string(name: str, value: str | dict[str, Any]) -> str:
    """Return a JSON string as it is, or decode a {"b64": ...} object as UTF-8."""
    try:
        if isinstance(value, str):
            return value
        if value.keys() == {"b64"}:
            return base64.b64decode(value["b64"], validate=True).decode()
    except (ValueError, TypeError):
        pass
    raise ZooError(f'{name} takes strings, or {{"b64": …}} with UTF-8 text.')
