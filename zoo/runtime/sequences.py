"""Rearranging ragged token sequences, and reading those of any length through a sliding window."""

from collections.abc import Callable
from typing import Any

from zoo.runtime.backend import Array, Ops

TOKENS_PER_PASS = 1024


def pad_left(ops: Ops, rows: Any) -> Array:
    """Turn ragged ids into [rows, longest], aligned right and padded with -1."""
    backwards = ops.ragged(rows.values[::-1], rows.row_lengths()[::-1])
    return backwards.to_tensor(-1)[::-1, ::-1]


def prepend(ops: Ops, rows: Any, value: Any, where: Any = True) -> Any:
    """Put `value` before each of the ragged `rows` for which the [rows] mask `where` is true."""
    added = ops.where(where, 1, 0)
    positions = ops.ragged_range(rows.row_starts() - added, rows.row_limits())
    is_new = positions.values < ops.gather(rows.row_starts(), positions.value_rowids())
    values = ops.concat([ops.fill([1], value), rows.values])
    return positions.with_values(ops.gather(values, ops.where(is_new, 0, positions.values + 1)))


def append(ops: Ops, rows: Any, value: Any) -> Any:
    """Put `value` after each of the ragged `rows`."""
    positions = ops.ragged_range(rows.row_starts(), rows.row_limits() + 1)
    is_new = positions.values == ops.gather(rows.row_limits(), positions.value_rowids())
    values = ops.concat([ops.fill([1], value), rows.values])
    return positions.with_values(ops.gather(values, ops.where(is_new, 0, positions.values + 1)))


def take_ranges(ops: Ops, values: Array, starts: Array, limits: Array) -> Any:
    """Return a ragged row of flat `values` for each start and limit."""
    positions = ops.ragged_range(starts, ops.maximum(limits, starts))
    return positions.with_values(ops.gather(values, positions.values))


def drop_last(ops: Ops, rows: Any) -> Any:
    """Remove the last element of each of the ragged `rows` that has one."""
    return take_ranges(ops, rows.values, rows.row_starts(), rows.row_limits() - 1)


def merge_rows(ops: Ops, rows: Any, counts: Array) -> Any:
    """Join consecutive ragged `rows` into fewer. Each new row is made of `counts` of them."""
    edges = ops.concat([[0], rows.row_limits()])
    edges = ops.gather(edges, ops.concat([[0], ops.cumsum(counts)]))
    return ops.ragged(rows.values, edges[1:] - edges[:-1])


def map_windows(
    ops: Ops, rows: Any, window: Any, stride: Any, read: Callable[[Array, Array], Array], size: int
) -> Array:
    """Return a vector of `size` for each of `rows.values`, from the first window that holds it.

    Args:
        window: The most tokens in a window, for all rows or for each.
        stride: How far the window moves, likewise.
        read: Takes [windows, steps] indices into `rows.values`, and [n] flat positions among those,
            to the positions' [n, size] vectors. A window is padded on the right, which a causal
            model never sees.
    """
    lengths = rows.row_lengths()
    window, stride = (ops.broadcast_to(x, ops.shape(lengths)) for x in (window, stride))
    moves = (ops.maximum(lengths - window, 0) + stride - 1) // stride
    numbers = ops.ragged_range(0, ops.where(lengths > 0, 1 + moves, 0))
    window, stride, lengths, firsts = (
        ops.gather(x, numbers.value_rowids()) for x in (window, stride, lengths, rows.row_starts())
    )
    offsets = numbers.values * stride
    widths = ops.minimum(window, lengths - offsets)
    seen = ops.where(offsets > 0, window - stride, 0)
    # The longest come first, so that the windows of a pass need little padding.
    plan = ops.gather(ops.stack([firsts + offsets, seen, widths], 1), ops.argsort(-widths))

    def one_pass(first: Any) -> tuple[Any, tuple[Array, Array]]:
        steps = ops.range(plan[first, 2])
        last = first + ops.maximum(TOKENS_PER_PASS // plan[first, 2], 1)
        starts, seen, widths = (plan[first:last, column, None] for column in range(3))
        new = ops.true_indices(ops.reshape((steps >= seen) & (steps < widths), [-1]))
        indices = starts + ops.minimum(steps, widths - 1)
        return last, (ops.gather(ops.reshape(indices, [-1]), new), read(indices, new))

    empty = ops.fill([0], 0), ops.fill([0, size], 0.0)
    indices, vectors = ops.collect(lambda first: first < ops.shape(plan)[0], one_pass, 0, empty)
    return ops.scatter(indices, vectors, ops.shape(rows.values)[0])
