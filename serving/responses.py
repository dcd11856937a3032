"""JSON answers. A large one is encoded in slices, so that other threads can run meanwhile."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from flask import Response

VALUES_A_SLICE = 50_000
WHOLE_BYTES = 2**20  # a longer answer is sent as it is encoded, without a Content-Length


def _plain(value: np.ndarray | np.generic | bytes) -> Any:
    return value.decode() if isinstance(value, bytes) else value.tolist()


_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain).encode


def json_response(value: Any) -> Response:
    """`value` may hold NumPy arrays, and UTF-8 text as bytes."""
    pieces = (piece.encode() for piece in itertools.chain(_pieces(value), "\n"))
    start = bytearray()
    for piece in pieces:
        start += piece
        if len(start) > WHOLE_BYTES:
            return Response(itertools.chain([bytes(start)], pieces), mimetype="application/json")
    return Response(bytes(start), mimetype="application/json")


def _count(value: Any) -> int:
    """How many values it holds, if each list of scalars or of lists is as even as it starts."""
    if isinstance(value, np.ndarray):
        return value.size
    if isinstance(value, dict):
        return sum(map(_count, value.values()))
    if isinstance(value, list) and value:
        even = not isinstance(value[0], dict)
        return len(value) * _count(value[0]) if even else sum(map(_count, value))
    return 1


def _pieces(value: Any) -> Iterator[str]:
    if (count := _count(value)) <= VALUES_A_SLICE:
        yield _encode(value)
    elif isinstance(value, dict):
        for index, (key, item) in enumerate(value.items()):
            yield f"{',' if index else '{'}{_encode(key)}:"
            yield from _pieces(item)
        yield "}"
    else:
        step = 0 if isinstance(value[0], dict) else len(value) * VALUES_A_SLICE // count
        for start in range(0, len(value), step or 1):
            yield "," if start else "["
            if step:
                yield _encode(value[start : start + step])[1:-1]
            else:
                yield from _pieces(value[start])
        yield "]"
