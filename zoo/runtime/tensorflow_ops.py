"""The operations of `numpy_ops`, which documents them, as TensorFlow graph operations."""

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import tensorflow as tf

T = TypeVar("T")

where, minimum, maximum, reshape, stack, repeat = (
    tf.where, tf.minimum, tf.maximum, tf.reshape, tf.stack, tf.repeat
)  # fmt: skip
range, broadcast_to, size, unique = tf.range, tf.broadcast_to, tf.size, tf.unique
reduce_any, reduce_all, reduce_sum = tf.reduce_any, tf.reduce_all, tf.reduce_sum
transpose = tf.transpose
cast, cumsum, sequence_mask, cond = tf.cast, tf.cumsum, tf.sequence_mask, tf.cond
regex_replace, regex_full_match = tf.strings.regex_replace, tf.strings.regex_full_match


def ragged(values: tf.Tensor, lengths: tf.Tensor) -> tf.RaggedTensor:
    return tf.RaggedTensor.from_row_lengths(values, tf.cast(lengths, tf.int32), validate=False)


def ragged_range(starts: Any, limits: tf.Tensor) -> tf.RaggedTensor:
    return tf.ragged.range(starts, limits, row_splits_dtype=tf.int32)


def constant(value: Any, dtype: str) -> tf.Tensor:
    return tf.constant(value, dtype)


def fill(shape: Sequence[Any], value: Any) -> tf.Tensor:
    return tf.fill(list(shape), value)


def shape(x: tf.Tensor) -> tuple[Any, ...]:
    return tuple(tf.unstack(tf.shape(x), x.shape.rank))


def concat(arrays: Sequence[Any], axis: int = 0) -> tf.Tensor:
    return tf.concat(arrays, axis)


def argmax(x: tf.Tensor, axis: int) -> tf.Tensor:
    return tf.argmax(x, axis, tf.int32)


def gather(x: Any, indices: tf.Tensor, batch_dims: int = 0) -> tf.Tensor:
    # Once a variable has been gathered from directly, every later read copies it whole.
    return tf.gather(tf.identity(x), indices, batch_dims=batch_dims)


def scatter(indices: tf.Tensor, values: tf.Tensor, size: Any) -> tf.Tensor:
    return tf.scatter_nd(indices[:, None], values, [size, *shape(values)[1:]])


def searchsorted(sorted_values: Any, values: tf.Tensor, side: str = "left") -> tf.Tensor:
    return tf.searchsorted(tf.identity(sorted_values), values, side)


def scatter_max(indices: tf.Tensor, values: tf.Tensor, size: Any) -> tf.Tensor:
    return tf.tensor_scatter_nd_max(tf.zeros([size], values.dtype), indices[:, None], values)


def bincount(indices: tf.Tensor, size: Any) -> tf.Tensor:
    return tf.scatter_nd(indices[:, None], tf.ones_like(indices), [size])


def segment_sum(values: tf.Tensor, segments: tf.Tensor, count: Any) -> tf.Tensor:
    return tf.math.unsorted_segment_sum(values, segments, count)


def true_indices(mask: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.where(mask)[:, 0], tf.int32)


def count_true(mask: tf.Tensor, axis: int) -> tf.Tensor:
    return tf.math.count_nonzero(mask, axis, dtype=tf.int32)


def reduce_max(x: tf.Tensor, axis: int | None = None) -> tf.Tensor:
    return tf.maximum(tf.reduce_max(x, axis), 0)


def argsort(x: tf.Tensor) -> tf.Tensor:
    return tf.argsort(x, stable=True)


def while_loop(condition: Callable[[T], Any], body: Callable[[T], T], state: T) -> T:
    state = tf.nest.map_structure(tf.convert_to_tensor, state)
    (state,) = tf.while_loop(
        condition, lambda each: (body(each),), (state,), shape_invariants=(_any_sizes(state),)
    )
    return state


def collect(
    condition: Callable[[T], Any],
    body: Callable[[T], tuple[T, Sequence[tf.Tensor]]],
    state: T,
    empty: Sequence[tf.Tensor],
) -> list[tf.Tensor]:
    def append(state: T, arrays: list[tf.TensorArray]) -> tuple[T, list[tf.TensorArray]]:
        state, parts = body(state)
        return state, [a.write(a.size(), part) for a, part in zip(arrays, parts, strict=True)]

    options = {"size": 1, "dynamic_size": True, "infer_shape": False}
    arrays = [tf.TensorArray(each.dtype, **options).write(0, each) for each in empty]
    state = tf.nest.map_structure(tf.convert_to_tensor, state)
    _, arrays = tf.while_loop(
        lambda state, _: condition(state),
        append,
        (state, arrays),
        shape_invariants=(_any_sizes(state), [tf.TensorShape(None)] * len(arrays)),
        parallel_iterations=2,  # more would hold more iterations' tensors at once
    )
    return [
        tf.ensure_shape(array.concat(), [None, *first.shape[1:]])
        for array, first in zip(arrays, empty, strict=True)
    ]


def _any_sizes(state: Any) -> Any:
    return tf.nest.map_structure(lambda x: tf.TensorShape([None] * x.shape.rank), state)


def on_demand(**makers: Callable[[], tf.Tensor]) -> dict[str, tf.Tensor]:
    return {name: make() for name, make in makers.items()}


def checked(value: T, condition: Any, message: str, *numbers: tf.Tensor) -> T:
    start, *rest = message.split("{}")
    text = tf.constant(start)
    for number, words in zip(numbers, rest, strict=True):
        failing = tf.boolean_mask(number, ~condition)
        text += tf.strings.as_string(tf.pad(failing, [[0, 1]])[0]) + words
    with tf.control_dependencies([tf.raw_ops.Assert(condition=reduce_all(condition), data=[text])]):
        return tf.nest.map_structure(tf.identity, value, expand_composites=True)


def ascii_text(codes: tf.Tensor) -> tf.Tensor:
    return tf.strings.unicode_encode(tf.cast(codes, tf.int32), "UTF-8")


def has_any(text: tf.Tensor, characters: str) -> tf.Tensor:
    escaped = "".join(rf"\x{code:02x}" for code in characters.encode())
    return regex_full_match(text, f"(?s).*[{escaped}].*")


def find_spans(text: tf.Tensor, pattern: str) -> tuple[tf.Tensor, tf.Tensor]:
    # Core TensorFlow can only replace, so the matches are marked and the marks are located.
    rewrite = "\x1e\\1\x1f\\2" if re.compile(pattern).groups else "\x1e\\0\x1f"
    codes = tf.io.decode_raw(regex_replace(text, pattern, rewrite), tf.uint8)
    marks = true_indices((codes == 0x1E) | (codes == 0x1F))
    edges = marks - tf.range(tf.size(marks))
    return edges[0::2], edges[1::2]


def map_rows(function: Callable[..., tf.Tensor], *arrays: tf.Tensor) -> tf.Tensor:
    row = tf.TensorSpec([None], tf.string)
    return tf.map_fn(lambda each: function(*each), arrays, fn_output_signature=row)


def text_length(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.length(texts, "UTF8_CHAR")


def lower(texts: tf.Tensor) -> tf.Tensor:
    parts = tf.strings.split(texts, "\0")  # tf.strings.lower stops at a NUL
    joined = tf.strings.reduce_join(tf.strings.lower(parts, "utf-8") + "\0", -1)
    return regex_replace(joined, r"\x00$", "")


def normalize(texts: tf.Tensor, form: str) -> tf.Tensor:
    import tensorflow_text

    return tensorflow_text.normalize_utf8(
        tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8"), form
    )


def split(texts: tf.Tensor, separator: str | None = None) -> tf.RaggedTensor:
    return tf.strings.split(texts, separator).with_row_splits_dtype(tf.int32)


def reduce_join(texts: tf.Tensor, separator: str = "") -> tf.Tensor:
    joined = tf.strings.reduce_join(texts, -1, separator=separator)
    return tf.strings.unicode_transcode(joined, "UTF-8", "UTF-8")


def unicode_decode(texts: tf.Tensor) -> tf.RaggedTensor:
    return tf.strings.unicode_decode(texts, "UTF-8").with_row_splits_dtype(tf.int32)


def unicode_encode(rows: tf.RaggedTensor) -> tf.Tensor:
    return tf.strings.unicode_encode(rows, "UTF-8")
