"""User words: where they are found, when they count, and how often a file is compiled."""

import json
import os
import pickle
from unittest import mock

import numpy as np
import opencc
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from tests.tiny import DATA
from zoo.models.segmenter.user_words import user_dictionary
from zoo.models.segmenter.user_words.placement import plausible_words
from zoo.models.segmenter.user_words.spellings import spelling_table
from zoo.models.segmenter.user_words.user_dictionary import dictionary_of_words, find_matches
from zoo.runtime import numpy_ops

CASES = [json.loads(line) for line in (DATA / "user_words.jsonl").read_bytes().splitlines()]
TEXT = "我在小红书上看到燕麦拿铁"


def words(model, text=TEXT, **options):
    return model.segment([text], **options)[0]["words"]


@pytest.fixture
def terms(tmp_path):
    (tmp_path / "terms.txt").write_text("小红书 5 nz\n看到燕麦 0\n", encoding="utf-8")
    return tmp_path / "terms.txt"


@pytest.fixture
def compilations():
    with mock.patch.object(user_dictionary, "build_trie", wraps=user_dictionary.build_trie) as spy:
        yield spy


@pytest.mark.parametrize("case", CASES, ids=range(len(CASES)))
def test_the_shipped_models_have_the_reference_words(either_segmenter, case):
    text, options = case["text"], {"user_words": case["user_words"]}
    # UD's standard sets a suffix apart, as in 蛋白 质.
    is_split = either_segmenter.name == "segmenter-zh-open" and "蛋白质" in case["has"]
    found = words(either_segmenter, text, mode="coarse" if is_split else case["mode"], **options)
    assert set(case["has"]) <= set(found)


@pytest.mark.parametrize("mode", ["default", "coarse"])
@pytest.mark.parametrize("name", ["小红书", "拼多多", "饿了么", "元气森林", "知乎"])
def test_a_new_name_stays_whole_in_running_text(either_segmenter, name, mode):
    for text in (
        "我在{}上看到的",
        "她用{}买了东西",
        "{}里有很多笔记",
        "把{}卸载了",
        "{}会员多少钱",
    ):
        assert name in words(either_segmenter, text.format(name), user_words=[name], mode=mode)


def test_force_cuts_a_word_that_the_model_is_sure_of(shipped_segmenter):
    forced = words(shipped_segmenter, "产品质量", user_words=["品质"], force=True)
    assert forced == ["产", "品质", "量"]


@pytest.mark.parametrize(
    ("text", "chances", "span", "expected"),
    [
        ("甲乙丙丁", [1, 0, 1], (0, 3), True),  # two whole words
        ("甲乙丙丁", [0, 0.2, 0], (0, 2), True),  # within a word that is in doubt
        ("甲乙丙丁", [0, 0, 0.07], (0, 3), False),
        ("甲乙丙丁", [1, 0.07, 0], (0, 2), False),
        ("甲乙丙丁", [1, 0, 0.07], (0, 3), True),
        ("甲乙丙丁", [1, 0, 0.001], (0, 3), False),
        ("甲乙丙上", [1, 0, 0.001], (0, 3), True),
        ("甲乙丙上", [0, 0, 0.001], (0, 3), False),
        ("甲乙丙丁", [0.0001, 1, 1], (1, 3), False),
    ],
)
def test_a_cut_needs_more_doubt_the_likelier_a_match_is_by_chance(text, chances, span, expected):
    points, gaps = np.array(list(map(ord, text + "\n"))), np.array([1, *chances, 1, 1])
    matches = np.array([span]).T
    assert plausible_words(numpy_ops, points, gaps, matches, np.array([False])) == [expected]
    assert plausible_words(numpy_ops, points, gaps, matches, np.array([True])) == [True]


@given(
    st.lists(st.text("咖啡豆𠮷 ", max_size=20), max_size=3),
    st.lists(st.text("咖啡豆𠮷 ", max_size=5), min_size=1, max_size=6),
    st.sampled_from([1, 200]),  # a short text and a long one take different paths
)
def test_every_place_of_every_word_is_found(texts, listed, copies):
    text = "\n".join(texts := texts * copies)
    expected = {
        (start, start + len(word))
        for word in filter(None, map(str.strip, listed))
        for start in range(len(text))
        if text.startswith(word, start)
    }
    matches = find_matches([dictionary_of_words(listed)], texts)
    assert sorted((a, b) for each in matches for a, b, _ in each.found) == sorted(expected)


def test_the_table_of_traditional_characters_follows_opencc():
    table, text = spelling_table(True), "雲計算機臺灣裡頭髮乾燥麵條軟體後來"
    assert text.translate(table) == opencc.OpenCC("t2s").convert(text)
    assert all(ord(char) not in table for char in table.values())


def test_a_loaded_dictionary_is_compiled_once_and_outlives_its_file(terms, compilations):
    model = zoo.load("segmenter-zh", user_dict=terms)
    terms.unlink()
    assert "小红书" in words(model)
    assert "看到燕麦" not in words(model)
    assert words(pickle.loads(pickle.dumps(model))) == words(model)
    assert "小红书" not in words(model, user_dict=None)
    assert compilations.call_count == 1
    assert {"小红书", "到燕麦拿铁"} <= set(words(model, user_words=["到燕麦拿铁"], force=True))


@pytest.mark.parametrize("age", [0, 100])
def test_a_calls_dictionary_is_compiled_again_only_after_an_edit(
    shipped_segmenter, terms, compilations, age
):
    def save(text):
        terms.write_text(text, encoding="utf-8")
        os.utime(terms, (modified, modified))  # the size and the time stay as they were

    modified = int(terms.stat().st_mtime) - age
    save("在小红书上")
    for _ in range(2):
        assert "在小红书上" in words(shipped_segmenter, user_dict=terms)
    assert compilations.call_count == 1
    changed = terms.stat().st_ctime_ns
    while terms.stat().st_ctime_ns == changed:
        save("我在小红书")
    assert "我在小红书" in words(shipped_segmenter, user_dict=terms)


def test_a_large_dictionary_is_kept_on_disk_with_its_notes(
    shipped_segmenter, terms, compilations, notes
):
    filler = "".join(f"词{number}\n" for number in range(6000))
    terms.write_text(f"小红书\n燕麦拿铁 饮品\n拿铁 0\n{filler}", encoding="utf-8")
    for copy in (terms, terms.with_name("copy.txt")):
        copy.write_bytes(terms.read_bytes())
        assert "小红书" in words(shipped_segmenter, user_dict=copy)
        assert f"{copy}: line 2: all of '燕麦拿铁 饮品' is taken as one word" in notes.text
        assert f"{copy}: left out the entries with a frequency of 0" in notes.text
    assert compilations.call_count == 1


def test_bad_dictionaries_are_refused(shipped_segmenter, terms):
    terms.write_text("好\n" + "长" * 201, encoding="utf-8")
    for options, message in [
        ({"user_dict": terms}, "line 2: A user word is one line of at most 200"),
        ({"user_dict": terms.parent}, "Cannot read"),
        ({"user_dict": ["a"]}, "user_dict"),
        ({"user_words": ["\ud800"]}, "surrogate|unicode"),
        ({"user_words": ["啊" * 200] * 10_001}, "Give more as a user_dict"),
        ({"user_words": ["啊" * n for n in range(1, 60)]}, "overlap each other too often"),
    ]:
        with pytest.raises(zoo.ZooError, match=message):
            shipped_segmenter.segment(["啊" * 20_000], **options)
