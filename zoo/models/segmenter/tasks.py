"""The `segment` task: how its signature is called, and how the arrays become results."""

from typing import Any

import numpy as np

from zoo.errors import ZooError
from zoo.family import Result, Signatures, Task
from zoo.models.segmenter.options import SegmentOptions
from zoo.models.segmenter.parts_of_speech import in_tag_set_of
from zoo.models.segmenter.user_words.user_dictionary import Matches, find_matches
from zoo.text import TextInput

SPANS_PER_SLICE = 50_000

_NO_MATCHES = np.zeros((0, 3), np.int64)
_FLAGS = np.array([False]), np.array([True])


def _run_segment(signatures: Signatures, texts: list[str], options: SegmentOptions) -> list[Result]:
    names = list(signatures)
    if "segment_matches" not in names:
        raise ZooError("This SavedModel is from an earlier version. Write it anew: `zoo export`.")
    if options.pos and "segment_matches_pos" not in names:
        raise ZooError(
            "This model has no parts of speech. Use segmenter-zh-open, or train on a corpus that "
            "has them, as CoNLL-U or word/POS text."
        )
    matches = find_matches(options.dictionaries(), texts)
    arrays = [each.found for each in matches] or [_NO_MATCHES]
    found = np.concatenate(arrays) if arrays[1:] else arrays[0]
    outputs = signatures["segment_matches_pos" if options.pos else "segment_matches"](
        text=np.array(texts, object),
        match_starts=found[:, 0],
        match_ends=found[:, 1],
        force=_FLAGS[options.force],
        search=_FLAGS[options.mode == "search"],
        coarse=_FLAGS[options.mode == "coarse"],
    )
    padded, results, first = outputs["spans"], list[Result](), 0
    is_word = padded[:, :, 1] > 0
    all_spans = _spans_to_lists(padded[is_word])
    for text, last in zip(texts, is_word.sum(1).cumsum().tolist(), strict=True):
        spans, first = all_spans[first:last], last
        words = [text[start:end] for start, end in spans]
        if len(words) > 10_000:  # one object for each distinct word: a long text repeats most
            words = list(map(dict[str, str]().setdefault, words, words))
        results.append({"words": words, "spans": spans})
    if options.tags:
        for result, tags in zip(results, outputs["tags"], strict=True):
            result["tags"] = list(tags)
    if options.pos:
        for result, tags in zip(results, outputs["pos"], strict=True):
            result["pos"] = tags[: len(result["words"])].tolist()
        _apply_user_tags(texts, results, matches)
    return results


def _apply_user_tags(texts: list[str], results: list[Result], matches: list[Matches]) -> None:
    """Give each word that a dictionary lists with a tag that tag. A later dictionary's stands."""
    given = {
        (start, end): tag
        for dictionary, found in matches
        if any(dictionary.tags)
        for start, end, entry in found.tolist()
        if (tag := dictionary.tags[entry])
    }
    offset = 0
    for text, result in zip(texts, results, strict=True) if given else ():
        for i, (start, end) in enumerate(result["spans"]):
            if tag := given.get((offset + start, offset + end), ""):
                result["pos"][i] = in_tag_set_of(result["pos"][i], tag)
        offset += len(text) + 1


def _spans_to_lists(spans: Any) -> list[list[int]]:
    """Convert an array to lists in slices, because other threads cannot run during `tolist`."""
    lists = spans[:SPANS_PER_SLICE].tolist()
    for start in range(SPANS_PER_SLICE, len(spans), SPANS_PER_SLICE):
        lists += spans[start : start + SPANS_PER_SLICE].tolist()
    return lists


def _format_result(result: Result) -> str:
    words = result["words"]
    if "pos" in result:
        words = map("/".join, zip(words, result["pos"], strict=True))
    line = " ".join(words)
    return f"{line}\t{''.join(result['tags'])}" if "tags" in result else line


def _table_cells(result: Result) -> dict[str, str]:
    return {key: " ".join(result[key]) for key in ("words", "pos", "tags") if key in result}


SEGMENT = Task(
    summary="Split text into words, with each word's offsets.",
    input=TextInput,
    options=SegmentOptions,
    run=_run_segment,
    show=_format_result,
    cells=_table_cells,
    examples=["今天天气很好，我们去公园散步吧", "南京市长江大桥今天很热闹", "来一杯燕麦拿铁，少冰"],
    max_length=20_000_000,
    max_request=lambda options: 2_000_000,  # each can be a word, with a list for its span
    batch_rows=20_000,
    batch_cells=2_000_000,
)
