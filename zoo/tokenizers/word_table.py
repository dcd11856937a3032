"""A table from words to their ids, in the graph."""

from collections.abc import Sequence

import tensorflow as tf


class WordTable(tf.Module):
    """Numbers a list of words from 0."""

    def __init__(self, words: Sequence[str]) -> None:
        known = tf.lookup.KeyValueTensorInitializer(words, tf.range(len(words)))
        self.table = tf.lookup.StaticHashTable(known, default_value=-1)

    def ids(self, words: tf.Tensor) -> tf.Tensor:
        """Return each string's number, or -1 if it is not in the list."""
        return self.table.lookup(words)
