"""The word list as a trie in the graph, and the features that come from it."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from zoo.models.segmenter.characters import code_points
from zoo.models.segmenter.vocabulary import LENGTHS, PARTS_OF_SPEECH, WordGroup
from zoo.tokenizers.lookup import SHIFT, Lookup, find_sorted, pack_pair


class WordList(tf.Module):
    """A trie in two arrays: node n is reached by the edge `edges[n - 1]`, and has `entries[n]`.

    An edge packs (parent node, code point). Numbering the nodes level by level keeps the edges
    sorted. An entry is band * PARTS_OF_SPEECH + part of speech, or 0 where no word ends.
    """

    def __init__(self, groups: Sequence[WordGroup]) -> None:
        words = [word for group in groups for word in group.words]
        values = np.repeat(
            [group.band * PARTS_OF_SPEECH + group.part_of_speech for group in groups],
            [len(group.words) for group in groups],
        )
        letters, sizes = code_points("".join(words)), np.array([len(word) for word in words])
        offsets = np.cumsum(sizes) - sizes
        nodes = np.zeros(len(words), np.int64)
        edges = np.zeros(0, np.int64)
        self.depth = int(sizes.max())
        for depth in range(self.depth):
            live = sizes > depth
            keys = nodes[live] * SHIFT + letters[offsets[live] + depth]
            level, ranks = np.unique(keys, return_inverse=True)
            nodes[live] = len(edges) + 1 + ranks
            edges = np.concatenate([edges, level])
        entries = np.zeros(len(edges) + 1, np.int16)
        entries[nodes] = values
        self.edges = tf.Variable(edges, trainable=False)
        first = edges[edges < SHIFT]
        self.first_nodes = Lookup(first, np.arange(len(first)) + 1)
        self.entries = tf.Variable(entries, trainable=False)

    def matches(self, folded: tf.Tensor, longest: int) -> Iterator[tuple[tf.Tensor, tf.Tensor]]:
        """Yield for each length up to `longest` the starts of listed prefixes, and their entries.

        An entry is 0 where the prefix is not itself a word.
        """
        padded = tf.pad(folded, [[0, longest]], constant_values=ord(" "))
        starts = tf.range(tf.size(folded))
        nodes = self.first_nodes(folded)
        for depth in range(longest):
            if depth:
                nodes = find_sorted(self.edges, pack_pair(nodes, tf.gather(padded, starts + depth)))
            alive = tf.where(nodes > 0)[:, 0]
            starts, nodes = tf.gather(starts, alive), tf.gather(nodes, alive)
            yield starts, tf.cast(tf.gather(self.entries, nodes), tf.int32)

    def features(self, folded: tf.Tensor) -> tf.Tensor:
        """Return [N, SLOTS] entries of the words that start or end at [N] folded code points."""
        count = tf.size(folded)
        starting, ending = [], []
        for depth, (starts, entries) in enumerate(self.matches(folded, self.depth)):
            found = tf.scatter_nd(starts[:, None], entries, [count])
            starting.append(found)
            ending.append(tf.pad(found, [[depth, 0]])[:count])
        slots = []
        for by_length in (starting, ending):
            by_length += [tf.zeros_like(folded)] * (LENGTHS - len(by_length))
            # Of the long words that share a slot, the most frequent stands.
            slots += [
                *by_length[: LENGTHS - 1],
                functools.reduce(tf.maximum, by_length[LENGTHS - 1 :]),
            ]
        return tf.transpose(tf.stack(slots))
