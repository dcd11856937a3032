"""Pronunciation dictionaries as they are published, and the settings that pairs decide."""

import pytest

from tests.tiny import EXAMPLES
from training.data.readers.pair_kinds import settle
from training.tasks.seq2seq import TASK
from zoo import ZooError
from zoo.models.seq2seq.config import Seq2SeqConfig

LEXICON = [
    ("a", "a"),
    ("chat", "t͡ʃ a t"),
    ("chat", "t͡ʃ a"),
    ("tâche", "t a t͡ʃ"),
    ("#hash", "a t͡ʃ # a"),
    ("tatata", "t a t a t a"),
]
DATES = [(f"{d} April {y}", f"{y}-04-{d:02}") for d in range(1, 29) for y in range(2001, 2009)]
SUMS = [(f"{a} + {b}", str(a + b)) for a in range(30) for b in range(30)]
FLAGS = ("transduction", "source_symbols", "target_symbols", "decompose_hangul", "copying")


def lines(separator, end="\n"):
    return "".join(separator.join(pair) + end for pair in LEXICON)


def load(data, **settings):
    return TASK().load(data, "utf-8", Seq2SeqConfig(**settings))[0]


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("train.tsv", lines("\t")),
        ("train.csv", "\ufeff" + lines(";", "\r\n")),
        ("padded.tsv", lines("\t", "\t\n")),
        ("commas.txt", lines(",")),
        ("lexicon.txt", lines(" ")),
        ("cmudict.dict", lines(" ").replace("chat t͡ʃ a\n", "chat(2) t͡ʃ a # name, french\n")),
        ("cmudict-0.7b", ";;; A comment\n\n" + lines("  ", "\r\n")),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_a_dictionary_without_a_header_loses_no_word(tmp_path, name, content, header):
    (tmp_path / name).write_bytes(content.encode())
    assert load(tmp_path / name, header=header) == LEXICON


@pytest.mark.parametrize("names", ["word\tphonemes", "source\ttarget", "written form\tipa"])
def test_a_header_is_still_a_header(tmp_path, names):
    (tmp_path / "a.tsv").write_bytes((names + "\n" + lines("\t")).encode())
    assert load(tmp_path / "a.tsv") == LEXICON


def test_a_word_without_symbols_is_reported(tmp_path, notes):
    (tmp_path / "a.dict").write_bytes((lines(" ") + "alone\n").encode())
    assert load(tmp_path / "a.dict") == LEXICON
    assert "an empty target, 1 of 7 rows (line 7)" in notes.text


def test_plain_text_is_no_dictionary():
    with pytest.raises(ZooError):
        load(EXAMPLES / "gpt2.txt")


@pytest.mark.parametrize("arrow", ["=>", "->", "→", "="])
def test_pairs_around_an_arrow_are_no_dictionary(tmp_path, arrow):
    (tmp_path / "a.txt").write_bytes(f"a b {arrow} b a\nb b a {arrow} a b b\n".encode() * 3)
    with pytest.raises(ZooError, match="has one column"):
        load(tmp_path / "a.txt")


@pytest.mark.parametrize(
    ("pairs", "given", "expected"),
    [
        (LEXICON, {}, "transduction target_symbols"),
        ([pair[::-1] for pair in LEXICON], {}, "transduction source_symbols"),
        (LEXICON, {"copying": True}, "transduction copying"),
        (LEXICON, {"transduction": False}, "copying"),
        ([("go PST", "went"), ("see PST", "saw")], {}, "transduction copying"),
        ([("I have 2 old cats.", "I have two old cats.")], {}, "transduction copying"),
        ([("서울", "seoul"), ("부산", "busan")], {}, "transduction decompose_hangul"),
        ([("가다", "갔다"), ("오다", "왔다")], {}, "transduction copying"),
        ([("Bo", "a pilot from the north"), ("Al", "He cooks.[1]")], {}, "copying"),
        ([("elf", name) for name in ("Ael", "Bryn", "Cael")], {}, "copying"),
        (load(EXAMPLES / "seq2seq.csv"), {}, "copying"),
        (DATES, {}, "transduction copying"),
        ([pair[::-1] for pair in DATES], {}, "transduction copying"),
        (SUMS, {}, "transduction copying"),
        ([("你好", "你知道张悬这个人吗"), ("天气", "明天北京可能会下雨")], {}, "copying"),
        ([("東京", "とうきょう"), ("London", "伦敦")], {}, "transduction copying"),
    ],
    ids=range(16),
)
def test_the_pairs_decide_the_kind_of_task(pairs, given, expected):
    config = settle(Seq2SeqConfig(**given), pairs)
    assert [name for name in FLAGS if getattr(config, name)] == expected.split()
    assert config.bidirectional == config.transduction


def test_a_given_setting_wins_over_a_transductions_default():
    config = settle(Seq2SeqConfig(epochs=10, attention=False, copying=False), LEXICON)
    assert (config.epochs, config.schedule, config.bidirectional) == (10, "plateau", False)


def test_a_transduction_keeps_what_looks_like_a_citation(tmp_path):
    pairs = [("See a[1] and 2.", "See a[1] and two."), ("It has 3 [4].", "It has three [4].")]
    (tmp_path / "a.csv").write_text("source,target\n" + "\n".join(map(",".join, pairs)))
    assert load(pairs) == load(tmp_path / "a.csv") == pairs
    assert load(pairs, transduction=False)[1].target == "It has three."


def test_a_sources_answers_are_held_out_together():
    pairs = load([(f"w{n}", target) for n in range(20) for target in ("a", "b")[: 1 + (n > 3)]])
    train, valid = TASK().split(pairs, Seq2SeqConfig(valid_share=0.5))
    assert sorted(train + valid) == sorted(pairs)
    assert len(dict(valid)) == 10 and not dict(train).keys() & dict(valid).keys()
