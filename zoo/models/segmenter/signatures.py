"""The segmenter's signatures, which take strings to words.

A batch is worked on as one array of code points, each row closed by a line feed. Whitespace always
separates, so rows cannot affect each other, and a long row pads no short one.
"""

import functools
from collections.abc import Callable
from typing import Any

from zoo.family import Assets
from zoo.models.segmenter.config import SegmenterConfig
from zoo.models.segmenter.features import Features
from zoo.models.segmenter.rules import Rules, Spans, gaps_beside, gaps_inside, positions_to_mask
from zoo.models.segmenter.tables import load_tables
from zoo.models.segmenter.tagging import Tagger
from zoo.models.segmenter.user_words import find_user_words
from zoo.runtime.backend import TEXT, Array, Arrays, ArraySpec, Backend, Ops, Signature
from zoo.runtime.sequences import append, drop_last, merge_rows, take_ranges


class Segmenter:
    """Combines the network's votes, the rules and the user's words into each row's words."""

    def __init__(self, config: SegmenterConfig, assets: Assets, backend: Backend) -> None:
        self.ops = backend.ops
        tables = {name: backend.table(values) for name, values in load_tables(assets).items()}
        self.rules, self.features = Rules(self.ops, tables), Features(self.ops, tables)
        self.tagger = Tagger(config, assets, backend, self.features)

    def segment(self, inputs: Arrays, pos: bool = False) -> Arrays:
        """Return the "segmented" text, the word "spans" and the character "tags" of each row.

        An option has a value for each row, or one for all. `user_words` has one word per line.
        With `pos`, the output "pos" has each word's part of speech, padded with "".
        """
        ops, rows = self.ops, self.ops.unicode_decode(inputs["text"] + "\n")
        is_space, allowed, required = self.rules(rows.values)
        probabilities, pos_scores = self.tagger(rows.values, is_space, pos)
        likely = probabilities > 0.5
        found = required | (
            allowed & ops.concat([allowed[:1], likely, allowed[:1]])[: ops.size(allowed)]
        )

        def with_user_words() -> Array:
            starts, ends = find_user_words(ops, rows, allowed, inputs["user_words"])
            edges = positions_to_mask(ops, ops.concat([starts, ends]), ops.size(found))
            inside = gaps_inside(ops, starts, ends, ops.size(found))
            return (found & ~inside) | edges | gaps_beside(ops, is_space)

        boundaries = ops.cond(
            ops.reduce_any(inputs["user_words"] != ""), with_user_words, lambda: found
        )
        in_word = ~is_space
        words = (
            ops.true_indices(boundaries[:-1] & in_word),
            ops.true_indices(boundaries[1:] & in_word) + 1,
        )
        starts, ends = ops.cond(
            ops.reduce_any(inputs["search"]),
            lambda: self._with_subwords(rows, allowed, inputs["search"], words),
            lambda: words,
        )
        row_ids = ops.gather(rows.value_rowids(), starts)
        counts = ops.bincount(row_ids, ops.size(inputs["text"]))
        spans = ops.stack([starts, ends], 1) - ops.gather(rows.row_starts(), row_ids)[:, None]

        def parts_of_speech() -> Array:
            return ops.ragged(self.tagger.span_tags(pos_scores, starts, ends), counts).to_tensor("")

        return ops.on_demand(
            spans=lambda: ops.ragged(spans, counts).to_tensor(-1),
            segmented=lambda: _joined_words(ops, rows.values, (starts, ends), counts),
            tags=lambda: _tag_strings(ops, rows, is_space, boundaries),
            **({"pos": parts_of_speech} if pos else {}),
        )

    def _with_subwords(self, rows: Any, allowed: Array, search: Array, words: Spans) -> Spans:
        """Add the spans of jieba's search mode to `words`, in the rows for which `search` is true.

        Before each word come the word list's words of 2, then 3, characters that lie inside it.
        """
        ops, (word_starts, word_ends) = self.ops, words
        if self.features.word_list is None:
            return ops.checked(
                words, ~search, "Search mode needs a model trained with a word_list."
            )
        search = ops.broadcast_to(search, ops.shape(rows.row_lengths()))
        searched = ops.gather(search, rows.value_rowids())
        ends, lengths, entries = self.features.word_list.matches(self.features.fold(rows.values))
        listed = (entries > 0) & (lengths >= 2) & (lengths <= 3) & ops.gather(searched, ends)
        starts, ends = (ends - lengths)[listed], ends[listed]
        owners = ops.searchsorted(word_starts, starts, side="right") - 1
        owner_starts, owner_ends = ops.gather(word_starts, owners), ops.gather(word_ends, owners)
        keep = (ends <= owner_ends) & (ends - starts < owner_ends - owner_starts)
        keep &= ops.gather(allowed, starts) & ops.gather(allowed, ends)
        order = ops.argsort(ops.concat([owners[keep], ops.range(ops.size(word_starts))]))
        return (
            ops.gather(ops.concat([starts[keep], word_starts]), order),
            ops.gather(ops.concat([ends[keep], word_ends]), order),
        )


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


def build_signatures(
    config: SegmenterConfig, assets: Assets, backend: Backend
) -> dict[str, Signature]:
    """Return `segment`, and `serving_default`, which takes no options.

    A model with parts of speech also has `segment_pos`, which adds them to what `segment` gives.
    """
    inputs = {"text": TEXT, "user_words": TEXT, "search": ArraySpec("bool")}
    ops, segmenter = backend.ops, Segmenter(config, assets, backend)
    segment = backend.signature(segmenter.segment, inputs)

    def serving_default(arrays: Arrays) -> Arrays:
        return segment(**arrays, user_words=ops.fill([1], ""), search=ops.fill([1], False))

    signatures = {
        "serving_default": backend.signature(serving_default, {"text": TEXT}),
        "segment": segment,
    }
    if segmenter.tagger.pos_tags:
        with_pos = functools.partial(segmenter.segment, pos=True)
        signatures["segment_pos"] = backend.signature(with_pos, inputs)
    return signatures


def build_preprocessor(
    config: SegmenterConfig, assets: Assets, backend: Backend
) -> Callable[[list[str]], Any]:
    """Return a function from texts to the network's inputs, with a position for each character."""
    ops, features = backend.ops, Segmenter(config, assets, backend).features

    def preprocess(texts: list[str]) -> Arrays:
        rows = ops.unicode_decode(ops.constant(texts, "string") + " ")
        columns = features(rows.values).items()
        inputs = {
            name: drop_last(ops, rows.with_values(flat)).to_tensor() for name, flat in columns
        }
        return {**inputs, "mask": ops.sequence_mask(rows.row_lengths() - 1)}

    return preprocess
