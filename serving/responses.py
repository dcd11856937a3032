"""JSON responses. A large one is encoded in slices, so that other threads can run meanwhile."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from flask import Response

VALUES_PER_SLICE = 50_000
MAX_BUFFERED_BYTES = 2**20  # a longer answer is sent as it is encoded, without a Content-Length


_encode = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), default=lambda array: array.tolist()
).encode


def json_response(value: Any) -> Response:
    """Return `value` as JSON, streamed if large. It may hold NumPy arrays."""
    pieces = (piece.encode() for piece in itertools.chain(_encode_in_slices(value), "\n"))
    start = bytearray()
    for piece in pieces:
        start += piece
        if len(start) > MAX_BUFFERED_BYTES:
            return Response(itertools.chain([bytes(start)], pieces), mimetype="application/json")
    return Response(bytes(start), mimetype="application/json")


def _estimate_values(value: Any) -> int:
    """Estimate the scalars in `value`. A list's items count as its first, unless they are dicts."""
    if isinstance(value, np.ndarray):
        return value.size
    if isinstance(value, dict):
        return sum(map(_estimate_values, value.values()))
    if isinstance(value, list) and value:
        even = not isinstance(value[0], dict)
        return (
            len(value) * _estimate_values(value[0]) if even else sum(map(_estimate_values, value))
        )
    return 1


def _encode_in_slices(value: Any) -> Iterator[str]:
    """Yield the JSON text of `value` in slices of about `VALUES_PER_SLICE` values at most."""
    if (count := _estimate_values(value)) <= VALUES_PER_SLICE:
        yield _encode(value)
    elif isinstance(value, dict):
        for index, (key, item) in enumerate(value.items()):
            yield f"{',' if index else '{'}{_encode(key)}:"
            yield from _encode_in_slices(item)
        yield "}"
    else:
        step = 0 if isinstance(value[0], dict) else len(value) * VALUES_PER_SLICE // count
        for start in range(0, len(value), step or 1):
            yield "," if start else "["
            if step:
                yield _encode(value[start : start + step])[1:-1]
            else:
                yield from _encode_in_slices(value[start])
        yield "]"
