"""Coarse and search mode on the shipped models: listed words and names that span several words."""

import importlib.metadata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from zoo.models.segmenter.dictionary import read_dictionary
from zoo.models.segmenter.modes.compounds import CLASS_EXAMPLES, class_numbers
from zoo.models.segmenter.tables import load_tables
from zoo.models.segmenter.trie import Trie

PIECES = ["张", "伟", "李小龙", "北京", "大学", "中华人民共和国", "一", "个", "的", "，", " ", "A1"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


def words(model, text, mode="coarse", **options):
    return model.segment([text], mode=mode, **options)[0]["words"]


@pytest.mark.parametrize(
    ("text", "whole", "absent"),
    [
        ("张伟和李小龙在北京大学", "张伟 李小龙 北京大学", "张 小龙 北京"),
        ("記者陳曉東採訪了歐陽娜娜", "陳曉東 歐陽娜娜", ""),
        ("中华人民共和国重视人工智能", "中华人民共和国 人工智能", "人民"),
        ("他给了我一张红纸", "一张 红纸", "张红 张红纸"),
        ("他靠勇气和智慧", "和 智慧", ""),
        ("你好，这个还有英文的T恤", "你好 这个 还有 英文 T恤", ""),
        ("戴安全帽向网信部门报告", "戴 安全帽 向 部门", ""),
        ("常务委员会的云服务器", "", "常务委员 会 云服务 器"),
        ("工作顺利进行", "顺利 进行", ""),  # jieba's list has this phrase
        ("北京 大学", "北京 大学", ""),
    ],
)
def test_coarse_mode_joins_names_and_terms_but_not_phrases(either_segmenter, text, whole, absent):
    found = set(words(either_segmenter, text))
    assert set(whole.split()) <= found
    assert not set(absent.split()) & found


@given(st.lists(TEXTS, max_size=3))
def test_coarse_words_join_default_ones_and_search_mode_has_both(either_segmenter, texts):
    results = (either_segmenter.segment(texts, mode=m) for m in ("default", "coarse", "search"))
    for text, *each in zip(texts, *results, strict=True):
        default, coarse, search = (list(map(tuple, result["spans"])) for result in each)
        assert "".join(each[1]["words"]) == text.replace(" ", "")
        assert {end for _, end in coarse} <= {end for _, end in default}
        assert {*default, *coarse} <= set(search)
        assert len(search) == len(set(search))


def test_search_mode_orders_words_as_jieba_does(either_segmenter):
    found = words(either_segmenter, "中国科学院", "search")
    assert [word for word in found if len(word) > 1] == [
        "中国",
        "科学",
        "学院",
        "科学院",
        "中国科学院",
    ]


@pytest.mark.parametrize(
    ("text", "word"),
    [("中国人民银行", "中国人民"), ("他是高级工程师", "高级工程"), ("市立图书馆", "市立图书")],
)
def test_a_user_word_cuts_a_compound_only_by_force(either_segmenter, text, word):
    assert words(either_segmenter, text, user_words=[word]) == words(either_segmenter, text)
    assert word in words(either_segmenter, text, user_words=[word], force=True)
    assert word in words(either_segmenter, text, "search", user_words=[word], force=True)


@given(TEXTS, st.lists(st.tuples(st.integers(0, 9), st.integers(1, 5)), max_size=4), st.booleans())
def test_user_words_only_add_to_search_mode(either_segmenter, text, places, force):
    options = {"user_words": [text[a : a + n] for a, n in places], "force": force}
    plain = words(either_segmenter, text, "search")
    coarse = words(either_segmenter, text, **options)
    assert {*plain, *coarse} <= set(words(either_segmenter, text, "search", **options))


def test_the_example_words_name_the_classes_of_jiebas_list(either_segmenter):
    path = Path(str(importlib.metadata.distribution("jieba").locate_file("jieba/dict.txt")))
    examples = set(CLASS_EXAMPLES.values())
    listed = {e.part_of_speech: e.word for e in read_dictionary(path) if e.word in examples}
    assert listed == CLASS_EXAMPLES
    assert class_numbers(Trie(load_tables(either_segmenter.spec.assets))).keys() == listed.keys()


def test_the_export_joins_the_same_words(shipped_segmenter):
    texts = ["张伟和欧阳修在北京大学读中华人民共和国史", "", "他位于第一", "王"]
    traced = zoo.model.Predictor.on_network(shipped_segmenter.spec, shipped_segmenter.network)
    for mode in ("coarse", "search"):
        options = {"mode": mode, "user_words": ["北京大", "修在", "和国史"]}
        assert traced.predict(texts, **options) == shipped_segmenter.predict(texts, **options)
