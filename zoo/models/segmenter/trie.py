"""Looking words up in the tables of `build_trie`, outside a graph."""

from itertools import chain

import numpy as np

from zoo.errors import ZooError
from zoo.models.segmenter.user_words.placement import MAX_MATCHES, TOO_MANY_MATCHES
from zoo.models.segmenter.word_list import FEW_STARTS, WordList
from zoo.runtime import numpy_ops
from zoo.storage.table_cache import Tables

BLOCK = 2**15  # positions that are searched at once, which bounds the memory


class Trie:
    """Finds words in code points. Each word has an entry, which is a positive integer."""

    def __init__(self, tables: Tables) -> None:
        self.tables, self.words = tables, WordList(numpy_ops, tables)

    def __reduce__(self) -> tuple[type, tuple[Tables]]:
        return Trie, (self.tables,)

    def entry(self, word: str) -> int:
        """Return the word's entry, or 0 if it has none."""
        found = self.words.find_few([*map(ord, word), ord("\n")], [0])
        return found[-1][2] if found and found[-1][1] == len(word) else 0

    def find(self, points: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Return the [words, 3] starts, ends and entries of the words at any number of `starts`."""
        if len(starts) <= 4 * FEW_STARTS:  # most of them lead nowhere
            found = self.words.find_few(points.data, starts.tolist())
            return np.fromiter(chain.from_iterable(found), np.int32).reshape(-1, 3)
        parts, count = [np.zeros((0, 3), np.int64)], 0
        for first in range(0, len(starts), BLOCK):
            ends, lengths, entries = self.words.matches(points, starts[first : first + BLOCK])
            whole = entries.nonzero()[0]
            parts.append(np.array([ends[whole] - lengths[whole], ends[whole], entries[whole]]).T)
            if (count := count + len(whole)) > max(MAX_MATCHES, 4 * len(points)):
                raise ZooError(TOO_MANY_MATCHES)
        return np.concatenate(parts)
