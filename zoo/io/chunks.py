"""Taking a stream a part at a time."""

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
    """Whole items, about `characters` at a time, or fewer if `early` says so.

    The items before a bad one still come, ahead of its error.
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
