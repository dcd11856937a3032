"""The pauses that TurnGPT's recipe labels and generates."""

import random
import re
from itertools import islice

from training.data.pauses import Pause, PausedDialog, heard_before, pauses_of
from training.recipes.turngpt_data import scenes
from training.recipes.turngpt_data.corpora import with_spoken_numbers
from training.recipes.turngpt_data.pauses import (
    final_particles,
    paused_requests,
    with_interruptions,
    with_sentence_holds,
)


def heard(dialog):
    return [(heard_before(dialog, pause)[-1], pause.finished) for pause in pauses_of(dialog)]


def test_a_request_has_a_hold_inside_each_phrase(tmp_path):
    (tmp_path / "train.csv").write_text("text,label\nwhat is my alarm set to,alarm\n")
    (request,) = paused_requests(tmp_path, "train")
    assert heard(request) == [("what is my", False), ("what is my alarm set to", True)]


def test_a_request_has_no_hold_where_a_phrasal_verb_could_end_it(tmp_path):
    (tmp_path / "train.csv").write_text("text\nlog me in at work\nI live in Leeds\n")
    pauses = {pause for request in paused_requests(tmp_path, "train") for pause in heard(request)}
    assert {said for said, finished in pauses if not finished} == {"log me in at", "I live in"}


def test_whole_turns_that_end_in_a_particle_are_found_once():
    dialog = ("Hello.", "What time is check in?", "At noon, in the lobby.", "I was told to")
    assert list(map(heard, final_particles([dialog, dialog]))) == [[(dialog[1], True)]]


def test_an_interrupted_turn_is_not_learnt_as_finished():
    meeting = ("We could , um .", "It is sort of", "Fine .", "Take the")
    expected = [("We could , um .", False), ("Fine .", True), ("Take the", False)]
    assert heard(with_interruptions(meeting)) == expected


def test_pauses_move_with_numbers_that_are_spelled_out():
    dialog = PausedDialog(["Row 12 seat 3", "For 2"], [Pause(0, 6, False), Pause(0, 13, True)])
    (spoken,) = with_spoken_numbers([dialog], 1)
    assert spoken[1] == "For two"
    assert heard(spoken) == [("Row twelve", False), ("Row twelve seat three", True)]


def test_marks_become_the_pauses_of_replies():
    dialog = scenes.parse_marks(["At ~ six? ", " um ~ ~ yes", "Who? ", " it's ~ A $ ~ B"])
    assert dialog == ("At six?", "um yes", "Who?", "it's A")
    assert heard(dialog) == [("um", False), ("um yes", True), ("it's", False), ("it's A", False)]


def test_the_grammar_expands_fully_and_never_finishes_on_a_hold():
    rng = random.Random(0)
    for _ in range(3000):
        _, reply = scenes.expand("({hard_scene}|{particle_scene})", rng).split(">")
        assert not re.search(r"[(){}|]", reply)
        assert "$" in reply or re.search(r"[\w.]\s*$", reply), reply


def test_a_number_is_finished_only_with_all_its_digits():
    rng = random.Random(0)
    for _ in range(200):
        number = scenes.parse_marks([scenes.expand("{digits 3 3 4}", rng)])
        for said, finished in heard(number):
            assert finished == (len(re.findall(r"\d|[a-z]+", said)) == 10), said


def test_near_copies_of_test_cases_are_left_out():
    cases = [("Shall I book it for you?", "Yes."), ("Hello?", "I have lost my bank card")]
    marked = [
        ["Shall I book it for them?", "yes ~ please do that now"],
        ["How can I help you today?", "I have lost my card"],
        ["Are you still there?", "yes"],
    ]
    dialogs = [*map(scenes.parse_marks, marked)]
    assert scenes.without_near_copies(dialogs, cases) == dialogs[2:]


def test_generated_dialogs_repeat_with_their_seed():
    dialogs = (scenes.generate("scene", seed) for seed in (0, 0, 1))
    first, again, other = (repr(list(islice(each, 20))) for each in dialogs)
    assert first == again != other


def test_each_copy_of_a_timed_dialog_has_every_silence_and_a_share_of_the_other_holds():
    turn = "OK. Right. Any pain? Or, um, a fever? Tell me."
    silences = [Pause(0, len("OK."), False, 1.2), Pause(0, len(turn), True, 0.4)]
    no_silence = Pause(0, len("OK. Right. Any pain? Or, um,"), False, 0.0)
    copies = with_sentence_holds(PausedDialog([turn], sorted([*silences, no_silence])), 2)
    assert [[turn[: p.offset].split()[-1] for p in copy.pauses] for copy in copies] == [
        ["OK.", "Right.", "um,", "me."],
        ["OK.", "pain?", "fever?", "me."],
    ]
    assert all([p.finished for p in copy.pauses] == [False] * 3 + [True] for copy in copies)
