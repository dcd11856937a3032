"""Reading sequences of any length through a window, in bounded memory."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

TOKENS_PER_PASS = 1024


def map_windows(
    rows: tf.RaggedTensor,
    window: tf.Tensor | int,
    stride: tf.Tensor | int,
    read: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    size: int,
) -> tf.Tensor:
    """A vector of `size` for each of `rows.values`, from the first window that holds it.

    window, stride: one, or one a row.
    read: from [windows, steps] indices into `rows.values`, and [n, 2] places among those, to the
        places' vectors. What follows a window's end is padding, which a causal model never sees.
    """
    lengths, firsts = (tf.cast(x, tf.int32) for x in (rows.row_lengths(), rows.row_starts()))
    window, stride = (tf.broadcast_to(x, tf.shape(lengths)) for x in (window, stride))
    counts = tf.where(lengths > 0, 1 + (tf.maximum(lengths - window, 0) + stride - 1) // stride, 0)
    numbers = tf.ragged.range(counts)
    window, stride, lengths, firsts = (
        tf.gather(x, numbers.value_rowids()) for x in (window, stride, lengths, firsts)
    )
    offsets = numbers.values * stride
    widths = tf.minimum(window, lengths - offsets)
    seen = tf.where(offsets > 0, window - stride, 0)
    # Longest first, so that the windows of a pass need little padding.
    plan = tf.stack([firsts + offsets, seen, widths], 1)
    plan = tf.gather(plan, tf.argsort(-widths, stable=True))

    def one_pass(first: tf.Tensor, indices: Any, vectors: Any) -> Any:
        steps = tf.range(plan[first, 2])
        last = first + tf.maximum(TOKENS_PER_PASS // tf.size(steps), 1)
        starts, seen, widths = tf.split(plan[first:last], 3, axis=1)
        places = tf.where((steps >= seen) & (steps < widths))
        held = starts + tf.minimum(steps, widths - 1)
        return (
            last,
            indices.write(indices.size(), tf.gather_nd(held, places)[:, None]),
            vectors.write(vectors.size(), read(held, places)),
        )

    _, indices, vectors = tf.while_loop(
        lambda first, *_: first < tf.shape(plan)[0],
        one_pass,
        (0, _collector(tf.int32, 1), _collector(tf.float32, size)),
        parallel_iterations=1,
    )
    return tf.scatter_nd(indices.concat(), vectors.concat(), [tf.shape(rows.values)[0], size])


def _collector(dtype: tf.DType, size: int) -> tf.TensorArray:
    parts = tf.TensorArray(
        dtype, 1, dynamic_size=True, infer_shape=False, element_shape=[None, size]
    )
    return parts.write(0, tf.zeros([0, size], dtype))
