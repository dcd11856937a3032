"""Reading sequences of any length through a window, in bounded memory."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

TOKENS_PER_PASS = 1024


def map_windows(
    rows: tf.RaggedTensor,
    window: tf.Tensor | int,
    stride: tf.Tensor | int,
    forward: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    size: int,
) -> tf.Tensor:
    """Run a causal model over sliding windows of each row, and return [tokens, size] vectors.

    Each token of `rows.values` gets its vector from the first window that holds it.

    Args:
        window: The window's length in tokens, as a scalar or with a value for each row.
        stride: The distance between the windows' starts, in the same form.
        forward: Takes [windows, steps] indices into `rows.values` and [n, 2] (window, step)
            positions, and returns the [n, size] vectors at those positions. The steps after a
            window's end are padding, which a causal model never sees.
        size: The length of a vector.
    """
    lengths, row_starts = (tf.cast(x, tf.int32) for x in (rows.row_lengths(), rows.row_starts()))
    window, stride = (tf.broadcast_to(x, tf.shape(lengths)) for x in (window, stride))
    counts = tf.where(lengths > 0, 1 + (tf.maximum(lengths - window, 0) + stride - 1) // stride, 0)
    window_numbers = tf.ragged.range(counts)
    window, stride, lengths, row_starts = (
        tf.gather(x, window_numbers.value_rowids()) for x in (window, stride, lengths, row_starts)
    )
    offsets = window_numbers.values * stride
    widths = tf.minimum(window, lengths - offsets)
    overlap = tf.where(offsets > 0, window - stride, 0)
    # The longest windows come first, so that those of one pass need little padding.
    plan = tf.stack([row_starts + offsets, overlap, widths], 1)
    plan = tf.gather(plan, tf.argsort(-widths, stable=True))

    def one_pass(first: tf.Tensor, indices: Any, vectors: Any) -> Any:
        steps = tf.range(plan[first, 2])
        last = first + tf.maximum(TOKENS_PER_PASS // tf.size(steps), 1)
        starts, overlap, widths = tf.split(plan[first:last], 3, axis=1)
        positions = tf.where((steps >= overlap) & (steps < widths))
        token_indices = starts + tf.minimum(steps, widths - 1)
        return (
            last,
            indices.write(indices.size(), tf.gather_nd(token_indices, positions)[:, None]),
            vectors.write(vectors.size(), forward(token_indices, positions)),
        )

    _, indices, vectors = tf.while_loop(
        lambda first, *_: first < tf.shape(plan)[0],
        one_pass,
        (0, _empty_tensor_array(tf.int32, 1), _empty_tensor_array(tf.float32, size)),
        parallel_iterations=1,
    )
    return tf.scatter_nd(indices.concat(), vectors.concat(), [tf.shape(rows.values)[0], size])


def _empty_tensor_array(dtype: tf.DType, size: int) -> tf.TensorArray:
    array = tf.TensorArray(
        dtype, 1, dynamic_size=True, infer_shape=False, element_shape=[None, size]
    )
    return array.write(0, tf.zeros([0, size], dtype))
