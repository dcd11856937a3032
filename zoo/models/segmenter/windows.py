"""Cutting stretches of text into windows that a recurrent network can take in parallel."""

from typing import NamedTuple

from zoo.runtime.backend import Array, Ops


class Windows(NamedTuple):
    """A window reads [start, end), and answers for its core. Cores tile the text exactly."""

    start: Array
    end: Array
    core_start: Array
    core_end: Array


def windows(ops: Ops, is_space: Array, *, size: int, margin: int) -> Windows:
    """Cut each stretch without whitespace into even windows of at most `size` characters.

    `is_space` is [N], and ends in whitespace. A window reads up to `margin` characters of context
    on each side of its core.
    """
    edges = ops.true_indices(is_space != ops.concat([is_space[-1:], is_space[:-1]]))
    starts, ends = edges[0::2], edges[1::2]
    lengths, core_size = ends - starts, size - 2 * margin

    def cut() -> Windows:
        counts = ops.where(lengths <= size, 1, (lengths + core_size - 1) // core_size)
        parts = ops.ragged_range(0, counts)
        start, end, length, count = (
            ops.gather(each, parts.value_rowids()) for each in (starts, ends, lengths, counts)
        )
        first, last = (
            start
            + ops.cast(
                ops.cast(part, "int64") * ops.cast(length, "int64") // ops.cast(count, "int64"),
                "int32",
            )
            for part in (parts.values, parts.values + 1)
        )
        return Windows(
            ops.maximum(start, first - margin), ops.minimum(end, last + margin), first, last
        )

    return ops.cond(
        ops.reduce_max(lengths) > size, cut, lambda: Windows(starts, ends, starts, ends)
    )
