"""Running the network over any amount of text, in bounded memory."""

from typing import Any

from zoo.family import Assets
from zoo.models.segmenter.base import longest_text
from zoo.models.segmenter.config import SegmenterConfig
from zoo.models.segmenter.features import Features
from zoo.models.segmenter.vocabulary import read_pos_tags
from zoo.models.segmenter.windows import windows
from zoo.runtime.backend import Array, Backend
from zoo.runtime.sequences import take_ranges

# Convolutions take no longer on a long window, and fewer windows have fewer margins to read twice.
WINDOWS = {"stacked": 160, "unstacked": 160, "convolutional": 640}
BASE_WINDOW = 160
MARGIN = 16  # context on each side of a window's core
CELLS, BASE_CELLS = 4096, 512  # characters, with padding, in one call to the network


class Tagger:
    """Gives the network's probabilities of word boundaries and of parts of speech."""

    def __init__(
        self, config: SegmenterConfig, assets: Assets, backend: Backend, features: Features
    ) -> None:
        self.backend, self.ops, self.features = backend, backend.ops, features
        self.pos_tags = read_pos_tags(assets)
        self.window, self.cells = WINDOWS[config.architecture], CELLS
        if config.base:
            self.window, self.cells = min(BASE_WINDOW, longest_text(assets)), BASE_CELLS
        backend.use_one_thread("tag")
        backend.use_one_thread("tag_pos")

    def __call__(self, points: Array, is_space: Array, pos: bool = False) -> tuple[Array, Array]:
        """Return the probability of a word boundary in each of the N - 1 gaps among N code points.

        The characters on both sides of a gap vote on it: E or S before it, B or S after it. Every
        set of boundaries gives a legal tag sequence, so no search over sequences is needed.

        The second result is None or, with `pos`, the [N, tags] scores that `span_tags` takes.
        """
        ops, count = self.ops, self.ops.size(points)
        has_spaces = ops.reduce_any(points == ord(" "))
        read = ops.cond(has_spaces, lambda: self._positions_to_read(points), lambda: points[:0])
        text, is_break = ops.cond(
            has_spaces,
            lambda: (ops.gather(points, read), ops.gather(is_space, read)),
            lambda: (points, is_space),
        )
        outputs = self._run_network(text, is_break, pos)
        votes, *scores = ops.cond(
            has_spaces, lambda: [ops.scatter(read, x, count) for x in outputs], lambda: outputs
        )
        return (votes[:-1, 1] + votes[1:, 0]) * 0.5, scores[0] if pos else None

    def span_tags(self, scores: Array, starts: Array, ends: Array) -> Array:
        """Return each span's part of speech: the likeliest on average over its characters."""
        ops = self.ops
        rows = take_ranges(ops, scores, starts, ends)
        sums = ops.segment_sum(rows.values, rows.value_rowids(), ops.size(starts))
        return ops.gather(ops.constant(self.pos_tags, "string"), ops.argmax(sums, 1))

    def _positions_to_read(self, points: Array) -> Array:
        """Return all positions but those of spaces beside a digit or a Latin letter.

        Any other whitespace ends the network's context. Such a space only sets off a number or a
        foreign word within a sentence: without its context, 个人 in "有 3 个人" would be one word.
        """
        ops, folded = self.ops, self.features.fold(points)
        is_latin = ops.concat([[False], (folded == ord("a")) | (folded == ord("0")), [False]])
        return ops.true_indices((points != ord(" ")) | ~(is_latin[:-2] | is_latin[2:]))

    def _run_network(self, points: Array, is_space: Array, pos: bool) -> list[Array]:
        """Return the [N, 2] votes of the code points and, with `pos`, their [N, tags] scores."""
        ops, count = self.ops, self.ops.size(points)
        sizes = {"votes": 2, "pos": len(self.pos_tags)} if pos else {"votes": 2}

        def run(text: Array, mask: Array) -> list[Array]:
            """Run the network on [windows, width] code points, each window closed by whitespace."""
            rows, width = ops.shape(mask)
            inputs = {
                name: ops.reshape(flat, [rows, width, *flat.shape[1:]])
                for name, flat in self.features(ops.reshape(text, [-1])).items()
            }
            outputs = self.backend.call("tag_pos" if pos else "tag", mask=mask, **inputs)
            return [outputs[name] for name in sizes]

        def in_windows() -> list[Array]:
            spans = windows(ops, is_space, size=self.window, margin=min(MARGIN, self.window // 4))
            # The longest come first, so that the windows of a group need little padding.
            plan = ops.gather(ops.stack(spans, 1), ops.argsort(spans.start - spans.end))

            widths, total = plan[:, 1] - plan[:, 0] + 1, ops.size(spans.start)
            (firsts,) = ops.collect(
                lambda first: first < total,
                lambda first: (first + self.cells // widths[first], [ops.fill([1], 0) + first]),
                0,
                [ops.fill([0], 0)],
            )

            def run_group(group: Any) -> list[Array]:
                first = firsts[group]
                width, last = widths[first], first + self.cells // widths[first]
                start, end, core_start, core_end = (plan[first:last, i, None] for i in range(4))
                positions = start + ops.range(width)
                mask = positions < end
                text = ops.where(mask, ops.gather(points, ops.minimum(positions, end)), ord(" "))
                core = ops.reshape((positions >= core_start) & (positions < core_end), [-1])
                kept, flat = ops.true_indices(core), ops.reshape(positions, [-1])
                return [ops.gather(x, kept) for x in (flat, *run(text, mask))]

            empty = [ops.fill([0], 0), *(ops.fill([0, size], 0.0) for size in sizes.values())]
            positions, *outputs = self.backend.map(run_group, ops.size(firsts), empty)
            return [ops.scatter(positions, x, count) for x in outputs]

        def as_one_window() -> list[Array]:
            return run(ops.concat([points[:-1], [ord(" ")]]), ~is_space[None])

        # Planning windows would take a third of the time of a short query.
        is_one_stretch = ops.size(ops.true_indices(is_space)) == 1
        is_short = (count > 1) & (count <= self.window) & is_one_stretch
        return ops.cond(is_short, as_one_window, in_windows)
