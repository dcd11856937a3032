"""Keeping the key-value caches of recent dialogs, so that one more word costs only its tokens."""

from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from zoo.decoding.cache import cache_specs, empty_cache
from zoo.runtime import numpy_ops
from zoo.runtime.backend import Arrays
from zoo.runtime.sequences import TOKENS_PER_PASS
from zoo.storage.pretrained.gpt2 import Architecture

MAX_DIALOGS = 64
MAX_BYTES = 64 * 2**20  # with distilgpt2, 64 tokens take 2.4 MB


class _Entry(NamedTuple):
    """One dialog's `_steps`, and its cache, which has one row."""

    steps: np.ndarray
    cache: Arrays
    size: int  # in bytes


class PrefixCache:
    """Reads dialogs, starting from the longest prefix that each shares with a recent one.

    Entries never change, and their tuple is replaced whole. So threads and forked children need no
    lock: at worst, two calls at once lose an entry, which is then computed again.

    Args:
        extend: Takes tokens, speakers and a cache, and returns the answers and the longer cache.
    """

    def __init__(self, extend: Callable[..., Arrays], architecture: Architecture) -> None:
        self.extend, self.architecture = extend, architecture
        self.cache_names = list(cache_specs(architecture))
        self.entries: tuple[_Entry, ...] = ()  # the newest first

    def read(self, tokens: np.ndarray, speakers: np.ndarray) -> Arrays:
        """Return the [rows] answers for [rows, steps] inputs, which are padded left with -1."""
        answers: Arrays = {}
        for rows, start, cache in self._passes(tokens, speakers):
            outputs = self.extend(
                tokens=tokens[rows, start:], speakers=speakers[rows, start:], **cache
            )
            extended = {name: outputs.pop(name) for name in self.cache_names}
            for name, values in outputs.items():
                answers.setdefault(name, np.zeros(len(tokens), values.dtype))[rows] = values
            for index, row in enumerate(rows):
                self._store(_steps(tokens[row], speakers[row]), extended, index)
        return answers

    def _passes(
        self, tokens: np.ndarray, speakers: np.ndarray
    ) -> Iterator[tuple[list[int], int, Arrays]]:
        """Yield rows to read together, the first column to read, and the cache of what precedes."""
        unseen, lengths, width = [], (tokens >= 0).sum(1), tokens.shape[1]
        for row, length in enumerate(lengths):
            # The last token is always read, because the answer comes from its state.
            shared, entry = self._longest_prefix(_steps(tokens[row], speakers[row])[:-1])
            if entry and 2 * shared >= length:  # otherwise, sharing a pass saves more
                yield [row], width - length + shared, _slice(entry.cache, 0, slice(shared))
            else:
                unseen.append(row)
        unseen.sort(key=lambda row: -lengths[row])
        while unseen:
            longest = lengths[unseen[0]]
            count = max(TOKENS_PER_PASS // longest, 1)
            rows, unseen = unseen[:count], unseen[count:]
            yield rows, width - longest, empty_cache(numpy_ops, tokens[rows], self.architecture)

    def _longest_prefix(self, steps: np.ndarray) -> tuple[int, _Entry | None]:
        """Return the entry that starts with most of `steps`, and how many of them that is."""
        matches = ((_shared_length(entry.steps, steps), entry) for entry in self.entries)
        return max(matches, key=lambda match: match[0], default=(0, None))

    def _store(self, steps: np.ndarray, batch_cache: Arrays, row: int) -> None:
        """Keep a row's cache. Drop its dialog's earlier entries, and the oldest if need be."""
        cache = _slice(batch_cache, row, slice(-len(steps), None))
        if len(batch_cache["real"]) > 1:  # a view would keep the whole batch in memory
            cache = {name: array.copy() for name, array in cache.items()}
        entries = [_Entry(steps, cache, sum(array.nbytes for array in cache.values()))]
        entries += [entry for entry in self.entries if not _continues(steps, entry.steps)]
        fitting = sum(size <= MAX_BYTES for size in accumulate(entry.size for entry in entries))
        self.entries = tuple(entries[: min(fitting, MAX_DIALOGS)])


def _steps(tokens: np.ndarray, speakers: np.ndarray) -> np.ndarray:
    """Return a row's tokens and speakers as one number for each step, without the padding."""
    return (2 * tokens + speakers)[tokens >= 0]


def _shared_length(first: np.ndarray, second: np.ndarray) -> int:
    count = min(len(first), len(second))
    differing = (first[:count] != second[:count]).nonzero()[0]
    return int(differing[0]) if len(differing) else count


def _continues(steps: np.ndarray, earlier: np.ndarray) -> bool:
    """Say whether `steps` go on from `earlier`, from whose start the context may have moved on."""
    now, before = steps.tobytes(), earlier.tobytes()
    # After a move, most of the context is still the same.
    start = max(before.find(now[: len(now) // 2]), 0)
    return now.startswith(before[start:])


def _slice(cache: Arrays, row: int, steps: slice) -> Arrays:
    """Return some steps of one row of a cache."""
    return {
        name: array[row : row + 1, steps] if name == "real" else array[row : row + 1, :, steps]
        for name, array in cache.items()
    }
