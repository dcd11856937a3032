"""Dividing a list of inputs into the batches that one call to a model can hold."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from zoo.family import Task

T = TypeVar("T")


def in_batches(task: Task, inputs: Sequence[Any], run: Callable[[list[Any]], list[T]]) -> list[T]:
    """Call `run` on batches within the task's limits, and return the results in input order."""
    results: dict[int, T] = {}
    for batch in _batch_indices(task, [task.length(item) for item in inputs]):
        results.update(zip(batch, run([inputs[i] for i in batch]), strict=True))
    return [results[i] for i in range(len(inputs))]


def _batch_indices(task: Task, lengths: Sequence[int]) -> Iterator[list[int]]:
    """Yield batches of indices sorted by length, so that a long input does not pad short ones."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        rows = len(batch) + 1
        if batch and (rows > task.batch_rows or rows * lengths[index] > task.batch_cells):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
