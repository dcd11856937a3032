"""TurnGPT as a user turn stop strategy for Pipecat."""

import asyncio
from typing import Any

from pipecat.frames import frames
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.turns.user_stop import BaseUserTurnStopStrategy

from zoo.integrations.chat import Message
from zoo.integrations.endpointer import Endpointer
from zoo.integrations.turn_predictor import DEFAULT_MODEL, ModelSource, TurnPredictor

SPEECH_STARTED = (
    frames.VADUserStartedSpeakingFrame,
    frames.ProposedUserStartedSpeakingFrame,
    frames.UserStartedSpeakingFrame,
)
SPEECH_STOPPED = (
    frames.VADUserStoppedSpeakingFrame,
    frames.ProposedUserStoppedSpeakingFrame,
    frames.UserStoppedSpeakingFrame,
)


class TurnStopStrategy(BaseUserTurnStopStrategy):
    """Ends the user's turn once a pause has lasted for the model's `wait_seconds`.

    Args:
        model: A shipped model's name, a model folder's path, a loaded model or a TurnPredictor.
        context: The conversation. Without it, the model does not know what the bot has asked.
        **kwargs: The arguments of Pipecat's BaseUserTurnStopStrategy.

    Example:
        strategies = UserTurnStrategies(stop=[TurnStopStrategy(context=context)])
    """

    def __init__(
        self,
        model: ModelSource | TurnPredictor = DEFAULT_MODEL,
        *,
        context: LLMContext | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._context = LLMContext() if context is None else context
        self._endpointer = Endpointer(model, history=self._history)
        self.predictor = self._endpointer.predictor
        self._messages_before_turn = 0
        self._turn_open = False
        self._waiting: asyncio.Task[None] | None = None

    @property
    def decision_scheduled(self) -> bool:
        """Return whether a wait is running, which Pipecat's own timeout must not cut short."""
        return self._waiting is not None and self._endpointer.paused

    async def handle_user_turn_started(self) -> None:
        """Open a turn without words."""
        self._turn_open = True
        self._messages_before_turn = len(self._context.messages)
        self._endpointer.clear()

    async def handle_user_turn_stopped(self) -> None:
        """Stop waiting, whichever strategy has ended the turn."""
        self._turn_open = False
        if self._waiting is not None:
            waiting, self._waiting = self._waiting, None
            await self.cancel_task(waiting)

    async def cleanup(self) -> None:
        """Stop waiting, because the pipeline is shutting down."""
        await self.handle_user_turn_stopped()
        await super().cleanup()

    async def process_frame(self, frame: frames.Frame) -> None:
        """Follow voice activity and transcripts. The model and the wait run in another task."""
        endpointer = self._endpointer
        if isinstance(frame, frames.STTMetadataFrame):
            endpointer.transcript_timeout = frame.ttfs_p99_latency
        elif isinstance(frame, SPEECH_STARTED):
            endpointer.speech_started()
        elif isinstance(frame, SPEECH_STOPPED):
            endpointer.speech_stopped(getattr(frame, "stop_secs", 0.0))
        elif isinstance(frame, frames.InterimTranscriptionFrame) and frame.text.strip():
            endpointer.expect_transcript()
        elif isinstance(frame, frames.TranscriptionFrame):
            endpointer.add_transcript(frame.text, language=frame.language, complete=frame.finalized)
        else:
            return
        # Another strategy may keep the turn open after a report, and new speech voids that report.
        if self._turn_open and self._waiting is None:
            self._waiting = self.create_task(self._report_end())

    async def _report_end(self) -> None:
        await self._endpointer.wait_for_end()
        self._waiting = None  # the report calls handle_user_turn_stopped, which would cancel it
        await self.report_user_turn_stopped()

    def _history(self) -> list[Message]:
        """Return the context's standard messages, without the user's words of the open turn.

        Pipecat writes those words early when the LLM has a say in ending the turn.
        """
        return [
            message
            for index, message in enumerate(self._context.messages)
            if isinstance(message, dict)
            and "role" in message
            and (index < self._messages_before_turn or message["role"] != "user")
        ]
