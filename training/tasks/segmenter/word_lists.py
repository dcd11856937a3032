"""Merging word lists into the groups that a segmenter's features are made of."""

import importlib.metadata
import logging
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from zoo.errors import ZooError
from zoo.models.segmenter import vocabulary as v
from zoo.models.segmenter.dictionary import Entry, read_dictionary

log = logging.getLogger(__name__)

MAX_WORD_LENGTH = 10  # under the windows' margin, so that a window's core sees every match


def word_groups(
    main: Path | str, extras: Sequence[Path], fold: Callable[[str], str]
) -> list[v.WordGroup]:
    """Read the lists, and group their folded words by frequency band and part of speech.

    The `extras` only add the words that the `main` list lacks.
    """
    # Only jieba's list is used. Importing the package would be slow, and noisy.
    jieba = importlib.metadata.distribution("jieba").locate_file("jieba/dict.txt")
    entries = _read_usable(Path(str(jieba if main == "jieba" else main)))
    scale = sorted(entry.frequency or 0 for entry in entries)
    added = [entry for path in extras for entry in _read_extra(path, scale)]
    # The main list's classes come first, because coarse mode relies on jieba's rarest ones too.
    names = dict.fromkeys([*_classes_by_size(entries), *_classes_by_size(added)])
    classes = dict(zip(names, range(1, v.PARTS_OF_SPEECH), strict=False))
    # In rising frequency, so that of the words that fold together the most frequent stays.
    keys = {
        fold(entry.word): (_frequency_band(entry.frequency), classes.get(entry.part_of_speech, 0))
        for part in (added, entries)
        for entry in sorted(part, key=lambda entry: entry.frequency or 0)
    }
    groups = defaultdict(list)
    for word in sorted(keys):
        groups[keys[word]].append(word)
    return [v.WordGroup(*key, words) for key, words in sorted(groups.items())]


def _classes_by_size(entries: Sequence[Entry]) -> list[str]:
    """Return the entries' parts of speech, the commonest first."""
    counts = Counter(entry.part_of_speech for entry in entries if entry.part_of_speech)
    return [name for name, _ in counts.most_common()]


def _read_usable(path: Path) -> list[Entry]:
    """Return the entries that can match in a window."""
    entries = list(read_dictionary(path))
    usable = [e for e in entries if len(e.word) <= MAX_WORD_LENGTH and len(e.word.split()) == 1]
    if not usable:
        raise ZooError(f"{path} lists no words. Write one a line.")
    if left_out := len(entries) - len(usable):
        log.info(
            "Left out of %s: %d entries with a space or over %d characters.",
            *(path.name, left_out, MAX_WORD_LENGTH),
        )
    return usable


def _read_extra(path: Path, scale: Sequence[float]) -> list[Entry]:
    """Return a list's entries, each with the frequency that has its rank in the sorted `scale`.

    Where an entry has no part of speech, the file's name stands in, because a list of places or of
    people says as much.
    """
    entries = _read_usable(path)
    own = sorted(entry.frequency or 0 for entry in entries)
    return [
        entry._replace(
            frequency=scale[bisect_left(own, entry.frequency or 0) * len(scale) // len(own)],
            part_of_speech=entry.part_of_speech or path.name,
        )
        for entry in entries
    ]


def _frequency_band(frequency: float | None) -> int:
    """Return 1 for up to 3 occurrences, and one more for each further factor of 3."""
    return min(v.BANDS - 1, max(1, math.ceil(math.log(frequency or 1, 3) - 1e-9)))
