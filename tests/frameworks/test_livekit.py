"""Scripted calls through LiveKit's own AgentSession."""

import asyncio

import pytest
from livekit.agents import Agent, AgentSession, ChatContext, StopResponse, llm, stt, vad
from livekit.agents.voice.io import AudioInput

from tests.conversations import (
    CALLS,
    LONG,
    MEDIUM,
    VAD_SILENCE,
    Call,
    ScriptedModel,
    guide_code,
    loaded,
    one_turn,
    simulate,
)
from tests.frameworks.conftest import QUESTION
from zoo import ZooError
from zoo.integrations.livekit import TurnDetector

MIN_DELAY, MAX_DELAY = 0.2, 3.0


class ScriptedVAD(vad.VAD):
    def __init__(self):
        super().__init__(capabilities=vad.VADCapabilities(update_interval=0.1))
        self.events = asyncio.Queue()

    def stream(self):
        return ScriptedVADStream(self)


class ScriptedVADStream(vad.VADStream):
    async def _main_task(self):
        while True:
            self._event_ch.send_nowait(await self._vad.events.get())


class ScriptedSTT(stt.STT):
    def __init__(self):
        super().__init__(capabilities=stt.STTCapabilities(streaming=True, interim_results=True))
        self.events = asyncio.Queue()

    def stream(self, *, conn_options, **_):
        return ScriptedSTTStream(stt=self, conn_options=conn_options)

    async def _recognize_impl(self, *args, **options):
        raise NotImplementedError


class ScriptedSTTStream(stt.RecognizeStream):
    async def _run(self):
        while True:
            self._event_ch.send_nowait(await self._stt.events.get())


class NoAudio(AudioInput):
    async def __anext__(self):
        await asyncio.Future()


class Listener(Agent):
    def __init__(self, call, chat):
        super().__init__(instructions="You take bookings.", chat_ctx=chat)
        self.call = call

    async def on_user_turn_completed(self, turn_ctx, new_message):
        self.call.turn_ended(new_message.text_content)
        raise StopResponse


def session_with(detector, attach=True, **limits):
    def build():
        endpointing = {"min_delay": MIN_DELAY, "max_delay": MAX_DELAY, **limits}
        session = AgentSession(
            vad=ScriptedVAD(),
            stt=ScriptedSTT(),
            turn_handling={"turn_detection": detector, "endpointing": endpointing},
        )
        if attach:
            detector.attach(session)
        return session

    return build


def turns_in(steps, build_session, chat=None, silence_after=10):
    async def run():
        session, call = build_session(), Call()

        async def send(event, text=None, language="en"):
            if callable(event):
                event(session)
            elif text is None:
                kind = "start_of_speech" if event == "start" else "end_of_speech"
                silence = VAD_SILENCE if event == "stop" else 0
                session.vad.events.put_nowait(
                    vad.VADEvent(vad.VADEventType(kind), 0, 0, 0, silence)
                )
            else:
                kind = stt.SpeechEventType(f"{event}_transcript")
                words = [stt.SpeechData(language=language, text=text)]
                session.stt.events.put_nowait(stt.SpeechEvent(kind, alternatives=words))

        session.input.audio = NoAudio(label="scripted")
        async with session:
            await session.start(Listener(call, chat))
            await call.play(steps, send, silence_after)
        return call.turns

    return simulate(run())


@pytest.fixture
def model():
    return ScriptedModel()


@pytest.fixture
def detector(model):
    return TurnDetector(loaded(model))


@pytest.mark.parametrize("name", CALLS)
def test_an_attached_session_waits_as_long_as_the_model_says(name, detector):
    steps, turns = CALLS[name]
    assert turns_in(steps, session_with(detector)) == turns


@pytest.mark.parametrize(
    ("text", "language", "threshold", "wait"),
    [
        ("for two", "en-GB", 0.5, MIN_DELAY),
        ("for two", "en-GB", 0.7, MAX_DELAY),
        ("a table for", "multi", 0.5, MAX_DELAY),
        ("a table for", "de", 0.5, MIN_DELAY),
    ],
)
def test_the_protocol_alone_picks_one_of_two_waits(model, text, language, threshold, wait):
    session = session_with(TurnDetector(loaded(model), threshold=threshold), attach=False)
    steps = [(0, "start"), (1.1, "final", text, language), (1.2, "stop")]
    assert turns_in(steps, session) == [(1 + wait, text)]


@pytest.mark.parametrize(("text", "wait"), [("please", 0.5), ("two", MEDIUM), ("for", 2)])
def test_the_sessions_limits_hold(detector, text, wait):
    session = session_with(detector, min_delay=0.5, max_delay=2)
    assert turns_in(one_turn(text), session) == [(1 + wait, text)]


def test_a_short_wait_does_not_cap_the_next(detector):
    steps = [(1, "final", "yes please"), (4, "final", "a table for")]
    assert turns_in(steps, session_with(detector))[-1] == (4 + LONG, "a table for")


def test_a_later_detector_gets_the_sessions_own_max_delay(model, detector):
    other = TurnDetector(loaded(model))
    steps = [
        *one_turn("yes please"),
        (3, lambda session: session.update_options(turn_detection=other)),
        *[(4, "start"), (5.2, "stop"), (5.25, "final", "a table for")],
    ]
    assert turns_in(steps, session_with(detector))[-1] == (5 + MAX_DELAY, "a table for")


def test_the_program_can_change_max_delay_between_turns(detector):
    steps = [
        *one_turn("yes please"),
        (3, lambda session: session.update_options(endpointing_opts={"max_delay": 2})),
        *[(4, "start"), (5.2, "stop"), (5.25, "final", "a table for")],
    ]
    assert turns_in(steps, session_with(detector))[-1] == (5 + 2, "a table for")


def test_the_model_hears_only_the_speech_in_the_chat_context(model, detector):
    image = llm.ImageContent(image="data:image/png;base64,AAAA")
    chat = ChatContext()
    chat.add_message(role="developer", content="Be brief.")
    chat.add_message(role="user", content=[image, "Is this", "your menu?"])
    chat.add_message(role="user", content=[image])
    chat.insert(llm.FunctionCall(call_id="1", name="look", arguments="{}"))
    chat.insert(llm.FunctionCallOutput(call_id="1", output="a menu", is_error=False))
    chat.add_message(role="assistant", content="It is.")
    turns_in(one_turn("a table please"), session_with(detector), chat)
    assert model.dialogs[-1] == [
        ("user", "Is this\nyour menu?"),
        ("assistant", "It is."),
        ("user", "a table please"),
    ]


def test_a_failing_model_leaves_the_turn_to_silence(model, detector):
    model.predict = None
    wait = detector.predictor.fallback.wait_seconds
    assert turns_in(one_turn("yes please"), session_with(detector)) == [(1 + wait, "yes please")]


def test_a_session_closes_during_a_wait(detector, caplog):
    turns = turns_in(one_turn("a table for"), session_with(detector), silence_after=0.1)
    assert all(seconds < 1 + LONG for seconds, _ in turns)
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_a_detector_follows_one_session(detector):
    turns_in([], session_with(detector))
    with pytest.raises(ZooError, match="one for each session"):
        turns_in([], session_with(detector))


@pytest.mark.parametrize("text", ["I would like to book a", "What time do you close?"])
def test_the_guides_session_follows_the_shipped_model(shipped_wait, text):
    limits = {}

    def build():
        names = {"vad": ScriptedVAD(), "stt": ScriptedSTT(), "llm": None, "tts": None}
        exec(guide_code("LiveKit Agents"), names)
        limits.update(names["session"].options.endpointing)
        return names["session"]

    chat = ChatContext()
    chat.add_message(role="assistant", content=QUESTION)
    turns = turns_in([(0, "start"), (1.1, "final", text), (1.2, "stop")], build, chat)
    wait = min(max(shipped_wait(text), limits["min_delay"]), limits["max_delay"])
    assert turns == [(pytest.approx(1 + wait, abs=0.02), text)]
