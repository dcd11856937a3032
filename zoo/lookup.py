"""Exact look-ups by binary search, which need no table initialiser when an export loads."""

import numpy as np
import tensorflow as tf

# A code point has 21 bits, so (number, code point) packs into one int64.
SHIFT = 1 << 21


def pair(first: tf.Tensor, point: tf.Tensor) -> tf.Tensor:
    return tf.cast(first, tf.int64) * SHIFT + tf.cast(point, tf.int64)


def find(sorted_keys: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
    """Each key's position in `sorted_keys`, counted from 1, or 0 if it is not there."""
    after = tf.searchsorted(sorted_keys, keys, side="right")
    candidate = tf.gather(sorted_keys, tf.maximum(after - 1, 0))
    return tf.where(candidate == keys, after, 0)


def where(mask: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.where(mask)[:, 0], tf.int32)


class Lookup(tf.Module):
    """Maps non-negative keys to values, and any other key to 0."""

    def __init__(self, keys: np.ndarray, values: np.ndarray) -> None:
        order = np.argsort(keys)
        # The key -1 keeps an empty table searchable.
        self.keys = tf.Variable(np.r_[-1, keys[order]].astype(np.int64), trainable=False)
        self.values = tf.Variable(np.r_[0, 0, values[order]].astype(np.int32), trainable=False)

    def __call__(self, keys: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.values, find(self.keys, tf.cast(keys, tf.int64)))
