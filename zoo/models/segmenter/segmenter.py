"""From the network's votes, the rules, the user's words and the word list to each row's words.

A batch is worked on as one array of code points, each row closed by a line feed. Whitespace always
separates, so rows cannot affect each other, and a long row pads no short one.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from zoo.family import Assets
from zoo.models.segmenter.config import SegmenterConfig
from zoo.models.segmenter.features import Features
from zoo.models.segmenter.joins import as_words, has_inside, without_overlaps
from zoo.models.segmenter.modes.compounds import Compounds, in_search_order
from zoo.models.segmenter.rules import Rules, Spans, concat_spans, gaps_beside
from zoo.models.segmenter.tables import load_tables
from zoo.models.segmenter.tagging import Tagger
from zoo.models.segmenter.user_words.placement import (
    BEFORE_LOCATIVE,
    chances_after_joining,
    plausible_words,
)
from zoo.runtime.backend import Array, Arrays, Backend, Ops
from zoo.runtime.sequences import append, drop_last, merge_rows, take_ranges


class _Batch(NamedTuple):
    """What the rules and the network say about N code points and their N + 1 gaps."""

    rows: Any
    is_space: Array
    chances: Array  # of a boundary in each gap: 1 where the rules need one, -1 where they forbid it
    boundaries: Array  # before any user word is applied
    matches: Spans  # of user words
    flag: Callable[[str, Array], Array]  # an option's value at some positions
    force: Array  # that option, for each row or for all


class Segmenter:
    """Splits a batch of texts into words."""

    def __init__(self, config: SegmenterConfig, assets: Assets, backend: Backend) -> None:
        self.ops, arrays = backend.ops, load_tables(assets)
        tables = {name: backend.table(values) for name, values in arrays.items()}
        self.rules, self.features = Rules(self.ops, tables), Features(self.ops, tables)
        self.tagger = Tagger(config, assets, backend, self.features)
        self.compounds = Compounds(backend, arrays) if self.features.word_list else None

    def segment(self, inputs: Arrays, pos: bool = False) -> Arrays:
        """Return the "segmented" text, the word "spans" and the character "tags" of each row.

        The options `force`, `search` and `coarse` have a value for each row, or one for all.
        `match_starts` and `match_ends` say where user words occur among the batch's code points.
        With `pos`, the output "pos" has each word's part of speech, padded with "".
        """
        ops, rows = self.ops, self.ops.unicode_decode(inputs["text"] + "\n")
        is_space, allowed, required = self.rules(rows.values)
        probabilities, pos_scores = self.tagger(rows.values, is_space, pos)
        ends = ops.constant([1], "float32")
        chances = ops.concat([ends, probabilities, ends])[: ops.size(allowed)]
        chances = ops.where(required, 1.0, ops.where(allowed, chances, -1.0))
        row_ids = rows.value_rowids()

        def flag(name: str, positions: Array) -> Array:
            values = inputs[name]
            return ops.cond(
                ops.size(values) == 1,
                lambda: values & (positions >= 0),
                lambda: ops.gather(values, ops.gather(row_ids, positions)),
            )

        matches = inputs["match_starts"], inputs["match_ends"]
        batch = _Batch(rows, is_space, chances, chances > 0.5, matches, flag, inputs["force"])
        boundaries, (starts, ends) = ops.cond(
            ops.reduce_any(inputs["search"]) | ops.reduce_any(inputs["coarse"]),
            lambda: self._with_compounds(batch, ops.reduce_any(inputs["search"])),
            lambda: self._words_of(batch),
        )
        word_rows = ops.gather(row_ids, starts)
        counts = ops.bincount(word_rows, ops.size(inputs["text"]))
        spans = ops.stack([starts, ends], 1) - ops.gather(rows.row_starts(), word_rows)[:, None]

        def parts_of_speech() -> Array:
            return ops.ragged(self.tagger.span_tags(pos_scores, starts, ends), counts).to_tensor("")

        return ops.on_demand(
            spans=lambda: ops.ragged(spans, counts).to_tensor(-1),
            segmented=lambda: _joined_words(ops, rows.values, (starts, ends), counts),
            tags=lambda: _tag_strings(ops, rows, is_space, boundaries),
            **({"pos": parts_of_speech} if pos else {}),
        )

    def _words_of(self, batch: _Batch) -> tuple[Array, Spans]:
        """Return the batch's boundaries after any user words are applied, and its words."""
        boundaries = self.ops.cond(
            self.ops.size(batch.matches[0]) > 0,
            lambda: self._with_user_words(batch),
            lambda: batch.boundaries,
        )
        return boundaries, _words(self.ops, boundaries, batch.is_space)

    def _with_user_words(self, batch: _Batch) -> Array:
        """Return the boundaries with the plausible user words kept whole."""
        ops, chances, (starts, ends) = self.ops, batch.chances, batch.matches
        weakest = ops.minimum(ops.gather(chances, starts), ops.gather(chances, ends))
        is_whole = weakest > 0.5

        def join(cuts: bool) -> Array:
            kept = is_whole
            if cuts:
                forced = batch.flag("force", starts)
                kept = plausible_words(ops, batch.rows.values, chances, batch.matches, forced)
            chosen = without_overlaps(ops, starts[kept], ends[kept], ops.size(chances))
            return as_words(ops, batch.boundaries, *chosen) | gaps_beside(ops, batch.is_space)

        # Most matches are words already, or cut one that the network is all but certain of. On a
        # short text, the steps that this spares would take as long as finding the matches.
        return ops.cond(
            ops.reduce_any(batch.force) | ops.reduce_any(is_whole != (weakest >= BEFORE_LOCATIVE)),
            lambda: join(cuts=True),
            lambda: ops.cond(
                ops.reduce_any(is_whole & has_inside(ops, batch.boundaries, starts, ends)),
                lambda: join(cuts=False),
                lambda: batch.boundaries,
            ),
        )

    def _with_compounds(self, batch: _Batch, searches: Array) -> tuple[Array, Spans]:
        """Return the boundaries and the words of a batch that has rows in search or coarse mode.

        The compounds come before the user words, so that a user word spares them too.
        """
        ops, word_list, own = self.ops, self.features.word_list, batch.boundaries
        if not (word_list and self.compounds):
            message = "Search and coarse mode need a model trained with a word_list."
            return ops.checked((own, _words(ops, own, batch.is_space)), ops.size(own) < 0, message)
        folded = self.features.fold(batch.rows.values)
        ends, lengths, entries = word_list.matches(folded, ops.true_indices(own[:-1] | searches))
        listed = ends - lengths, ends
        starts, ends = self.compounds(folded, own, batch.chances, (*listed, entries))
        wanted = batch.flag("search", starts) | batch.flag("coarse", starts)
        compounds: Spans = starts[wanted], ends[wanted]

        joined = ops.cond(
            ops.size(compounds[0]) > 0,
            lambda: as_words(ops, own, *without_overlaps(ops, *compounds, ops.size(own))),
            lambda: own,
        )
        chances = ops.cond(
            ops.size(batch.matches[0]) > 0,
            lambda: chances_after_joining(ops, batch.chances, joined, listed, entries),
            lambda: batch.chances,
        )
        coarse, words = self._words_of(batch._replace(chances=chances, boundaries=joined))

        def with_parts() -> Spans:
            """Add what search mode has without user words, and those that are not chance."""
            is_listed, is_short = entries > 0, (entries > 0) & (lengths <= 3)
            known = concat_spans(ops, [[each[is_listed] for each in listed], batch.matches])
            is_run = ops.gather(own, known[0]) & ops.gather(own, known[1])
            is_run &= ~has_inside(ops, gaps_beside(ops, batch.is_space), *known)
            inner = concat_spans(ops, [[each[is_short] for each in listed], batch.matches])
            starts, ends = concat_spans(
                ops,
                [
                    _words(ops, own, batch.is_space),
                    compounds,
                    [each[is_run] for each in known],
                    _inside_words(ops, batch, joined & coarse, *inner),
                ],
            )
            searched = batch.flag("search", starts)
            spans = concat_spans(ops, [words, (starts[searched], ends[searched])])
            return in_search_order(ops, words[0], *spans)

        return coarse, ops.cond(searches, with_parts, lambda: words)


def _words(ops: Ops, boundaries: Array, is_space: Array) -> Spans:
    in_word = ~is_space
    return (
        ops.true_indices(boundaries[:-1] & in_word),
        ops.true_indices(boundaries[1:] & in_word) + 1,
    )


def _inside_words(ops: Ops, batch: _Batch, boundaries: Array, starts: Array, ends: Array) -> Spans:
    """Return the spans of several characters that lie within a word, and break no rule."""
    kept = (ends - starts > 1) & ~has_inside(ops, boundaries, starts, ends)
    kept &= ops.minimum(ops.gather(batch.chances, starts), ops.gather(batch.chances, ends)) >= 0
    return starts[kept], ends[kept]


def _joined_words(ops: Ops, points: Array, words: Spans, counts: Array) -> Array:
    """Return each row's words, of which it has `counts`, joined by spaces."""
    spaced = append(ops, take_ranges(ops, points, *words), ord(" "))
    return ops.unicode_encode(drop_last(ops, merge_rows(ops, spaced, counts)))


def _tag_strings(ops: Ops, rows: Any, is_space: Array, boundaries: Array) -> Array:
    """Return a string for each row, with B, I, E or S for each character and O for whitespace."""
    boundaries = ops.cast(boundaries, "int32")
    codes = ops.where(is_space, 4, 2 * boundaries[:-1] + boundaries[1:])
    tags = ops.gather(ops.constant(list(b"IEBSO"), "int32"), codes)
    return ops.unicode_encode(drop_last(ops, rows.with_values(tags)))
