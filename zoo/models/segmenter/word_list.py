"""The word list as a trie in arrays, and the features that come from it."""

from collections.abc import Sequence

import numpy as np

from zoo.models.segmenter.characters import code_points
from zoo.models.segmenter.vocabulary import LENGTHS, PARTS_OF_SPEECH, SLOTS, WordGroup
from zoo.runtime.backend import Array, Arrays, Ops
from zoo.tokenizers.lookup import SHIFT, HashTable, hash_table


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

    def matches(self, folded: Array) -> tuple[Array, Array, Array]:
        """Return the end, the length and the entry of every listed prefix, shortest first.

        `folded` has [N] int64 code points, and ends in whitespace. An entry is 0 where the prefix
        is not itself a word.
        """
        ops = self.ops

        def descend(state: tuple[Array, Array]) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
            ends, nodes = state
            keys = ops.cast(nodes, "int64") * SHIFT + ops.gather(folded, ends)
            found, children = self.edges.find(ops, keys)
            state = ops.gather(ends, found) + 1, children
            return state, state

        starts = ops.range(ops.size(folded))
        ends, nodes = ops.collect(
            lambda state: ops.size(state[0]) > 0, descend, (starts, starts * 0), [starts[:0]] * 2
        )
        return ends, ops.gather(self.depths, nodes), ops.gather(self.entries, nodes)

    def features(self, folded: Array) -> Array:
        """Return [N, SLOTS] entries of the words that start or end at each of the code points."""
        ops, (ends, lengths, entries) = self.ops, self.matches(folded)
        last = ends * SLOTS + (ops.minimum(lengths, LENGTHS) - 1)
        places = ops.concat([last - lengths * SLOTS, last + (LENGTHS - SLOTS)])
        # Of the long words that share a slot, the most frequent stands.
        slots = ops.scatter_max(places, ops.concat([entries, entries]), ops.size(folded) * SLOTS)
        return ops.reshape(slots, [-1, SLOTS])
