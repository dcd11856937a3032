import asyncio

import pytest

from tests.conversations import (
    CALLS,
    LONG,
    SHORT,
    VAD_SILENCE,
    Call,
    ScriptedModel,
    guide_code,
    loaded,
    one_turn,
    simulate,
)
from zoo import ZooError
from zoo.integrations import Endpointer


def turns_in(steps, endpointer):
    call = Call()

    async def send(event, text=None, language=None):
        {
            "start": endpointer.speech_started,
            "stop": lambda: endpointer.speech_stopped(VAD_SILENCE),
            "interim": endpointer.expect_transcript,
            "final": lambda: endpointer.add_transcript(text, language=language),
        }[event]()

    async def listen():
        while True:
            call.turn_ended(await endpointer.next_turn())

    async def run():
        async with asyncio.TaskGroup() as tasks:
            listening = tasks.create_task(listen())
            await call.play(steps, send)
            listening.cancel()

    simulate(run())
    return call.turns


@pytest.mark.parametrize("name", CALLS)
def test_turns_end_when_the_model_says(name):
    steps, turns = CALLS[name]
    assert turns_in(steps, Endpointer(loaded(ScriptedModel()))) == turns


def test_an_old_noise_does_not_start_the_silence_of_later_words():
    steps = [(0, "start"), (1.2, "stop"), (6, "final", "a table for")]
    assert turns_in(steps, Endpointer(loaded(ScriptedModel()))) == [(6 + LONG, "a table for")]


def test_without_voice_activity_each_transcript_restarts_the_silence():
    steps = [(1, "final", "a table"), (1.2, "final", "for")]
    assert turns_in(steps, Endpointer(loaded(ScriptedModel()))) == [(1.2 + LONG, "a table for")]


def test_an_interim_transcript_in_a_pause_keeps_the_turn_open():
    steps = [*one_turn("yes please"), (1.28, "interim", "and"), (2, "final", "a table for")]
    turns = turns_in(steps, Endpointer(loaded(ScriptedModel())))
    assert turns == [(1 + LONG, "yes please a table for")]


def test_the_history_is_read_at_the_pause():
    model, messages = ScriptedModel(), []
    endpointer = Endpointer(loaded(model), history=lambda: messages)
    messages.append({"role": "assistant", "content": "How many?"})
    turns_in(one_turn("two"), endpointer)
    assert model.dialogs[-1] == [("assistant", "How many?"), ("user", "two")]


def test_a_cancelled_wait_loses_neither_words_nor_time():
    endpointer = Endpointer(loaded(ScriptedModel()))

    async def run():
        endpointer.add_transcript("a table for")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(endpointer.next_turn(), SHORT)
        return await endpointer.next_turn(), asyncio.get_running_loop().time()

    assert simulate(run()) == ("a table for", pytest.approx(LONG))


def test_speech_during_a_prediction_voids_it():
    class Interrupted(ScriptedModel):
        def predict(self, *args, **options):
            if self.dialogs:  # after the warm-up
                self.loop.call_soon_threadsafe(endpointer.speech_started)
            return super().predict(*args, **options)

    model = Interrupted()
    endpointer = Endpointer(loaded(model))

    async def run():
        model.loop = asyncio.get_running_loop()
        endpointer.add_transcript("yes please")
        await asyncio.sleep(2 * SHORT)  # so the wait is already over when the model answers
        await asyncio.wait_for(endpointer.next_turn(), 60)

    with pytest.raises(TimeoutError):
        simulate(run())


def test_a_negative_silence_is_refused():
    with pytest.raises(ZooError, match="silence must be a number of seconds"):
        Endpointer(ScriptedModel()).speech_stopped(-1)


def test_the_guides_loop_replies_once_to_the_whole_turn(monkeypatch, capsys):
    predictor = loaded(ScriptedModel())
    monkeypatch.setattr("zoo.integrations.TurnPredictor", lambda: predictor)
    monkeypatch.setattr(asyncio, "run", simulate)
    exec(guide_code("Without a framework"), {})
    assert capsys.readouterr().out == "Reply to: I'd like to book a table for two people please\n"
