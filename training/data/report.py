"""The summary of its data that a run logs before the first step."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

from training.tasks.base import TrainingTask

log = logging.getLogger(__name__)


def data_report(task: TrainingTask, examples: Sequence[Any], validation: Sequence[Any]) -> None:
    """Log the splits' sizes and text lengths, and warn of validation texts seen in training."""
    log.info("Training on %s.", task.describe(examples))
    log.info("Validating on %s.", task.describe(validation))
    unseen = Counter(map(_comparison_key, task.texts(validation)))
    total, lengths, first = unseen.total(), Counter[int](), ""
    for text in task.texts(examples):
        lengths[len(text)] += 1
        if unseen.pop(_comparison_key(text), 0):
            first = first or text
    if lengths:
        log.info("Characters in a training %s: %s.", task.unit, _describe_lengths(lengths.items()))
    if overlap := total - unseen.total():
        log.warning(
            "%s of %s validation %ss are also in the training data, such as %r. They flatter the "
            "validation figures.",
            *(f"{overlap:,}", f"{total:,}", task.unit, first[:60]),
        )
    else:
        log.info("No validation %s is also in the training data.", task.unit)


def _comparison_key(text: str) -> str:
    """Fold case and remove all whitespace, so that near-identical texts compare equal."""
    return "".join(text.casefold().split())


def _describe_lengths(counts: Iterable[tuple[int, int]]) -> str:
    """Format the range, median and 95th percentile of (length, count) pairs."""
    lengths, numbers = zip(*sorted(counts), strict=True)
    ranks = list(accumulate(numbers))
    median, p95 = (
        next(n for n, rank in zip(lengths, ranks, strict=True) if rank >= share * ranks[-1])
        for share in (0.5, 0.95)
    )
    return f"{lengths[0]:,} to {lengths[-1]:,}, median {median:,}, 95% at most {p95:,}"
