import json

import pytest

import zoo
from tests.tiny import DATA

pytestmark = pytest.mark.hub


@pytest.fixture(scope="module")
def model():
    return zoo.load("turngpt-en", runtime="int8")


def test_all_but_one_of_the_labelled_turns_are_right(model):
    cases = list(map(json.loads, (DATA / "turns.jsonl").read_bytes().splitlines()))
    results = zip(cases, model.turns(cases, last_only=True), strict=True)
    wrong = [case for case, each in results if (each["finished_prob"] >= 0.5) != case["finished"]]
    assert len(wrong) <= 1


def test_a_finished_turn_gets_a_far_shorter_wait_than_its_unfinished_start(model):
    number, table = "it's five five five", "I'd like to book a table for"
    dialogs = [
        ["What's your number?", number],
        ["What's your number?", f"{number} two one three four eight nine oh"],
        [table],
        [f"{table} two please"],
    ]
    results = model.turns(dialogs, last_only=True)
    for start, whole in (results[:2], results[2:]):
        assert start["finished_prob"] < 0.5 < whole["finished_prob"]
        assert start["wait_seconds"] > 2 * whole["wait_seconds"]


def test_another_language_gets_no_confident_answer(model):
    texts = ["我想订一张去", "Ich hätte gern einen Tisch für", "Я хочу"]
    for result in model.turns(texts, last_only=True):
        assert 0.4 < result["finished_prob"] < 0.5 and result["wait_seconds"] > 1
