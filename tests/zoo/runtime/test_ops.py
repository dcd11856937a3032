"""The two sets of operations, and the helpers that are written in them, against plain Python."""

import functools
import inspect
import re
import sys
import unicodedata
from itertools import chain

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from tests.engines import on_both, texts_with
from zoo.decoding.stops import cut_at_stop, has_stop
from zoo.runtime import numpy_ops, sequences, tensorflow_ops
from zoo.runtime.backend import TEXT, ArraySpec

INTEGERS, TEXT_ROWS = ArraySpec("int32"), ArraySpec("string", (None, None))
ROWS = st.lists(st.lists(st.integers(0, 99), max_size=9), max_size=5)


def test_both_modules_offer_the_same_functions():
    def offered(module):
        imported = re.findall(r"\w+", "".join(re.findall(r"import .*", inspect.getsource(module))))
        functions = (name for name, value in vars(module).items() if inspect.isroutine(value))
        return {name for name in functions if not name.startswith("_")} - set(imported)

    shared = offered(tensorflow_ops)
    assert all(callable(getattr(numpy_ops, name, None)) for name in shared)
    for name in set(dir(numpy_ops)) & set(dir(np)) | offered(numpy_ops):
        if not name.startswith("_") and not hasattr(tensorflow_ops, name):
            assert "Only NumPy has this" in getattr(numpy_ops, name).__doc__, name


@functools.cache
def both(function, *specs):
    """Run a function that takes `ops` first on both engines."""
    return on_both(lambda backend: functools.partial(function, backend.ops), *specs)


def flat(rows):
    return list(chain.from_iterable(rows)), list(map(len, rows))


def rearranged(ops, values, lengths):
    rows = ops.ragged(values, lengths)
    return {
        "pad_left": sequences.pad_left(ops, rows),
        "prepend": sequences.prepend(ops, rows, 7),
        "prepend_to_even": sequences.prepend(ops, rows, 7, lengths % 2 == 0),
        "append": sequences.append(ops, rows, 7),
        "drop_last": sequences.drop_last(ops, rows),
        "take_ranges": sequences.take_ranges(ops, values, rows.row_starts() + 2, rows.row_limits()),
    }


@given(ROWS)
def test_ragged_rows_are_rearranged_like_lists(rows):
    longest = max(map(len, rows), default=0)
    assert both(rearranged, INTEGERS, INTEGERS)(*flat(rows)) == {
        "pad_left": [[-1] * (longest - len(row)) + row for row in rows],
        "prepend": [[7, *row] for row in rows],
        "prepend_to_even": [row if len(row) % 2 else [7, *row] for row in rows],
        "append": [[*row, 7] for row in rows],
        "drop_last": [row[:-1] for row in rows],
        "take_ranges": [row[2:] for row in rows],
    }


def merged(ops, values, lengths, counts):
    return sequences.merge_rows(ops, ops.ragged(values, lengths), counts)


@given(st.lists(ROWS, max_size=3))
def test_merged_rows_are_the_concatenation_of_their_parts(groups):
    rows, counts = flat(groups)
    found = both(merged, *[INTEGERS] * 3)(*flat(rows), counts)
    assert found == [list(chain.from_iterable(group)) for group in groups]


def window_sums(ops, values, lengths, window, stride):
    def read(indices, positions):
        sums = ops.cast(ops.cumsum(ops.gather(values, indices), 1), "float32")
        return ops.gather(ops.reshape(sums, [-1, 1]), positions)

    return sequences.map_windows(ops, ops.ragged(values, lengths), window, stride, read, 1)[:, 0]


@given(ROWS, st.integers(1, 5), st.integers(1, 5))
@example([list(range(3 * sequences.TOKENS_PER_PASS)), [], [1]], 50, 20)
def test_each_token_is_read_in_the_first_window_that_holds_it(rows, window, stride):
    expected, windows = [], [max(window, stride) + index for index in range(len(rows))]
    for row, size in zip(rows, windows, strict=True):
        for place in range(len(row)):
            start = next(s for s in range(0, len(row), stride) if place < s + size)
            expected.append(sum(row[start : place + 1]))
    assert both(window_sums, *[INTEGERS] * 4)(*flat(rows), windows, [stride]) == expected


def string_operations(ops, texts):
    points = ops.unicode_decode(texts)
    return {
        "points": points,
        "again": ops.unicode_encode(points),
        "lengths": ops.text_length(texts),
        "lines": ops.split(texts, "\n"),
        "words": ops.split(texts),
        "doubled": ops.reduce_join(ops.stack([texts, texts], 1), "-"),
        "replaced": ops.regex_replace(texts, "(a)(.)?", r"\2<\0>"),
        "matched": ops.regex_full_match(texts, "a.*"),
    }


@given(st.lists(texts_with(*"ab\n "), max_size=4))
@example(["", "\ufeffa\uffff\0b", "\ufffe\ufdd0"])
def test_strings_are_handled_as_python_does(texts):
    assert both(string_operations, TEXT)(texts) == {
        "points": [list(map(ord, text)) for text in texts],
        "again": texts,
        "lengths": list(map(len, texts)),
        "lines": [text.split("\n") for text in texts],
        "words": [re.findall(r"\S+", text, re.ASCII) for text in texts],
        "doubled": [f"{text}-{text}" for text in texts],
        "replaced": [re.sub("(a)(.)?", r"\2<\g<0>>", text) for text in texts],
        "matched": [bool(re.fullmatch("a.*", text)) for text in texts],
    }


def case_and_forms(ops, texts):
    return ops.lower(texts), ops.normalize(texts, "NFKD"), ops.normalize(texts, "NFC")


def test_every_character_that_python_knows_is_lowered_and_normalised_alike():
    characters = map(chr, range(sys.maxunicode + 1))
    known = "".join(c for c in characters if unicodedata.category(c) not in ("Cn", "Co", "Cs"))
    texts = [known[start : start + 16] for start in range(0, len(known), 16)]
    assert both(case_and_forms, TEXT)(texts)[0] == list(map(str.lower, texts))


def stopped(ops, texts, stops):
    return cut_at_stop(ops, texts, stops), has_stop(ops, texts, stops)


SPECIAL = texts_with(*"ab\n.*+?()[]{}|\\^$-", "\\Q", "\\1", max_size=2)


@given(
    st.lists(
        st.tuples(st.lists(SPECIAL, max_size=6), st.tuples(SPECIAL, SPECIAL)),
        min_size=1,
        max_size=3,
    )
)
def test_a_text_is_cut_after_the_stop_string_that_starts_first(rows):
    texts = [["".join(parts), "".join([*parts, *stops, *parts])] for parts, stops in rows]
    stops = [pair for _, pair in rows]
    arrays = (np.array(each, object).reshape(-1, 2) for each in (texts, stops))
    cut, found = both(stopped, TEXT_ROWS, TEXT_ROWS)(*arrays)
    for row, pair, row_cut, row_found in zip(texts, stops, cut, found, strict=True):
        pattern = "|".join(map(re.escape, filter(None, pair))) or "(?!)"
        matches = [re.search(pattern, text) for text in row]
        assert row_found == list(map(bool, matches))
        assert row_cut == [t[: m.end()] if m else t for t, m in zip(row, matches, strict=True)]
