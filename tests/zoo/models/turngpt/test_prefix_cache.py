"""Reusing the key-value cache of a dialog's unchanged start."""

import multiprocessing
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

import zoo
from tests.test_contract import assert_same
from zoo.models.turngpt import prefix_cache
from zoo.runtime.onnx_engine import OnnxBackend

WORDS = ["hello", "bike", "repairs", "do", "you", "fix", "brakes", "we", "close", "at", "noon"]


def transcripts(seed, count=25):
    """A dialog as it grows, with the revised and withdrawn words of a recogniser."""
    rng, turns = random.Random(seed), [["hello", "bike", "repairs"]]
    for _ in range(count):
        if (draw := rng.random()) < 0.2:
            turns.append([])
        elif draw < 0.4:
            del turns[-1][-rng.randint(1, 2) :]
        turns[-1].append(rng.choice(WORDS))
        yield [" ".join(turn) for turn in turns]


def ask(model, dialogs):
    return model.turns(dialogs, last_only=True, context_tokens=32)


@pytest.fixture
def model(trained):
    return zoo.load(trained("turngpt").folder.path, threads=1)


@pytest.fixture(scope="module")
def uncached(trained):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(OnnxBackend, "can_keep_outputs", lambda *_: False)
        return zoo.load(trained("turngpt").folder.path)


@pytest.fixture
def reads(model, monkeypatch):
    """The number of tokens that each pass of the network reads."""
    ask(model, ["hi"])
    sessions, seen = model.signatures.backend._sessions, []
    session = sessions["extend"]

    def record(inputs):
        seen.append(int((inputs["tokens"] >= 0).sum()))
        return session(inputs)

    monkeypatch.setitem(sessions, "extend", record)
    return seen


def test_dialogs_in_turn_in_batches_and_in_threads_get_the_uncached_answers(model, uncached):
    calls = [list(transcripts(seed)) for seed in range(6)]
    expected = [ask(uncached, call) for call in calls]
    for step, dialogs in enumerate(zip(*calls, strict=True)):
        assert_same(ask(model, [*dialogs, []])[:-1], [answers[step] for answers in expected])
    with ThreadPoolExecutor(6) as pool:
        found = pool.map(lambda call: [ask(model, [dialog])[0] for dialog in call], calls)
        assert_same(list(found), expected)


def test_one_more_word_reads_only_itself_also_beyond_the_context(model, reads):
    for count in range(3, 90):
        for opening in ("hello", "we"):  # two dialogs at once
            ask(model, [[opening, " ".join(["a"] * count)]])
    # The first token moves every nine tokens, and then the rest may be read again.
    assert reads.count(1) >= 0.85 * len(reads) and max(reads) <= 32


def test_a_long_dialog_does_not_crowd_out_another(model, reads, monkeypatch):
    monkeypatch.setattr(prefix_cache, "MAX_DIALOGS", 2)
    words = random.Random(0).choices(WORDS, k=60)
    for dialog in ["we do", *(" ".join(words[:n]) for n in range(1, 60)), "we do"]:
        ask(model, [dialog])
    assert reads[-1] == 1


@pytest.mark.parametrize(("limit", "value"), [("MAX_DIALOGS", 3), ("MAX_BYTES", 60_000)])
def test_the_oldest_dialogs_are_forgotten(model, reads, monkeypatch, limit, value):
    monkeypatch.setattr(prefix_cache, limit, value)
    dialogs = [[word, "do you fix brakes"] for word in WORDS]
    for dialog in (*dialogs, dialogs[-1], dialogs[0]):
        ask(model, [dialog])
    assert reads[-2:] == [1, reads[0]]


def test_a_forked_child_and_a_pickled_copy_go_on_with_a_dialog(model, uncached):
    *before, last = transcripts(0)
    ask(model, before[-1:])
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(False)
    child = context.Process(target=lambda: sender.send(ask(model, [last])))
    child.start()
    assert receiver.poll(60)
    assert_same(receiver.recv(), ask(uncached, [last]))
    child.join()
    assert_same(ask(pickle.loads(pickle.dumps(model)), [last]), ask(uncached, [last]))
