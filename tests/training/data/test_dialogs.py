"""Dialogs in each form, and their normalisation."""

import json
import random

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from training.data.pauses import heard_before, pauses_of
from training.recipes.turngpt_data.spoken_numbers import spell_numbers
from training.tasks.turngpt import TASK
from zoo.models.turngpt.config import TurnConfig
from zoo.models.turngpt.dialogs import as_dialog
from zoo.models.turngpt.words import normalise
from zoo.runtime import numpy_ops


def words(text):
    return normalise(numpy_ops, numpy_ops.constant([text], "string"))[0].split()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Well-known, CAFÉ—déjà vu?!", "well known cafe deja vu"),
        ("I ’ m sure it’s 5 o ' clock, ma ’ am.", "i'm sure it's 5 o'clock ma'am"),
        ("I 'm sure we do n't, and I ’ d ’ ve gone", "i'm sure we don't and i'd've gone"),
        ("it ' s what ' s left", "it's what's left"),
        ("the boys' toys, 'hello' and ' bye ' 'em", "the boys toys hello and bye em"),
        ("the boys' T shirts\0 said 're-open it'", "the boys t shirts said re open it"),
        ("rock'n'roll a''b", "rock'n'roll a b"),
        ("the letter 's' is", "the letter s is"),
        ("<ts> $5.50 😀\ufe0f İ ＯＫ", "ts 5 50 i ok"),
        ("한국어 हिंदी", "한국어 हिंदी"),
    ],
)
def test_text_becomes_what_a_recogniser_gives(text, expected):
    assert words(text) == expected.split()


@given(st.text() | st.text("' ’sdIaé.\n-"))
def test_the_reader_and_the_graph_agree_on_what_is_empty(text):
    assert bool(as_dialog(text)) == bool(words(text))


EXPECTED = [("Hi, there. Well?", "Yes", "And you?"), ("One", "Two")]
ROWS = [
    ("1", "Ann", "Hi, there."),
    ("1", "Bo", "…"),
    ("1", "ann ", "Well?"),
    ("2", "Bo", "One"),
    ("1", "Bo", "Yes"),
    ("1", "Cy", "And you?"),
    ("2", "Cy", "Two"),
]
FRAME = pd.DataFrame(ROWS, columns=["Dialog", "Speaker", "Text"])
ENTRIES = [[{"speaker": s, "text": t} for d, s, t in ROWS if d == dialog] for dialog in "12"]
MESSAGES = [
    [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Hi, there."}, {"type": "image"}]},
        {"role": "assistant", "content": None},
        {"role": "assistant", "tool_calls": []},
        {"role": "tool", "content": "42"},
        {"role": "user", "content": "Well?"},
        {"role": "assistant", "content": "Yes"},
        {"role": "user", "content": "And you?"},
    ],
    [{"role": "user", "content": "One"}, {"role": "assistant", "content": "Two"}],
]


def lines(items):
    return "".join(json.dumps(item) + "\r\n\r\n" for item in items)


FILES = {
    "turns.jsonl": lines({"id": 1, "turns": entries} for entries in ENTRIES),
    "lists.jsonl": lines([*dialog, ""] for dialog in EXPECTED),
    "chat.jsonl": lines({"messages": messages} for messages in MESSAGES),
    "whole.json": json.dumps([{"turns": entries} for entries in ENTRIES], indent=1),
    "rows.jsonl": lines(FRAME.to_dict("records")),
    "daily.txt": "".join(" __eou__ ".join(dialog) + " __eou__\n" for dialog in EXPECTED),
    "table.csv": "Calls in May\n\n" + FRAME.to_csv(index=False, sep=";"),
}


def load(data, **settings):
    return TASK().load(data, "utf-8", TurnConfig(**settings))[0]


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_dialogs(tmp_path, name):
    (tmp_path / name).write_text(FILES[name], encoding="utf-8-sig")
    assert load(tmp_path / name) == EXPECTED


def test_dialogs_given_in_python():
    assert load(FRAME) == load(ENTRIES) == load(EXPECTED) == EXPECTED
    assert load(FRAME.rename(columns={"Speaker": "who"}), speaker_column="who") == EXPECTED
    renamed = [{"Turns": [{"Who": e["speaker"], "TEXT": e["text"]} for e in d]} for d in ENTRIES]
    assert load(renamed, speaker_column="who") == EXPECTED
    chat = pd.DataFrame([("1", "system", "Be brief."), *ROWS])
    chat.columns = ["dialogue_id", "role", "dialogue"]
    assert load(chat, text_column="dialogue") == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('["a"]\n{"turns": ["a", 3]}', "line 2: turn 2 is neither"),
        ('[{"who": "a", "text": "b"}]', 'line 1: turn 1 has no "speaker"'),
        ('["a"]\n["a', "line 2: not one JSON value"),
        ("a __eou__\nplain", "line 2: expected a list of turns"),
        ("dialog,who,text\n1,a,b", "line 2: .* speaker_column.*'who'"),
        ("dialog,speaker,text\n1,a,b\n,b,c", "line 3: the dialog or the speaker is empty"),
        ("just some words\nand more", "is not JSON Lines"),
    ],
)
def test_a_broken_file_names_the_line(tmp_path, content, message):
    (tmp_path / "data.txt").write_text(content)
    with pytest.raises(zoo.ZooError, match=message):
        load(tmp_path / "data.txt")


def test_numbers_as_they_are_spoken():
    spoken = spell_numbers("Call 415-555-1234 at 11:30 for 2, or 145 of 1,200.", random.Random(0))
    assert spoken == (
        "Call four one five five five five one two three four at eleven:thirty for two, "
        "or one hundred forty five of 1,200."
    )


@pytest.mark.parametrize("between", ["", "\xad"])
def test_a_run_of_marks_that_would_take_quadratic_time_to_normalise_is_shortened(between):
    text = numpy_ops.constant(["क" + f"\u0951\u0952{between}" * 1000], "string")
    assert len(normalise(numpy_ops, text)[0]) == 1 + 30


TIMED = [
    ("1", "Ann", "Hello.", 0, 1),
    ("1", "Ann", "I'd  like", 1.5, 2),  # a hold of 0.5 s before it, and of none after it
    ("1", "Ann", "a table.", 2, 65),
    ("1", "Bo", "Mm.", 3, 4),  # while Ann speaks
    ("1", "Bo", "…", 4, 5),
    ("1", "Bo", "For two?", 65.25, 66),
    ("1", "Ann", "Yes.", 66.25, 67),
]
COLUMNS = ["dialog", "speaker", "text", "start", "end"]


def heard(dialog):
    return [(heard_before(dialog, p)[-1], p.finished, p.seconds) for p in pauses_of(dialog)]


@pytest.mark.parametrize(
    "write", [float, lambda t: str(t).replace(".", ","), lambda t: f"0:{t // 60:02.0f}:{t % 60}"]
)
def test_times_give_the_pauses_in_which_nobody_speaks(write):
    frame = pd.DataFrame([(*row[:3], *map(write, row[3:])) for row in TIMED], columns=COLUMNS)
    entries = frame.drop(columns="dialog").to_dict("records")
    for data in ([entries], frame, frame.rename(columns={"start": "Start time"})):
        assert heard(*load(data)) == [
            ("Hello.", False, 0.5),
            ("Hello. I'd like", False, 0),
            ("Mm. For two?", True, 0.25),
            ("Yes.", True, None),
        ]


@pytest.mark.parametrize("write", [lambda t: 1000 * t, lambda t: "noon", lambda t: -t])
def test_times_that_are_not_seconds_are_ignored_with_a_warning(write, caplog):
    frame = pd.DataFrame([(*row[:3], *map(write, row[3:])) for row in TIMED], columns=COLUMNS)
    assert heard(*load(frame)) == heard(*load(frame[COLUMNS[:3]]))
    assert [finished for _, finished, _ in heard(*load(frame))] == [0, 0, 1, 0, 1, 1]
    assert "Ignored the times of 1 dialogs" in caplog.text


def test_pauses_identify_a_runs_data_only_if_it_learns_from_them():
    assert repr(load(ENTRIES)) != repr(EXPECTED) == repr(load(ENTRIES, pause_head=False))
