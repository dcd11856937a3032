"""The word list as a trie in arrays, and the features that come from it."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from zoo.models.segmenter.characters import code_points
from zoo.models.segmenter.vocabulary import LENGTHS, PARTS_OF_SPEECH, SLOTS, WordGroup
from zoo.runtime.backend import Array, Arrays, Ops
from zoo.tokenizers.lookup import SHIFT, HashTable, hash_table

FEW_STARTS = 48  # up to this many, a loop is quicker than array operations


def build_trie(groups: Sequence[WordGroup]) -> dict[str, np.ndarray]:
    """Return a trie as a hash table from packed (node, code point) to the child. The root is 0.

    `trie_depths[n]` counts a node's characters, and `trie_entries[n]` is band * PARTS_OF_SPEECH +
    part of speech, or 0 where no word ends.
    """
    # Whitespace always separates, so a word that has some can never match.
    kept = [[word for word in group.words if word.split() == [word]] for group in groups]
    words = [word for each in kept for word in each]
    letters, sizes = code_points("".join(words)), np.array(list(map(len, words)), int)
    offsets, nodes = np.cumsum(sizes) - sizes, np.zeros(len(words), np.int64)
    levels = [np.array([-1])]
    for depth in range(sizes.max(initial=0)):
        live = sizes > depth
        keys = nodes[live] * SHIFT + letters[offsets[live] + depth]
        level, ranks = np.unique(keys, return_inverse=True)
        nodes[live] = sum(map(len, levels)) + ranks
        levels.append(level)
    depths = np.repeat(np.arange(len(levels), dtype=np.int32), list(map(len, levels)))
    entries = np.zeros(len(depths), np.int32)
    values = [group.band * PARTS_OF_SPEECH + group.part_of_speech for group in groups]
    entries[nodes] = np.repeat(values, list(map(len, kept)))
    edges = hash_table(np.concatenate(levels)[1:], np.arange(1, len(depths)))
    return {**edges.named("trie"), "trie_depths": depths, "trie_entries": entries}


class WordList:
    """Finds the words of a trie from `build_trie` in text."""

    def __init__(self, ops: Ops, tables: Arrays) -> None:
        self.ops, self.edges = ops, HashTable.from_named(tables, "trie")
        self.depths, self.entries = tables["trie_depths"], tables["trie_entries"]

    def matches(self, folded: Array, starts: Array = None) -> tuple[Array, Array, Array]:
        """Return the end, the length and the entry of every listed word, in any order.

        `folded` has [N] int64 code points, and ends in whitespace. Prefixes of words may be among
        them, with an entry of 0. `starts` has the positions to look at, which by default are all.
        """
        ops = self.ops
        starts = ops.range(ops.size(folded)) if starts is None else starts
        if isinstance(folded, np.ndarray) and len(starts) <= FEW_STARTS:
            found = self.find_few(folded.data, starts.tolist())
            starts, ends, entries = np.array(found, np.int32).reshape(-1, 3).T
            return ends, ends - starts, entries

        def descend(state: tuple[Array, Array]) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
            ends, nodes = state
            keys = ops.cast(nodes, "int64") * SHIFT + ops.gather(folded, ends)
            found, children = self.edges.find(ops, keys)
            state = ops.gather(ends, found) + 1, children
            return state, state

        ends, nodes = ops.collect(
            lambda state: ops.size(state[0]) > 0, descend, (starts, starts * 0), [starts[:0]] * 2
        )
        return ends, ops.gather(self.depths, nodes), ops.gather(self.entries, nodes)

    def find_few(self, points: Sequence[int], starts: Iterable[int]) -> list[tuple[int, int, int]]:
        """Return the start, end and entry of each word at `starts`. `points` end in a line feed.

        This does what `matches` does, on NumPy tables and one key at a time. On a sentence, that
        takes a fraction of the time that array operations need to get going.
        """
        offsets, keys, children, entries = self._views
        found, buckets, size = [], len(offsets), len(keys)
        for start in starts:
            key, end = points[start], start + 1
            while keys[slot := (key + offsets[key % buckets]) % size] == key:
                if entry := entries[node := children[slot]]:
                    found.append((start, end, entry))
                key, end = node * SHIFT + points[end], end + 1
        return found

    @functools.cached_property
    def _views(self) -> list[memoryview]:
        # An element of a memoryview is several times as quick to read as one of an array.
        return [array.data for array in (*self.edges, self.entries)]

    def features(self, folded: Array) -> Array:
        """Return [N, SLOTS] entries of the words that start or end at each of the code points."""
        ops, (ends, lengths, entries) = self.ops, self.matches(folded)
        last = ends * SLOTS + (ops.minimum(lengths, LENGTHS) - 1)
        places = ops.concat([last - lengths * SLOTS, last + (LENGTHS - SLOTS)])
        # Of the long words that share a slot, the most frequent stands.
        slots = ops.scatter_max(places, ops.concat([entries, entries]), ops.size(folded) * SLOTS)
        return ops.reshape(slots, [-1, SLOTS])
