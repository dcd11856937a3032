"""Exact look-ups in arrays, which need no table initialiser when an export loads."""

import numpy as np
import tensorflow as tf

# A code point has 21 bits, so (number, code point) packs into one int64.
SHIFT = 1 << 21


def pack_pair(first: tf.Tensor, point: tf.Tensor) -> tf.Tensor:
    """Pack an integer and a code point into one int64 key, element by element."""
    return tf.cast(first, tf.int64) * SHIFT + tf.cast(point, tf.int64)


def find_sorted(sorted_keys: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
    """Return each key's position in `sorted_keys`, counted from 1, or 0 if it is not there."""
    sorted_keys = tf.identity(sorted_keys)  # once gathered from, a variable is copied by each read
    after = tf.searchsorted(sorted_keys, keys, side="right")
    candidate = tf.gather(sorted_keys, tf.maximum(after - 1, 0))
    return tf.where(candidate == keys, after, 0)


def true_indices(mask: tf.Tensor) -> tf.Tensor:
    """Return the int32 indices at which a 1-D mask is true."""
    return tf.cast(tf.where(mask)[:, 0], tf.int32)


class Lookup(tf.Module):
    """Maps non-negative keys to values, and any other key to 0."""

    def __init__(self, keys: np.ndarray, values: np.ndarray) -> None:
        self.keys = None
        if keys.max(initial=0) < SHIFT:  # such as code points: a place for each needs no search
            table = np.zeros(keys.max(initial=0) + 2, np.int32)
            table[keys] = values
        else:
            order = np.argsort(keys)
            self.keys = tf.Variable(keys[order].astype(np.int64), trainable=False)
            table = np.r_[0, values[order]].astype(np.int32)
        self.values = tf.Variable(table, trainable=False)

    def __call__(self, keys: tf.Tensor) -> tf.Tensor:
        if self.keys is not None:
            return tf.gather(self.values, find_sorted(self.keys, tf.cast(keys, tf.int64)))
        last = self.values.shape[0] - 1
        return tf.gather(
            self.values, tf.where((keys < 0) | (keys > last), tf.cast(last, keys.dtype), keys)
        )
