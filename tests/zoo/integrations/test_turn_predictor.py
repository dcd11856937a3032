import asyncio
import multiprocessing
import os
import subprocess
import sys
import threading

import pytest

from tests.conversations import FALLBACK, LONG, SHORT, ScriptedModel, loaded
from zoo import ZooError
from zoo.integrations import Endpointer, TurnPrediction, TurnPredictor, turn_predictor
from zoo.integrations.chat import RECENT_CHARACTERS

NO_ANSWER = TurnPrediction(0, FALLBACK)


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def ask(predictor, *messages, **options):
    return asyncio.run(predictor.predict(messages, **{"timeout": 60, **options}))


@pytest.fixture(scope="module")
def turngpt(trained):
    return trained("turngpt")


def direct_answer(model, turns):
    (result,) = model.turns([{"turns": turns}], last_only=True)
    return pytest.approx((result["finished_prob"], result["wait_seconds"]), abs=1e-5)


def test_a_real_model_hears_only_the_speech_in_a_chat(turngpt):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    prediction = ask(
        loaded(turngpt.folder.path),
        {"role": "system", "content": "You repair bikes."},
        assistant("Hello."),
        {"role": "assistant", "tool_calls": [{"id": "1"}]},
        {"role": "tool", "content": '{"open": true}'},
        assistant(None),
        assistant("How can I help?"),
        user([image, {"type": "text", "text": "my bike"}]),
        user([image]),
        user("has a flat"),
        {"role": "developer", "content": "Be brief."},
    )
    answer = prediction.finished_prob, prediction.wait_seconds
    assert answer == direct_answer(turngpt, ["Hello. How can I help?", "my bike has a flat"])
    assert answer != direct_answer(turngpt, ["my bike has a flat"])


@pytest.mark.parametrize("first", [user, assistant])
def test_a_long_chat_keeps_its_first_speaker_and_its_end(first):
    model = ScriptedModel()
    predictor = loaded(model)
    rest = [(user if n % 2 else assistant)(f"is bike number {n} ready") for n in range(301)]
    for heard in ("my bike", "my bike has a flat tyre at the front"):
        ask(predictor, first("Hello"), *rest, user(heard))
    before, after = model.dialogs[-2:]
    assert after[0] == tuple(first("Hello").values())
    assert after[-51:-1] == [tuple(message.values()) for message in rest[-50:]]
    assert len(after) < 100
    assert before[:-1] == after[:-1]  # so the model can reuse its cache


def test_the_model_reads_a_bounded_part_of_any_chat():
    model = ScriptedModel()
    ask(loaded(model), *[assistant("word " * 10**6), user("yes " * 10**6)] * 1000)
    assert sum(len(text) for _, text in model.dialogs[-1]) == 3 * RECENT_CHARACTERS


@pytest.mark.parametrize(
    "messages", [[], [user("")], [assistant("Yes please")], [assistant("Yes please"), user(" ?")]]
)
def test_without_the_users_words_there_is_no_answer(messages):
    assert ask(loaded(ScriptedModel()), *messages) == NO_ANSWER


@pytest.mark.parametrize("language", [None, "", "en", "en-GB", "EN_us", "English", "multi"])
def test_english_and_unknown_languages_go_to_the_model(language):
    assert ask(loaded(ScriptedModel()), user("for"), language=language).wait_seconds == LONG


def test_other_languages_need_a_model_of_their_own():
    assert ask(loaded(ScriptedModel()), user("ja"), language="de-AT") == NO_ANSWER
    german = loaded(ScriptedModel(), languages="de", fallback_wait=2)
    assert ask(german, user("ja"), language="de-AT").wait_seconds == SHORT
    assert ask(german, user("yes"), language="en") == TurnPrediction(0, 2)


def test_the_loop_runs_while_the_model_loads(monkeypatch, notes):
    may_load = threading.Event()
    monkeypatch.setattr(turn_predictor, "load", lambda *_, **__: may_load.wait(60) and model)
    model = ScriptedModel()

    async def run():
        predictor = TurnPredictor("slow")
        early = await predictor.predict([user("for")], timeout=0.01)
        may_load.set()
        return early, await predictor.predict([user("for")], timeout=60)

    assert asyncio.run(run()) == (NO_ANSWER, TurnPrediction(0.05, LONG))
    assert "slow is still loading" in notes.text


@pytest.mark.skipif(sys.platform != "linux", reason="It forks.")
@pytest.mark.parametrize("is_slow", [False, True])
def test_a_fork_waits_for_the_load_or_else_the_child_loads_again(monkeypatch, is_slow):
    parent, forked, loaders = os.getpid(), threading.Event(), []

    def load(*_, **__):
        if os.getpid() == parent:
            forked.wait(60 if is_slow else 0.2)
        loaders.append(os.getpid())
        return ScriptedModel()

    def answer():
        sender.send((ask(predictor, user("for"), timeout=20), loaders))

    monkeypatch.setattr(turn_predictor, "load", load)
    monkeypatch.setattr(turn_predictor, "FORK_WAIT", 0 if is_slow else 60)
    predictor, context = TurnPredictor("slow"), multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(False)
    (child := context.Process(target=answer)).start()
    forked.set()
    assert receiver.poll(60)
    assert receiver.recv() == (TurnPrediction(0.05, LONG), [child.pid if is_slow else parent])
    assert ask(predictor, user("for")).wait_seconds == LONG
    child.join()


def test_the_loop_runs_while_the_model_is_stuck(notes):
    model, may_answer = ScriptedModel(), threading.Event()
    predictor = loaded(model, timeout=0.01)
    model.predict = lambda *_, **__: may_answer.wait(60)

    async def run():
        prediction = await predictor.predict([user("yes")])
        may_answer.set()
        return prediction

    assert asyncio.run(run()) == NO_ANSWER
    assert "did not answer in time" in notes.text


def test_a_failed_load_is_reported_and_tried_again(monkeypatch, notes):
    predictor = TurnPredictor("turngpt-eng")
    with pytest.raises(ZooError, match="Did you mean 'turngpt-en'"):
        asyncio.run(predictor.ready())
    assert ask(predictor, user("for")) == NO_ANSWER
    assert "turngpt-eng cannot be used for turn detection" in notes.text
    monkeypatch.setattr(turn_predictor, "load", lambda *_, **__: ScriptedModel())
    assert ask(predictor, user("for")).wait_seconds == LONG


def test_a_model_of_another_family_is_refused(shipped_segmenter):
    with pytest.raises(ZooError, match="'turns'"):
        loaded(shipped_segmenter)


def test_conversations_share_a_model_that_they_name(turngpt):
    path = turngpt.folder.path
    assert Endpointer(path).predictor is Endpointer(str(path)).predictor


@pytest.mark.parametrize("message", ["hello", {"speaker": "a", "text": "hello"}])
def test_anything_but_chat_messages_is_refused(message):
    with pytest.raises(ZooError, match="Expected chat messages"):
        ask(loaded(ScriptedModel()), message)


@pytest.mark.parametrize("value", [-1, float("nan"), None, "1"])
def test_a_bad_duration_is_refused(value):
    with pytest.raises(ZooError, match="fallback_wait must be a number of seconds"):
        TurnPredictor(ScriptedModel(), fallback_wait=value)


def test_the_package_imports_onnx_runtime_and_no_framework():
    code = "import sys, zoo.integrations; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "onnxruntime" in modules
    assert not modules & {"keras", "livekit", "pipecat", "sklearn", "tensorflow"}
