import pytest

import zoo

pytestmark = pytest.mark.hub


def test_a_finished_turn_is_well_above_its_unfinished_start():
    number, table = "it's five five five", "I'd like to book a table for"
    dialogs = [
        ["What's your number?", number],
        ["What's your number?", f"{number} two one three four eight nine oh"],
        [table],
        [f"{table} two please"],
    ]
    results = zoo.load("turngpt-en").turns(dialogs, last_only=True)
    for low, high in (results[:2], results[2:]):
        assert 2 * low["end_of_turn"] < high["threshold"] < high["end_of_turn"]
