"""Deciding when the user's turn is over, from voice activity, transcripts and a TurnGPT model."""

import asyncio
import contextlib
import math
from collections.abc import Callable, Sequence

from zoo.integrations.chat import Message
from zoo.integrations.turn_predictor import (
    DEFAULT_MODEL,
    ModelSource,
    TurnPredictor,
    as_predictor,
    check_seconds,
)

TRANSCRIPT_TIMEOUT = 1.0


class Endpointer:
    """Ends the user's turn once a pause has lasted as long as the model asks.

    It follows one conversation. Call its methods from the event loop's thread.

    Args:
        model: A shipped model's name, a model folder's path, a loaded model or a TurnPredictor.
        history: Returns the chat messages before the open turn. It is called at each pause.
        transcript_timeout: The most seconds to wait for the transcript of speech that has ended.

    Example:
        endpointer = Endpointer(history=lambda: messages)
        endpointer.add_transcript("A table for two, please.")
        heard = await endpointer.next_turn()
    """

    def __init__(
        self,
        model: ModelSource | TurnPredictor = DEFAULT_MODEL,
        *,
        history: Callable[[], Sequence[Message]] = tuple,
        transcript_timeout: float = TRANSCRIPT_TIMEOUT,
    ) -> None:
        self.transcript_timeout = check_seconds("transcript_timeout", transcript_timeout)
        self.predictor = as_predictor(model)
        self._history = history
        self._changed = asyncio.Event()
        self._speaking = False
        self._texts: list[str] = []
        self._language: str | None = None
        # These are times on the event loop's clock.
        self._speech_ended_at = self._silent_since = -math.inf
        self._interim_at = self._transcribed_at = -math.inf

    @property
    def transcript(self) -> str:
        """Return what the user has said in the open turn."""
        return " ".join(self._texts)

    @property
    def paused(self) -> bool:
        """Return whether the user has said something in this turn, and is now silent."""
        return bool(self._texts) and not self._speaking

    def speech_started(self) -> None:
        """Report that the user speaks, which ends any wait."""
        self._speaking = True
        self._changed.set()

    def speech_stopped(self, silence: float = 0.0) -> None:
        """Report that the user stopped `silence` seconds ago. That time counts towards the wait."""
        check_seconds("silence", silence)
        if self._speaking:
            self._speaking = False
            self._speech_ended_at = self._silent_since = _now() - silence
            self._changed.set()

    def expect_transcript(self) -> None:
        """Report an interim transcript, so that the turn stays open for the final one."""
        self._interim_at, self._transcribed_at = _now(), -math.inf
        self._changed.set()

    def add_transcript(
        self, text: str, *, language: str | None = None, complete: bool = True
    ) -> None:
        """Add a final transcript to the open turn.

        Args:
            text: The words since the last final transcript.
            language: The language that the recogniser reported.
            complete: False if the recogniser may send more words for the speech so far.
        """
        now = _now()
        if complete:
            self._transcribed_at = now
        if text := text.strip():
            self._texts.append(text)
            self._language = language or self._language
            if now > self._speech_ended_at + self.transcript_timeout:
                # No reported speech explains these words, so they may have only just been said.
                self._silent_since = now
        self._changed.set()

    async def next_turn(self) -> str:
        """Wait for the end of the user's turn, return its transcript and open the next turn."""
        await self.wait_for_end()
        transcript = self.transcript
        self.clear()
        return transcript

    async def wait_for_end(self) -> None:
        """Wait for the end of the user's turn, and keep its words. Cancelling loses nothing."""
        while True:
            self._changed.clear()
            deadline = await self._deadline() if self.paused else None
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await self._changed.wait()
            if not self._changed.is_set():
                return

    def clear(self) -> None:
        """Forget the words of the open turn."""
        self._texts, self._language = [], None
        self._changed.set()

    async def _deadline(self) -> float:
        """Return the time at which the turn ends, if nothing more is heard."""
        messages = [*self._history(), {"role": "user", "content": self.transcript}]
        prediction = await self.predictor.predict(messages, language=self._language)
        deadline = self._silent_since + prediction.wait_seconds
        heard_at = max(self._speech_ended_at, self._interim_at)
        if self._transcribed_at < heard_at:  # the model has not seen the last words yet
            return max(deadline, heard_at + self.transcript_timeout)
        return deadline


def _now() -> float:
    return asyncio.get_running_loop().time()
