"""The array and string operations that signatures are written in, on NumPy.

`tensorflow_ops` has the same functions under the same names, which are mostly TensorFlow's. Code
that uses only these, Python's operators and slices therefore runs both eagerly and in a graph.
Integers are int32 in TensorFlow, but may be of any width here. Strings are `str` in object arrays.
"""

import builtins
import functools
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np

from zoo.errors import ZooError

T = TypeVar("T")

where, minimum, maximum, repeat = np.where, np.minimum, np.maximum, np.repeat
concat, range, broadcast_to, size = np.concatenate, np.arange, np.broadcast_to, len
reduce_sum, argmax, transpose = np.sum, np.argmax, np.transpose
# `size` counts the elements of a flat array.
# The methods spare a short input the functions' own overhead.
reshape, searchsorted = np.ndarray.reshape, np.ndarray.searchsorted


class Ragged(NamedTuple):
    """Rows of different lengths, with the methods of `tf.RaggedTensor` that signatures use."""

    values: np.ndarray
    lengths: np.ndarray

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[Any]], dtype: str = "int32") -> "Ragged":
        values = constant(list(chain.from_iterable(rows)), dtype)
        return cls(values, np.fromiter(map(len, rows), np.int32, len(rows)))

    def row_lengths(self) -> np.ndarray:
        return self.lengths

    def row_limits(self) -> np.ndarray:
        return self.lengths.cumsum()

    def row_starts(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    def value_rowids(self) -> np.ndarray:
        return np.arange(len(self.lengths)).repeat(self.lengths)

    def with_values(self, values: np.ndarray) -> "Ragged":
        return Ragged(values, self.lengths)

    def to_tensor(self, default_value: Any = 0) -> np.ndarray:
        """Pad the rows on the right."""
        mask = sequence_mask(self.lengths)
        padded = np.full(mask.shape + self.values.shape[1:], default_value, self.values.dtype)
        padded[mask] = self.values
        return padded


def ragged(values: np.ndarray, lengths: np.ndarray) -> Ragged:
    """Divide `values` into rows of the given lengths."""
    return Ragged(values, lengths)


def ragged_range(starts: Any, limits: np.ndarray) -> Ragged:
    """Return a row of consecutive integers for each start and limit."""
    lengths = np.maximum(limits - starts, 0)
    return Ragged(np.arange(lengths.sum()) + (limits - lengths.cumsum()).repeat(lengths), lengths)


def constant(value: Any, dtype: str) -> np.ndarray:
    """Make an array. `dtype` is a NumPy name, or "string"."""
    return np.asarray(value, object if dtype == "string" else dtype)


def cast(x: np.ndarray, dtype: str) -> np.ndarray:
    return x.astype(dtype, copy=False)


def fill(shape: Sequence[Any], value: Any) -> np.ndarray:
    """Make an array of one value: a bool, an int32, a float32 or a string."""
    dtypes: dict[type, Any] = {int: np.int32, float: np.float32, str: object}
    return np.full(shape, value, dtypes.get(type(value)))


def stack(arrays: Sequence[np.ndarray], axis: int = 0) -> np.ndarray:
    """Stack flat arrays as the rows or, with `axis=1`, the columns of a matrix."""
    return np.array(arrays).T if axis else np.array(arrays)


def shape(x: np.ndarray) -> tuple[int, ...]:
    return x.shape


def gather(x: np.ndarray, indices: np.ndarray, batch_dims: int = 0) -> np.ndarray:
    """Index the first axis or, with `batch_dims=1`, the second axis of each row."""
    if not batch_dims:
        return x.take(indices, 0)
    return x[np.arange(len(x)).reshape(-1, *[1] * (indices.ndim - 1)), indices]


def scatter(indices: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """Return `size` rows of zeros, with `values` at the distinct `indices`."""
    result = np.zeros((size, *values.shape[1:]), values.dtype)
    result[indices] = values
    return result


def scatter_max(indices: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """Return `size` integers: at each index the largest of its flat `values`, and at least 0."""
    result = np.zeros(size, values.dtype)
    np.maximum.at(result, indices, values)
    return result


def bincount(indices: np.ndarray, size: int) -> np.ndarray:
    """Count how often each number below `size` occurs in the flat `indices`."""
    return np.bincount(indices, minlength=size)


def unique(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a flat array's distinct values, in any order, and each element's index among them."""
    return np.unique(x, return_inverse=True)


def segment_sum(values: np.ndarray, segments: np.ndarray, count: int) -> np.ndarray:
    """Sum the rows of `values` that have the same number in `segments`, which must be sorted."""
    firsts = np.flatnonzero(np.diff(segments, prepend=-1))
    sums = np.add.reduceat(values, firsts) if len(values) else values
    return scatter(segments[firsts], sums, count)


def true_indices(mask: np.ndarray) -> np.ndarray:
    """Return the positions at which a flat mask is true."""
    return mask.nonzero()[0]


def sequence_mask(lengths: np.ndarray, width: int | None = None) -> np.ndarray:
    """Return a [rows, width] mask of each row's first `lengths` positions."""
    return np.arange(reduce_max(lengths) if width is None else width) < lengths[:, None]


def cumsum(x: np.ndarray, axis: int = 0) -> np.ndarray:
    return x.cumsum(axis)


def count_true(mask: np.ndarray, axis: int) -> np.ndarray:
    return mask.sum(axis, np.int32)


def reduce_any(x: Any, axis: int | None = None) -> Any:
    return np.count_nonzero(x) > 0 if axis is None else x.any(axis)


def reduce_all(x: Any, axis: int | None = None) -> Any:
    return np.bool_(np.count_nonzero(x) == np.size(x)) if axis is None else x.all(axis)


def reduce_max(x: np.ndarray, axis: int | None = None) -> Any:
    """Return the largest value, or 0 if that is more or there is none."""
    return x.max(axis, initial=0)


def argsort(x: np.ndarray) -> np.ndarray:
    """Return the order that sorts a flat array, keeping ties as they are."""
    return x.argsort(kind="stable")


# Control flow


def cond(condition: Any, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
    return if_true() if condition else if_false()


def while_loop(condition: Callable[[T], Any], body: Callable[[T], T], state: T) -> T:
    """Replace `state` by `body(state)` while `condition(state)` holds. Its shapes may change."""
    while condition(state):
        state = body(state)
    return state


def collect(
    condition: Callable[[T], Any],
    body: Callable[[T], tuple[T, Sequence[np.ndarray]]],
    state: T,
    empty: Sequence[np.ndarray],
) -> list[np.ndarray]:
    """Loop like `while_loop`, and concatenate the arrays that `body` returns beside the state.

    `empty` has an array without rows for each of them, which gives its type and its other axes.
    """
    parts = []
    while condition(state):
        state, arrays = body(state)
        parts.append(arrays)
    return list(parts[0]) if len(parts) == 1 else list(map(concat, zip(empty, *parts, strict=True)))


class _OnDemand(Mapping[str, np.ndarray]):
    def __init__(self, makers: Mapping[str, Callable[[], np.ndarray]]) -> None:
        self.makers = makers

    def __getitem__(self, name: str) -> np.ndarray:
        return self.makers[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self.makers)

    def __len__(self) -> int:
        return len(self.makers)


def on_demand(**makers: Callable[[], np.ndarray]) -> Mapping[str, np.ndarray]:
    """Return a signature's outputs, each of which is computed when it is read. A graph has all."""
    return _OnDemand(makers)


def checked(value: T, condition: Any, message: str, *numbers: Any) -> T:
    """Return `value` if `condition` holds everywhere, and otherwise refuse the call.

    Each {} in `message` stands for one of `numbers`, at the first place where the condition fails.
    """
    if not reduce_all(condition):
        raise ZooError(message.format(*(each[np.argmin(condition)] for each in numbers)))
    return value


# Strings. Patterns are RE2's, as in TensorFlow.


def map_strings(function: Callable[[str], Any], texts: np.ndarray, dtype: str = "string") -> Any:
    """Apply a function to each string. Only NumPy has this."""
    return constant(list(map(function, texts.flat)), dtype).reshape(texts.shape)


@functools.lru_cache(256)
def compile_pattern(pattern: str | bytes) -> Any:
    """Compile a pattern with RE2. Only NumPy has this."""
    import re2

    return re2.compile(pattern)


def regex_replace(texts: np.ndarray, pattern: Any, rewrite: str) -> np.ndarray:
    r"""Replace every match of one pattern. In `rewrite`, \0 is the match and \1 its first group."""
    compiled = compile_pattern(str(pattern).encode())  # on bytes, the matches need no decoding
    template = rewrite.replace(r"\0", r"\g<0>").encode()
    return map_strings(lambda text: compiled.sub(template, text.encode()).decode(), texts)


def regex_full_match(texts: np.ndarray, pattern: str) -> np.ndarray:
    compiled = compile_pattern(pattern.encode())
    return map_strings(lambda text: bool(compiled.fullmatch(text.encode())), texts, "bool")


def ascii_text(codes: np.ndarray) -> bytes:
    r"""Make one text of flat uint8 codes, for the next two functions. None may be \x1e or \x1f."""
    return codes.tobytes()


def has_any(text: bytes, characters: str) -> bool:
    """Say whether an `ascii_text` has one of the characters."""
    return len(text.translate(None, characters.encode())) < len(text)


def find_spans(text: bytes, pattern: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts and ends of a pattern's matches in an `ascii_text`.

    The pattern has no group, or two that make it up, of which the first gives the span.
    """
    compiled = compile_pattern(pattern.encode())
    group = min(compiled.groups, 1)
    edges = np.fromiter(chain.from_iterable(m.span(group) for m in compiled.finditer(text)), int)
    return edges[0::2], edges[1::2]


def map_rows(function: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    """Stack the strings that `function` returns for each row of `arrays`, in the first's shape."""
    rows = [function(*row) for row in zip(*arrays, strict=True)]
    return constant(rows, "string").reshape(arrays[0].shape)


def text_length(texts: np.ndarray) -> np.ndarray:
    """Count each string's characters."""
    return map_strings(len, texts, "int32")


def lower(texts: np.ndarray) -> np.ndarray:
    return map_strings(str.lower, texts)


def normalize(texts: np.ndarray, form: Any) -> np.ndarray:
    """Bring strings to a Unicode normal form, such as "NFC"."""
    return map_strings(functools.partial(unicodedata.normalize, form), texts)


def split(texts: np.ndarray, separator: str | None = None) -> Ragged:
    """Split [rows] strings at `separator`, or else at runs of ASCII white space."""
    if separator is None:
        rows = [list(map(bytes.decode, text.encode().split())) for text in texts]
    else:
        rows = [text.split(separator) for text in texts]
    return Ragged.from_lists(rows, "string")


def reduce_join(texts: np.ndarray, separator: str = "") -> np.ndarray:
    """Join strings along their last axis. Bytes are joined and decoded, with U+FFFD for errors."""
    rows = texts.reshape(int(np.prod(texts.shape[:-1])), texts.shape[-1]).tolist()
    if texts.size and isinstance(texts.flat[0], bytes):
        joined = [separator.encode().join(row).decode(errors="replace") for row in rows]
    else:
        joined = list(map(separator.join, rows))
    return constant(joined, "string").reshape(texts.shape[:-1])


def unicode_decode(texts: np.ndarray) -> Ragged:
    """Return the code points of [rows] strings."""
    points = np.frombuffer("".join(texts).encode("utf-32-le"), np.int32)
    return Ragged(points, text_length(texts))


def unicode_encode(rows: Ragged) -> np.ndarray:
    """Return a string for each row of code points."""
    text = rows.values.astype(np.int32, copy=False).tobytes().decode("utf-32-le")
    edges = [0, *rows.row_limits().tolist()]
    return constant(
        [text[edges[i] : edges[i + 1]] for i in builtins.range(len(edges) - 1)], "string"
    )
