"""TurnGPT as a turn detector for LiveKit Agents."""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING

from zoo.errors import ZooError
from zoo.integrations.endpointer import TRANSCRIPT_TIMEOUT
from zoo.integrations.turn_predictor import (
    DEFAULT_MODEL,
    ModelSource,
    TurnPredictor,
    as_predictor,
    check_seconds,
)

if TYPE_CHECKING:
    from livekit.agents import (
        AgentSession,
        ChatContext,
        UserInputTranscribedEvent,
        UserStateChangedEvent,
    )

# LiveKit reads min_delay before a prediction and max_delay after it, so only max_delay can carry
# the model's wait. LiveKit uses it when the probability is below the threshold.
ALWAYS_MAX_DELAY = 1.01


class TurnDetector:
    """Implements LiveKit's protocol for turn detectors that read the chat context.

    That protocol chooses between two waits: the session's `min_delay` and its `max_delay`. After
    `attach`, the session waits for the model's `wait_seconds`, within those limits.

    Args:
        model: A shipped model's name, a model folder's path, a loaded model or a TurnPredictor.
        threshold: Without `attach`, the `finished_prob` below which LiveKit waits `max_delay`.
        transcript_timeout: With `attach`, the most seconds to wait for the transcript of speech
            that has ended.

    Example:
        detector = TurnDetector()
        session = AgentSession(stt=stt, llm=llm, turn_handling={"turn_detection": detector})
        detector.attach(session)
    """

    provider = "text-zoo"

    def __init__(
        self,
        model: ModelSource | TurnPredictor = DEFAULT_MODEL,
        *,
        threshold: float = 0.5,
        transcript_timeout: float = TRANSCRIPT_TIMEOUT,
    ) -> None:
        if not 0 <= threshold <= 1:
            raise ZooError(f"threshold must be from 0 to 1, but is {threshold!r}.")
        self.threshold = threshold
        self.transcript_timeout = check_seconds("transcript_timeout", transcript_timeout)
        self.predictor = as_predictor(model)
        self.model = self.predictor.name
        self._session: AgentSession | None = None
        self._wait: float | None = None  # while it stands in for the session's own max_delay
        self._own_max_delay = math.inf
        self._language: str | None = None
        self._speech_ended_at = self._transcribed_at = -math.inf

    def attach(self, session: AgentSession) -> None:
        """Let the model set the length of each of `session`'s waits."""
        if self._session is not None:
            raise ZooError("This TurnDetector is already attached. Make one for each session.")
        self._session = session
        session.on("user_state_changed", lambda event: self._on_user_state_changed(session, event))
        session.on("user_input_transcribed", self._on_user_input_transcribed)

    async def supports_language(self, language: str | None) -> bool:
        """Return whether LiveKit should ask for a prediction. If not, it waits `min_delay`."""
        if self._session is None:
            return self.predictor.supports_language(language)
        self._language = language  # another language gets the predictor's fallback wait
        return True

    async def unlikely_threshold(self, language: str | None) -> float:
        """Return the probability below which LiveKit waits `max_delay`."""
        return self.threshold if self._session is None else ALWAYS_MAX_DELAY

    async def predict_end_of_turn(
        self, chat_ctx: ChatContext, *, timeout: float | None = None
    ) -> float:
        """Return the probability that the user has finished, or 0 if the model gives no answer."""
        messages = [
            {"role": item.role, "content": item.text_content}
            for item in chat_ctx.items
            if item.type == "message"
        ]
        prediction = await self.predictor.predict(
            messages, language=self._language, timeout=timeout
        )
        if self._session is not None:
            self._set_wait(self._session, prediction.wait_seconds)
        return prediction.finished_prob

    def _set_wait(self, session: AgentSession, wait: float) -> None:
        if self._transcribed_at < self._speech_ended_at:  # the model has not seen the last words
            wait = max(wait, self.transcript_timeout)
        self._restore_max_delay(session)
        limits = session.options.endpointing
        wait = max(limits["min_delay"], min(wait, limits["max_delay"]))
        self._own_max_delay, self._wait = limits["max_delay"], wait
        session.update_options(endpointing_opts={"max_delay": wait})

    def _restore_max_delay(self, session: AgentSession) -> None:
        """Put the session's own `max_delay` back, unless the program has since set another."""
        if session.options.endpointing["max_delay"] == self._wait:
            session.update_options(endpointing_opts={"max_delay": self._own_max_delay})
        self._wait = None

    def _on_user_state_changed(self, session: AgentSession, event: UserStateChangedEvent) -> None:
        if event.old_state == "speaking":
            self._speech_ended_at = event.created_at  # which LiveKit dates back to the last sound
        elif event.new_state == "speaking":
            self._restore_max_delay(session)  # a handoff may bring another detector

    def _on_user_input_transcribed(self, event: UserInputTranscribedEvent) -> None:
        if event.transcript:
            self._transcribed_at = time.time() if event.is_final else -math.inf
