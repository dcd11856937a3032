"""Dividing a list of inputs into the batches that one call to a model can hold."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from zoo.family import Task

T = TypeVar("T")


def in_batches(task: Task, inputs: Sequence[Any], run: Callable[[list[Any]], list[T]]) -> list[T]:
    """What `run` gives for each input, calling it on batches of the task's size."""
    results: dict[int, T] = {}
    for batch in _batches(task, [task.length(item) for item in inputs]):
        results.update(zip(batch, run([inputs[i] for i in batch]), strict=True))
    return [results[i] for i in range(len(inputs))]


def _batches(task: Task, lengths: Sequence[int]) -> Iterator[list[int]]:
    """Indices grouped by length, so that one long input does not pad many short ones."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        rows = len(batch) + 1
        if batch and (rows > task.batch_rows or rows * lengths[index] > task.batch_cells):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
