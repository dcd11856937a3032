"""Splitting a stream of items into chunks."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from zoo.errors import ZooError

T = TypeVar("T")


def chunked(
    items: Iterable[T],
    characters: int,
    length: Callable[[Any], int] = len,
    early: Callable[[list[T]], bool] = lambda chunk: False,
) -> Iterator[list[T]]:
    """Yield lists of whole items of about `characters` in total, or less if `early(chunk)` is true.

    If `items` raises a ZooError, the items read so far are yielded first.
    """
    chunk: list[T] = []
    size = 0
    try:
        for item in items:
            chunk.append(item)
            size += length(item) + 1
            if size >= characters or early(chunk):
                yield chunk
                chunk, size = [], 0
    except ZooError:
        if chunk:
            yield chunk
        raise
    if chunk:
        yield chunk
