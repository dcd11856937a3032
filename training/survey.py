"""What a run says about its data before the first step."""

import logging
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate

from training.tasks import Curriculum, Examples

log = logging.getLogger(__name__)


def survey(curriculum: Curriculum, examples: Examples, held: Examples) -> None:
    log.info("Training on %s.", curriculum.describe(examples))
    log.info("Validating on %s.", curriculum.describe(held))
    unseen = Counter(map(_plain, curriculum.texts(held)))
    total, lengths, first = unseen.total(), Counter[int](), ""
    for text in curriculum.texts(examples):
        lengths[len(text)] += 1
        if unseen.pop(_plain(text), 0):
            first = first or text
    if lengths:
        log.info("Characters in a training %s: %s.", curriculum.unit, _spread(lengths.items()))
    if overlap := total - unseen.total():
        log.warning(
            "%s of %s validation %ss are also in the training data, such as %r. They flatter the "
            "validation figures.",
            *(f"{overlap:,}", f"{total:,}", curriculum.unit, first[:60]),
        )
    else:
        log.info("No validation %s is also in the training data.", curriculum.unit)


def _plain(text: str) -> str:
    return "".join(text.casefold().split())


def _spread(counts: Iterable[tuple[int, int]]) -> str:
    lengths, numbers = zip(*sorted(counts), strict=True)
    ranks = list(accumulate(numbers))
    median, most = (
        next(n for n, rank in zip(lengths, ranks, strict=True) if rank >= share * ranks[-1])
        for share in (0.5, 0.95)
    )
    return f"{lengths[0]:,} to {lengths[-1]:,}, median {median:,}, 95% at most {most:,}"
