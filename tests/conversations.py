"""A scripted turn model, scripted calls and a simulated clock, for tests of turn detection."""

import asyncio
import re
import selectors
import time
from pathlib import Path
from unittest import mock

from zoo import Model
from zoo.integrations import TurnPredictor

SHORT, MEDIUM, LONG, FALLBACK = 0.3, 1.2, 2.5, 1.5
VAD_SILENCE = 0.2  # what voice activity detection hears before it reports the end of speech


class ScriptedModel(Model):
    """Answers from the last word, and records the dialogs that it is asked about."""

    name = "scripted"

    def __init__(self):
        self.dialogs = []

    def predict(self, dialogs, task, last_only):
        (dialog,) = dialogs
        self.dialogs.append([(message["role"], message["content"]) for message in dialog])
        answers = {"for": (0.05, LONG), "two": (0.6, MEDIUM), "please": (1.0, SHORT)}
        prob, wait = answers.get(dialog[-1]["content"].split()[-1], (0.9, SHORT))
        return [{"finished_prob": prob, "wait_seconds": wait}]


def loaded(model, **options):
    predictor = TurnPredictor(model, **options)
    asyncio.run(predictor.ready())
    return predictor


# Each call is (seconds, event, text) steps, and the (seconds, transcript) of its turn ends. A
# "stop" comes VAD_SILENCE after the last sound. Transcripts may take up to a second.
CALLS = {
    "a finished turn": (
        [(0, "start"), (1.2, "stop"), (1.25, "final", "a table please")],
        [(1 + SHORT, "a table please")],
    ),
    "a doubtful turn": (
        [(0, "start"), (1.2, "stop"), (1.25, "final", "a table for two")],
        [(1 + MEDIUM, "a table for two")],
    ),
    "an unfinished turn": (
        [(0, "start"), (1.2, "stop"), (1.25, "final", "a table for")],
        [(1 + LONG, "a table for")],
    ),
    "a transcript before the stop": (
        [(0, "start"), (1.1, "final", "a table please"), (1.2, "stop")],
        [(1 + SHORT, "a table please")],
    ),
    "speech during the wait": (
        [
            *[(0, "start"), (1.2, "stop"), (1.25, "final", "a table for")],
            *[(3, "start"), (5.2, "stop"), (5.25, "final", "two please")],
        ],
        [(5 + SHORT, "a table for two please")],
    ),
    "a cough during the wait": (
        [(0, "start"), (1.2, "stop"), (1.25, "final", "a table for"), (3, "start"), (4.2, "stop")],
        [(4 + LONG, "a table for")],
    ),
    "a transcript after the wait": (
        [(0, "start"), (1.2, "stop"), (1.8, "final", "a table please")],
        [(1.8, "a table please")],
    ),
    "late words that change the answer": (
        [(0, "start"), (0.5, "final", "yes please"), (1.2, "stop"), (1.8, "final", "a table for")],
        [(1 + LONG, "yes please a table for")],
    ),
    "an interim transcript that stays so": (
        [(0, "start"), (0.5, "final", "yes please"), (0.9, "interim", "and"), (1.2, "stop")],
        [(2, "yes please")],
    ),
    "two turns": (
        [
            *[(0, "start"), (1.2, "stop"), (1.25, "final", "a table please")],
            *[(4, "start"), (5.2, "stop"), (5.25, "final", "for two")],
        ],
        [(1 + SHORT, "a table please"), (5 + MEDIUM, "for two")],
    ),
    "words without voice activity": ([(1, "final", "for two")], [(1 + MEDIUM, "for two")]),
    "noise without words": ([(0, "start"), (1.2, "stop"), (1.25, "final", "")], []),
    "punctuation without words": (
        [(0, "start"), (1.2, "stop"), (1.25, "final", "...")],
        [(1 + FALLBACK, "...")],
    ),
    "another language": (
        [(0, "start"), (1.2, "stop"), (1.25, "final", "einen Tisch bitte", "de")],
        [(1 + FALLBACK, "einen Tisch bitte")],
    ),
}


def one_turn(text):
    return [(0, "start"), (1.2, "stop"), (1.25, "final", text)]


class Call:
    """Plays steps at their times, and records when turns end."""

    def __init__(self):
        self.turns = []

    async def play(self, steps, send, silence_after=10):
        self.start = time.time()
        for seconds, *step in steps:
            await asyncio.sleep(self.start + seconds - time.time())
            await send(*step)
        await asyncio.sleep(silence_after)
        return self.turns

    def turn_ended(self, transcript):
        self.turns.append((round(time.time() - self.start, 2), transcript))


class SimulatedClock(selectors.DefaultSelector):
    """Skips the event loop's sleeps, unless a thread is at work, which takes no simulated time."""

    now = 0.0
    threads_at_work = 0

    def select(self, timeout=None):
        if self.threads_at_work or timeout is None:
            return super().select(0 if timeout == 0 else None)
        events = super().select(0)
        if not events:
            self.now += timeout
        return events


class SimulatedLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.clock = SimulatedClock()
        super().__init__(self.clock)

    def time(self):
        return self.clock.now

    def run_in_executor(self, *args):
        def finished(_):
            self.clock.threads_at_work -= 1

        future = super().run_in_executor(*args)
        self.clock.threads_at_work += 1
        future.add_done_callback(finished)
        return future


def simulate(coroutine):
    """Like asyncio.run, but sleeps take no real time, and times are exact on a busy machine."""
    with asyncio.Runner(loop_factory=SimulatedLoop) as runner:
        loop, start = runner.get_loop(), int(time.time())
        with mock.patch("time.time", lambda: start + loop.time()):
            return runner.run(coroutine)


def guide_code(heading):
    """Return the first Python block under a heading of the guide."""
    page = (Path(__file__).parents[1] / "docs/guides/voice-agents.md").read_text(encoding="utf-8")
    return re.search(rf"^## {heading}\n.*?```python\n(.*?)```", page, re.S | re.M)[1]
