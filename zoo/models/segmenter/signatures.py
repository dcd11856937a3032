"""The segmenter's signatures, which take strings to words."""

import functools
from collections.abc import Callable
from typing import Any

from zoo.family import Assets
from zoo.models.segmenter.config import SegmenterConfig
from zoo.models.segmenter.segmenter import Segmenter
from zoo.models.segmenter.user_words.placement import find_user_words
from zoo.models.segmenter.user_words.spellings import spelling_offsets
from zoo.runtime.backend import TEXT, Array, Arrays, ArraySpec, Backend, Signature
from zoo.runtime.sequences import drop_last

_FLAGS = dict.fromkeys(("force", "search", "coarse"), ArraySpec("bool"))
_MATCHES = dict.fromkeys(("match_starts", "match_ends"), ArraySpec("int32"))


def build_signatures(
    config: SegmenterConfig, assets: Assets, backend: Backend
) -> dict[str, Signature]:
    """Return the signatures, from the one without options to the one that the task calls.

    `segment_with_options` takes `user_words`, one a line. `segment_matches` takes their places
    instead, so that a large dictionary can be compiled once, outside the graph. On a model with
    parts of speech, `segment_pos` and `segment_matches_pos` add them to what those two give.
    """
    ops, segmenter = backend.ops, Segmenter(config, assets, backend)
    offsets = backend.table(spelling_offsets(config.fold_traditional))

    def with_matches(pos: bool) -> Signature:
        run = functools.partial(segmenter.segment, pos=pos)
        return backend.signature(run, {"text": TEXT, **_FLAGS, **_MATCHES})

    def with_user_words(segment: Signature) -> Signature:
        def run(inputs: Arrays) -> Arrays:
            text, lists = inputs["text"], inputs["user_words"]
            starts, ends = ops.cond(
                ops.reduce_any(lists != ""),
                lambda: find_user_words(ops, ops.unicode_decode(text + "\n"), offsets, lists),
                lambda: (ops.fill([0], 0),) * 2,
            )
            flags = {name: inputs[name] for name in _FLAGS}
            return segment(text=text, match_starts=starts, match_ends=ends, **flags)

        return backend.signature(run, {"text": TEXT, "user_words": TEXT, **_FLAGS})

    def constants(**values: Any) -> dict[str, Array]:
        return {name: ops.fill([1], value) for name, value in values.items()}

    segment_matches = with_matches(pos=False)
    with_options = with_user_words(segment_matches)
    no_options = {"user_words": "", **dict.fromkeys(_FLAGS, False)}
    signatures = {
        "serving_default": backend.signature(
            lambda inputs: with_options(**inputs, **constants(**no_options)), {"text": TEXT}
        ),
        "segment": backend.signature(
            lambda inputs: with_options(**inputs, **constants(force=True, coarse=False)),
            {"text": TEXT, "user_words": TEXT, "search": _FLAGS["search"]},
        ),
        "segment_with_options": with_options,
        "segment_matches": segment_matches,
    }
    if segmenter.tagger.pos_tags:
        with_pos = with_matches(pos=True)
        signatures |= {"segment_pos": with_user_words(with_pos), "segment_matches_pos": with_pos}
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
