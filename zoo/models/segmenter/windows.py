"""Cutting stretches of text into windows that a recurrent network can take in parallel."""

from typing import NamedTuple

import tensorflow as tf


class Windows(NamedTuple):
    """A window reads [start, end), and answers for its core. Cores tile the text exactly."""

    start: tf.Tensor
    end: tf.Tensor
    core_start: tf.Tensor
    core_end: tf.Tensor


def windows(is_space: tf.Tensor, *, size: int, margin: int) -> Windows:
    """Cut each stretch without whitespace into even windows of at most `size` characters.

    `is_space` is [N]. A window reads up to `margin` characters of context on each side of its core.
    """
    padded = tf.concat([[True], is_space, [True]], 0)
    edges = tf.where(padded[1:] != padded[:-1])[:, 0]
    starts, lengths = edges[0::2], edges[1::2] - edges[0::2]
    counts = tf.where(lengths <= size, tf.ones_like(lengths), -(-lengths // (size - 2 * margin)))

    parts = tf.ragged.range(counts)
    part, stretch = parts.values, parts.value_rowids()
    start, length, count = (tf.gather(t, stretch) for t in (starts, lengths, counts))
    core_start = start + part * length // count
    core_end = start + (part + 1) * length // count
    bounds = (
        tf.maximum(start, core_start - margin),
        tf.minimum(start + length, core_end + margin),
        core_start,
        core_end,
    )
    return Windows(*(tf.cast(bound, tf.int32) for bound in bounds))
