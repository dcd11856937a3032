"""What the `segment` task promises, whatever the network has learnt."""

import json
import re
import shutil
from itertools import pairwise

import numpy as np
import pytest
import regex
import safetensors.numpy
from hypothesis import example, given
from hypothesis import strategies as st

import zoo
from tests.engines import as_lists, texts_with
from tests.tiny import DATA
from zoo.model import Predictor
from zoo.models.segmenter import tagging

CASES = [json.loads(line) for line in (DATA / "segmenter_cases.jsonl").read_bytes().splitlines()]
# Marks, joiners, flags, Hangul jamo, an Indic conjunct, a prepended sign, controls and spaces.
AWKWARD = "咖啡a1.,@/ \n\x00\x1e\u3000\u0301\u200d\ufe0f"
AWKWARD += "👍🏽🇨🇳\u1100\u1161\u11a8가각क\u094dा\u0600\ufeff𠮷"
TEXTS = st.text(st.characters(codec="utf-8") | st.sampled_from(AWKWARD), max_size=30)


@pytest.fixture(scope="module", params=["float32", "savedmodel"])
def segmenter(trained, request):
    return trained("segmenter").on(request.param)


def biased(model, bias, tmp_path_factory):
    """The model, on the same engine, with a network that always gives one tag."""
    weights = {**model.folder.weights(), "tags/bias": np.float32(bias)}
    if model.runtime == "savedmodel":
        return Predictor.on_network(model.spec, model.spec.network(weights))
    copy = shutil.copytree(model.folder.path, tmp_path_factory.mktemp("biased") / "model")
    safetensors.numpy.save_file(weights, copy / "weights.safetensors")
    return zoo.load(copy)


@pytest.fixture(scope="module")
def cutter(segmenter, tmp_path_factory):
    return biased(segmenter, [0, 0, 0, 1000], tmp_path_factory)


@pytest.fixture(scope="module")
def joiner(segmenter, tmp_path_factory):
    return biased(segmenter, [0, 1000, 0, 0], tmp_path_factory)


def words(model, text, **options):
    return model.predict([text], **options)[0]["words"]


@given(st.lists(TEXTS, max_size=4))
def test_words_spans_and_tags_spell_the_users_text(segmenter, texts):
    for text, result in zip(texts, segmenter.predict(texts, tags=True), strict=True):
        assert [text[start:end] for start, end in result["spans"]] == result["words"]
        assert "".join(result["words"]) == "".join(text.split())
        tags = "".join(result["tags"])
        assert len(tags) == len(text)
        assert re.fullmatch("(BI*E|S|O)*", tags)
        assert [list(m.span()) for m in re.finditer("BI*E|S", tags)] == result["spans"]


@given(text=st.text(st.sampled_from(re.sub("[a1.,@/]", "", AWKWARD)), max_size=40))
@example(text="咖\u094dक क\u094dक\u094dक")
def test_a_network_that_cuts_everywhere_gives_grapheme_clusters(cutter, text):
    assert words(cutter, text) == [c for part in text.split() for c in regex.findall(r"\X", part)]


@pytest.mark.parametrize(
    "expected",
    [
        "约 12.5% 和 1,280 和 ３．５％ 和 12:30 和 1/2 和 ๑๒",
        "在 1999 , 2000 和 ５，３００ 和 3 - 5",
        "用 iPhone15 、 COVID-19 、 don't 、 don’t 、 Node.js 、 AT&T 、 ＧＤＰ 和 cafe\u0301 .",
        "见 https://example.org/a_(b)?x=1&y=2#z ， ( www.example.org/a ) 或 example.org/a/b .",
        "写 first.last+x@mail.example.org 。",
    ],
)
def test_numbers_latin_words_and_addresses_are_never_cut(cutter, expected):
    assert words(cutter, expected.replace(" ", "")) == expected.split()


def test_whitespace_addresses_and_emoji_always_separate(joiner):
    text = "见http://a.org/b或a@b.org好👍🏽👍的 甲\u3000乙\r\n丙\xa0丁"
    expected = "见 http://a.org/b 或 a@b.org 好 👍🏽 👍 的 甲 乙 丙 丁"
    assert " ".join(words(joiner, text)) == expected
    assert " ".join(words(joiner, "建（构）筑物【甲】乙")) == "建 （ 构 ） 筑物 【 甲 】 乙"


@pytest.mark.parametrize("case", CASES, ids=range(len(CASES)))
def test_the_shipped_model_leaves_the_reference_parts_unbroken(shipped_segmenter, case):
    cuts = {cut for span in shipped_segmenter.predict([case["text"]])[0]["spans"] for cut in span}
    assert bool(cuts) == bool(case["text"].strip())
    for part in case["unbroken"]:
        start = case["text"].index(part)
        assert not cuts & set(range(start + 1, start + len(part)))


@pytest.mark.parametrize(
    "expected",
    [
        "南京市 长江 大桥",
        "研究 生命 的 起源",
        "结婚 的 和 尚未 结婚 的",
        "我 用 Python 写 了 3 个 脚本",
    ],
)
def test_the_shipped_model_resolves_ambiguities(shipped_segmenter, expected):
    assert words(shipped_segmenter, expected.replace(" ", "")) == expected.split()


def test_script_width_and_digits_do_not_change_the_boundaries(segmenter):
    texts = ["这台磨豆机用了18个月,该换了", "這臺磨豆機用了２７個月，該換了"]
    simplified, traditional = segmenter.predict(texts)
    assert simplified["spans"] == traditional["spans"]
    assert "".join(traditional["words"]) == texts[1]


def test_a_long_line_is_segmented_like_its_sentences(segmenter):
    sentence = "我想买一个摩卡壶送给朋友。"
    count = 2 * tagging.CELLS // len(sentence)
    assert words(segmenter, sentence * count) == words(segmenter, sentence) * count


def forced_by_scanning(text, user_words):
    spans, start = [], 0
    while start < len(text):
        length = max((len(w) for w in user_words if text.startswith(w, start)), default=0)
        spans += [(start, start + length)] if length else []
        start += length or 1
    return spans


@given(
    st.text("咖啡豆。", max_size=40),
    st.lists(st.text("咖啡豆。", min_size=1, max_size=4), max_size=5),
)
def test_forced_words_are_taken_leftmost_longest_and_change_nothing_else(segmenter, text, listed):
    cuts = {0, *(end for _, end in segmenter.predict([text])[0]["spans"])}
    for start, end in forced_by_scanning(text, listed):
        cuts = cuts - set(range(start, end)) | {start, end}
    spans = segmenter.predict([text], user_words=listed, force=True)[0]["spans"]
    assert list(map(tuple, spans)) == list(pairwise(sorted(cuts)))


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("C++", "学 C++ 吧"),
        ("我❤你", "说 我❤你 吧"),
        ("𠮷野家", "去 𠮷野家 吧"),
        (".*", "有 .* 吗"),
        ("AI", "发 MAIL 给 AI"),
        ("機器", "机器 和 機器"),
        ("5G套餐", "5g套餐 和 ５Ｇ套餐 和 4G 套 餐"),
    ],
)
def test_a_user_word_may_hold_any_characters_and_matches_any_spelling(cutter, word, expected):
    assert words(cutter, expected.replace(" ", ""), user_words=[word]) == expected.split()


def test_a_user_phrase_forces_the_words_between_its_spaces(cutter):
    assert words(cutter, "买甲乙 丙丁吧", user_words=["甲乙 丙丁"]) == ["买", "甲乙", "丙丁", "吧"]


def test_a_dictionary_file_adds_to_user_words(cutter, tmp_path):
    (tmp_path / "dict.txt").write_text("云计算 5 n\n大数据 0\n", encoding="utf-8")
    found = words(
        cutter, "云计算和大数据很好", user_dict=tmp_path / "dict.txt", user_words=["很好"]
    )
    assert found == ["云计算", "和", "大", "数", "据", "很好"]


def test_search_mode_puts_listed_parts_before_their_word(joiner):
    text = "咖啡 燕麦拿铁 咖啡豆子 咖啡豆"
    result = joiner.predict(["", text], mode="search")[1]
    assert (
        " ".join(result["words"]) == "咖啡 燕麦 拿铁 燕麦拿铁 咖啡 豆子 咖啡豆 咖啡豆子 咖啡 咖啡豆"
    )
    assert [text[start:end] for start, end in result["spans"]] == result["words"]


def test_the_export_pads_spans_and_survives_an_empty_batch(joiner):
    signature = joiner.signatures["serving_default"]
    spans = signature(text=np.array(["甲 乙", "丙"], object))["spans"].tolist()
    assert spans == [[[0, 1], [2, 3]], [[0, 1], [-1, -1]]]
    assert signature(text=np.array([], object))["segmented"].shape == (0,)


RULED = texts_with(*AWKWARD, *"豆%-'&:()，：１+#", "http://", "www.", "a.org", "000", "燕麦拿铁")
LISTS = st.lists(texts_with(*"咖啡豆aA1.", max_size=3).map(str.strip), max_size=4).map("\n".join)


@given(st.lists(st.tuples(RULED, LISTS, *[st.booleans()] * 3), max_size=4))
def test_the_engines_agree_on_rules_and_on_each_rows_own_options(trained, rows):
    inputs = {
        "text": np.array([text + listed for text, listed, *_ in rows], object),
        "user_words": np.array([listed for _, listed, *_ in rows], object),
        **{
            name: np.array([row[place] for row in rows], bool)
            for place, name in enumerate(("force", "search", "coarse"), 2)
        },
    }
    eager, traced = (
        as_lists(trained("segmenter").on(runtime).signatures["segment_with_options"](**inputs))
        for runtime in ("float32", "savedmodel")
    )
    assert eager == traced
    for (text, listed, force, search, coarse), spans in zip(rows, eager["spans"], strict=True):
        mode = "search" if search else "coarse" if coarse else "default"
        options = {"user_words": listed.split("\n"), "force": force, "mode": mode}
        (alone,) = trained("segmenter").predict([text + listed], **options)
        assert alone["spans"] == [span for span in spans if span[1] > 0]


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ("好", {}, "Pass a list"),
        (["好", None], {}, r"inputs\[1\]"),
        (["\ud800"], {}, "lone surrogate"),
        (["好" * 20_000_001], {}, "the limit is 20,000,000"),
        (["好"], {"user_words": "好"}, "user_words"),
        (["好"], {"user_words": ["甲\n乙"]}, "one line"),
    ],
    ids=range(6),
)
def test_bad_input_is_refused(segmenter, inputs, options, message):
    with pytest.raises(zoo.ZooError, match=message):
        segmenter.predict(inputs, **options)
