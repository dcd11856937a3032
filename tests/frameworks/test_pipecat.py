"""Scripted calls through a Pipecat pipeline and its user aggregator."""

import asyncio

import pytest
from loguru import logger
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext, LLMSpecificMessage
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.transcriptions.language import Language
from pipecat.turns.user_start import MinWordsUserTurnStartStrategy
from pipecat.turns.user_stop import (
    LLMTurnCompletionUserTurnStopStrategy,
    SpeechTimeoutUserTurnStopStrategy,
)
from pipecat.turns.user_turn_strategies import (
    StrategyMode,
    UserTurnStrategies,
    UserTurnStrategiesParams,
)
from pipecat.workers.runner import WorkerRunner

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
from tests.frameworks.conftest import QUESTION
from zoo.integrations.pipecat import TurnStopStrategy


@pytest.fixture(autouse=True)
def no_complaints():
    """Pipecat logs a strategy's exceptions and leftover tasks, and does not raise them."""
    complaints = []
    sink = logger.add(complaints.append, level="WARNING")
    yield
    logger.remove(sink)
    assert not complaints


@pytest.fixture
def model():
    return ScriptedModel()


def as_frame(event, text=None, language="en-US"):
    if isinstance(event, frames.Frame):
        return event
    if event == "start":
        return frames.VADUserStartedSpeakingFrame()
    if event == "stop":
        return frames.VADUserStoppedSpeakingFrame(stop_secs=VAD_SILENCE)
    if event == "interim":
        return frames.InterimTranscriptionFrame(text, "caller", "")
    final = event == "final"
    return frames.TranscriptionFrame(text, "caller", "", Language(language), finalized=final)


def aggregator_with(model, messages=(), start=None, others=(), **params):
    def build():
        context = LLMContext(list(messages))
        stop = [TurnStopStrategy(predictor, context=context), *others]
        strategies = UserTurnStrategies(start=start, stop=stop)
        user_params = LLMUserAggregatorParams(user_turn_strategies=strategies, **params)
        return LLMContextAggregatorPair(context, user_params=user_params).user()

    predictor = loaded(model)
    return build


def turns_in(steps, build_aggregator, silence_after=10):
    async def run():
        aggregator, call, started = build_aggregator(), Call(), asyncio.Event()
        worker = PipelineWorker(Pipeline([aggregator]), enable_rtvi=False)
        worker.add_event_handler("on_pipeline_started", lambda *_: started.set())

        @aggregator.event_handler("on_user_turn_stopped")
        def record(_, strategy, message):
            if message.content:
                call.turn_ended(message.content)

        async def play():
            await started.wait()
            await call.play(steps, lambda *step: worker.queue_frame(as_frame(*step)), silence_after)
            await worker.cancel()

        runner = WorkerRunner(handle_sigint=False)
        await runner.add_workers(worker)
        await asyncio.gather(runner.run(), play())
        return call.turns

    return simulate(run())


@pytest.mark.parametrize("name", CALLS)
def test_a_pipeline_waits_as_long_as_the_model_says(name, model):
    steps, turns = CALLS[name]
    assert turns_in(steps, aggregator_with(model)) == turns


def test_a_recogniser_that_never_finalises_gets_its_stated_latency(model):
    latency = frames.STTMetadataFrame(service_name="stt", ttfs_p99_latency=0.6)
    steps = [(0, latency), (0, "start"), (1.2, "stop"), (1.25, "open", "yes please")]
    assert turns_in(steps, aggregator_with(model)) == [(1.6, "yes please")]


def test_a_recognisers_own_voice_activity_counts(model):
    steps = [
        (0, frames.ProposedUserStartedSpeakingFrame()),
        (0.5, "final", "yes please"),
        (4, frames.ProposedUserStoppedSpeakingFrame()),
        (4.1, "final", "a table for"),
    ]
    assert turns_in(steps, aggregator_with(model)) == [(4 + LONG, "yes please a table for")]


def test_pipecats_timeout_does_not_cut_a_wait_short(model):
    aggregator = aggregator_with(model, user_turn_stop_timeout=1)
    assert turns_in(one_turn("a table for"), aggregator) == [(1 + LONG, "a table for")]


def test_a_turn_that_a_transcript_starts_keeps_its_silence(model):
    aggregator = aggregator_with(model, start=[MinWordsUserTurnStartStrategy(min_words=2)])
    assert turns_in(one_turn("yes please"), aggregator) == [(1 + SHORT, "yes please")]


def test_it_decides_again_when_another_strategy_kept_the_turn_open(model):
    slow = SpeechTimeoutUserTurnStopStrategy(user_speech_timeout=1)
    steps = [*one_turn("yes please"), (2, "start"), (3.2, "stop"), (3.25, "final", "a table for")]
    turns = turns_in(steps, aggregator_with(model, others=[slow]))
    assert turns == [(3 + LONG, "yes please a table for")]


def test_a_turn_that_another_strategy_ended_leaves_nothing_behind(model):
    aggregator = aggregator_with(
        model,
        others=[SpeechTimeoutUserTurnStopStrategy(user_speech_timeout=1)],
        user_turn_strategies_params=UserTurnStrategiesParams(stop_mode=StrategyMode.FIRST),
    )
    steps = [*one_turn("a table for"), (3, "start"), (4.2, "stop"), (4.25, "final", "two please")]
    assert turns_in(steps, aggregator) == [(2.2, "a table for"), (4 + SHORT, "two please")]
    assert model.dialogs[-1] == [("user", "a table for"), ("user", "two please")]


def test_words_that_the_llm_has_judged_are_not_heard_twice(model):
    aggregator = aggregator_with(model, others=[LLMTurnCompletionUserTurnStopStrategy()])
    steps = [*one_turn("yes please"), (2, "start"), (3.2, "stop"), (3.25, "final", "for two")]
    turns_in(steps, aggregator)
    assert model.dialogs[-1] == [("user", "yes please for two")]


def test_the_model_hears_only_the_speech_in_the_context(model):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [image, {"type": "text", "text": "Is this your menu?"}]},
        LLMSpecificMessage(llm="anthropic", message={"type": "thought", "text": "It is a menu."}),
        {"role": "assistant", "tool_calls": [{"id": "1", "type": "function"}]},
        {"role": "tool", "tool_call_id": "1", "content": "a menu"},
        {"role": "assistant", "content": "It is."},
    ]
    turns_in(one_turn("a table please"), aggregator_with(model, messages))
    assert model.dialogs[-1] == [
        ("user", "Is this your menu?"),
        ("assistant", "It is."),
        ("user", "a table please"),
    ]


def test_a_pipeline_is_cancelled_during_a_wait(model):
    turns = turns_in(one_turn("a table for"), aggregator_with(model), silence_after=0.1)
    assert turns == [(1.35, "a table for")]  # Pipecat hands over what it has


@pytest.mark.parametrize("text", ["I would like to book a", "What time do you close?"])
def test_the_guides_aggregator_follows_the_shipped_model(shipped_wait, text):
    def build():
        names = {"vad": None}
        exec(guide_code("Pipecat"), names)
        names["context"].add_message({"role": "assistant", "content": QUESTION})
        return names["aggregators"].user()

    turns = turns_in([(0, "start"), (1.1, "final", text), (1.2, "stop")], build)
    assert turns == [(pytest.approx(1 + max(shipped_wait(text), VAD_SILENCE), abs=0.02), text)]
