"""Running the network over any amount of text, in bounded memory."""

from typing import Any

from zoo.models.segmenter.features import Features
from zoo.models.segmenter.windows import windows
from zoo.runtime.backend import Array, Backend

# Convolutions take no longer on a long window, and fewer windows have fewer margins to read twice.
WINDOWS = {"stacked": 160, "unstacked": 160, "convolutional": 640}
MARGIN = 16  # context on each side of a window's core
CELLS = 4096  # characters, with padding, in one call to the network


def boundary_probabilities(
    backend: Backend, features: Features, points: Array, is_space: Array, window: int
) -> Array:
    """Return the probability of a word boundary in each of the N - 1 gaps among [N] code points.

    The characters on both sides of a gap vote on it: E or S before it, B or S after it. Every set
    of boundaries gives a legal tag sequence, so no search over sequences is needed.
    """
    ops, count = backend.ops, backend.ops.size(points)

    def vote(text: Array, mask: Array) -> Array:
        """Run the network on [windows, width] code points, each window closed by whitespace."""
        rows, width = ops.shape(mask)
        inputs = {
            name: ops.reshape(flat, [rows, width, *flat.shape[1:]])
            for name, flat in features(ops.reshape(text, [-1])).items()
        }
        return backend.call("tag", mask=mask, **inputs)["votes"]

    def in_windows() -> Array:
        spans = windows(ops, is_space, size=window, margin=MARGIN)
        # The longest come first, so that the windows of a group need little padding.
        plan = ops.gather(ops.stack(spans, 1), ops.argsort(spans.start - spans.end))

        widths, total = plan[:, 1] - plan[:, 0] + 1, ops.size(spans.start)
        (firsts,) = ops.collect(
            lambda first: first < total,
            lambda first: (first + CELLS // widths[first], [ops.fill([1], 0) + first]),
            0,
            [ops.fill([0], 0)],
        )

        def vote_on_group(group: Any) -> tuple[Array, Array]:
            first = firsts[group]
            width, last = widths[first], first + CELLS // widths[first]
            start, end, core_start, core_end = (plan[first:last, i, None] for i in range(4))
            positions = start + ops.range(width)
            mask = positions < end
            text = ops.where(mask, ops.gather(points, ops.minimum(positions, end)), ord(" "))
            core = ops.reshape((positions >= core_start) & (positions < core_end), [-1])
            kept, flat = ops.true_indices(core), ops.reshape(positions, [-1])
            return ops.gather(flat, kept), ops.gather(vote(text, mask), kept)

        empty = ops.fill([0], 0), ops.fill([0, 2], 0.0)
        return ops.scatter(*backend.map(vote_on_group, ops.size(firsts), empty), count)

    def as_one_window() -> Array:
        return vote(ops.concat([points[:-1], [ord(" ")]]), ~is_space[None])

    # Planning windows would take a third of the time of a short query.
    is_short = (count > 1) & (count <= window) & (ops.size(ops.true_indices(is_space)) == 1)
    votes = ops.cond(is_short, as_one_window, in_windows)
    return (votes[:-1, 1] + votes[1:, 0]) * 0.5
