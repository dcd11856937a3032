"""Coarse and search mode on the shipped model: listed words and names that span several words."""

import importlib.metadata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from zoo.models.segmenter.compounds import CLASS_EXAMPLES, class_numbers
from zoo.models.segmenter.dictionary import read_dictionary
from zoo.models.segmenter.tables import load_tables
from zoo.models.segmenter.trie import Trie

PIECES = ["张", "伟", "李小龙", "北京", "大学", "中华人民共和国", "一", "个", "的", "，", " ", "A1"]


def words(model, text, mode="coarse", **options):
    return model.segment([text], mode=mode, **options)[0]["words"]


@pytest.mark.parametrize(
    ("text", "whole", "absent"),
    [
        ("张伟和李小龙在北京大学", "张伟 李小龙 北京大学", "张 小龙 北京"),
        ("記者陳曉東採訪了歐陽娜娜", "陳曉東 歐陽娜娜", ""),
        ("中华人民共和国重视人工智能", "中华人民共和国 人工智能", "人民"),
        ("他给了我一张红纸", "一张 红纸", "张红 张红纸"),
        ("他靠勇气和智慧从马上下来", "和 智慧", ""),
        ("工作顺利进行", "顺利 进行", ""),  # jieba's list has this phrase
        ("北京 大学", "北京 大学", ""),
    ],
)
def test_coarse_mode_joins_names_and_terms_but_not_phrases(shipped_segmenter, text, whole, absent):
    found = set(words(shipped_segmenter, text))
    assert set(whole.split()) <= found
    assert not set(absent.split()) & found


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), max_size=3))
def test_coarse_words_join_default_ones_and_search_mode_has_both(shipped_segmenter, texts):
    results = (shipped_segmenter.segment(texts, mode=m) for m in ("default", "coarse", "search"))
    for text, *each in zip(texts, *results, strict=True):
        default, coarse, search = (list(map(tuple, result["spans"])) for result in each)
        assert "".join(each[1]["words"]) == text.replace(" ", "")
        assert {end for _, end in coarse} <= {end for _, end in default}
        assert {*default, *coarse} <= set(search)
        assert len(search) == len(set(search))


def test_search_mode_orders_words_as_jieba_does(shipped_segmenter):
    expected = ["在", "中国", "科学", "学院", "科学院", "中国科学院"]
    assert words(shipped_segmenter, "在中国科学院", "search") == expected


def test_a_user_word_is_not_swallowed_and_is_found_inside_longer_words(shipped_segmenter):
    text = "中国人民银行"
    assert words(shipped_segmenter, text, user_words=["人民"]) == [text]
    assert words(shipped_segmenter, text, user_words=["中国人民"]) == ["中国人民", "银行"]
    assert "人民" in words(shipped_segmenter, text, user_words=["人民"], force=True)
    searched = words(shipped_segmenter, text, "search", user_words=["中国人民"])
    assert {text, "中国人民"} <= set(searched)
    assert "民银" in words(shipped_segmenter, text, "search", user_words=["民银"])


def test_the_example_words_name_the_classes_of_jiebas_list(shipped_segmenter):
    path = Path(str(importlib.metadata.distribution("jieba").locate_file("jieba/dict.txt")))
    examples = set(CLASS_EXAMPLES.values())
    listed = {e.part_of_speech: e.word for e in read_dictionary(path) if e.word in examples}
    assert listed == CLASS_EXAMPLES
    assert class_numbers(Trie(load_tables(shipped_segmenter.spec.assets))).keys() == listed.keys()


def test_the_export_joins_the_same_words(shipped_segmenter):
    texts = ["张伟和欧阳修在北京大学读中华人民共和国史", "", "他位于第一", "王"]
    traced = zoo.model.Predictor.on_network(shipped_segmenter.spec, shipped_segmenter.network)
    for mode in ("coarse", "search"):
        assert traced.predict(texts, mode=mode) == shipped_segmenter.predict(texts, mode=mode)
