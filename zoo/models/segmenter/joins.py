"""Making one word of a span, where spans compete with each other and with the network."""

from collections.abc import Sequence

from zoo.models.segmenter.rules import Spans
from zoo.runtime.backend import Array, Ops


def without_overlaps(ops: Ops, starts: Array, ends: Array, size: Array) -> Spans:
    """Choose among spans below `size`, in any order: the leftmost wins, then the longest."""
    longest = ops.scatter_max(starts, ends, size)
    starts = ops.true_indices(longest > 0)
    ends, count = ops.gather(longest, starts), ops.size(starts)

    def scan() -> Spans:
        """Take what a left-to-right scan would, by pointer doubling in log(count) steps."""

        def double(state: tuple[Array, Array]) -> tuple[Array, Array]:
            taken, jump = state
            return ops.concat([taken, ops.gather(jump, taken)]), ops.gather(jump, jump)

        first = ops.fill([1], 0), ops.concat([ops.searchsorted(starts, ends), [count]])
        taken, _ = ops.while_loop(lambda state: state[0][-1] < count, double, first)
        chosen = taken[taken < count]
        return ops.gather(starts, chosen), ops.gather(ends, chosen)

    return ops.cond(ops.reduce_any(starts[1:] < ends[:-1]), scan, lambda: (starts, ends))


def as_words(ops: Ops, boundaries: Array, starts: Array, ends: Array) -> Array:
    """Return the [N + 1] mask of `boundaries`, changed so that each separate span is a word."""
    gaps = ops.size(boundaries)
    opened, closed = ops.bincount(starts, gaps), ops.bincount(ends, gaps)
    return ops.where(ops.cumsum(opened - closed) > 0, opened > 0, boundaries | (closed > 0))


def has_inside(ops: Ops, gaps: Array, starts: Array, ends: Array) -> Array:
    """Say for each span whether one of the `gaps`, an [N + 1] mask, lies strictly inside it."""
    counts = ops.cumsum(ops.cast(gaps, "int32"))
    return ops.gather(counts, ends - 1) > ops.gather(counts, starts)


def is_among(ops: Ops, values: Array, few: Sequence[int]) -> Array:
    """Say for each of the flat integer `values` whether it is one of a few constants."""
    return ops.reduce_any(ops.cast(values, "int64")[:, None] == ops.constant(few, "int64"), 1)
