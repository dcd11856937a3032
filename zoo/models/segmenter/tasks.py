"""The `segment` task: its options, and how the signature's arrays become results."""

from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from zoo.errors import ZooError
from zoo.family import Result, Signatures, Task
from zoo.models.segmenter.config import MAX_USER_WORD
from zoo.models.segmenter.dictionary import read_dictionary
from zoo.settings import File, Settings, setting
from zoo.text import Text, TextInput

SPANS_PER_SLICE = 50_000


class UserWords(Settings):
    """The options that name words to keep whole."""

    user_words: list[Text] = setting([], "Words to keep whole wherever they occur.", fail_fast=True)
    user_dict: File | None = setting(None, "A file of such words, in jieba's format.")

    @cached_property
    def forced_words(self) -> list[str]:
        """Return the words to keep whole, from both `user_words` and `user_dict`.

        As in jieba, a dictionary's entries with a frequency of 0 are left out.
        """
        entries = read_dictionary(self.user_dict) if self.user_dict else []
        return [*self.user_words, *(entry.word for entry in entries if entry.frequency != 0)]

    @model_validator(mode="after")
    def _check_words(self) -> Self:
        for word in self.forced_words:
            if len(word) > MAX_USER_WORD or "\n" in word.strip():
                raise ValueError(
                    f"A user word is one line of at most {MAX_USER_WORD} characters, "
                    f"but got {word[:30]!r}."
                )
        return self


class SegmentOptions(UserWords):
    """The options of the `segment` task."""

    mode: Literal["default", "search"] = setting(
        "default", "Search mode also gives the listed words of 2 and 3 characters in longer words."
    )
    tags: bool = setting(False, "Add `tags`: B, I, E or S for each character, O for whitespace.")
    pos: bool = setting(
        False, "Add `pos`: each word's part of speech, if the model has learnt them."
    )


def _run_segment(signatures: Signatures, texts: list[str], options: SegmentOptions) -> list[Result]:
    if options.pos and "segment_pos" not in list(signatures):
        raise ZooError(
            "This model has no parts of speech. Use segmenter-zh-open, or train on a corpus that "
            "has them, as CoNLL-U or word/POS text."
        )
    outputs = signatures["segment_pos" if options.pos else "segment"](
        text=np.array(texts, object),
        user_words=np.array(["\n".join(map(str.strip, options.forced_words))], object),
        search=np.array([options.mode == "search"]),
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
    return results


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
