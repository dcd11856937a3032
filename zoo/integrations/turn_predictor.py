"""Asking a TurnGPT model from asynchronous code, without blocking the event loop."""

import asyncio
import functools
import logging
import math
import os
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path

# A load uses filelock, whose fork handlers fail if it is imported while a fork waits.
import filelock  # noqa: F401

# Importing a native library holds the GIL, so the loading thread would stall the event loop.
import ml_dtypes  # noqa: F401

import zoo.runtime.onnx_engine
import zoo.tokenizers.library  # noqa: F401
from zoo.errors import ZooError
from zoo.integrations.chat import Message, recent_speech
from zoo.model import Model, load
from zoo.runtime.options import Runtime

log = logging.getLogger(__name__)

DEFAULT_MODEL = "turngpt-en"
# Recognisers give these tags when they do not know the language.
UNKNOWN_LANGUAGES = ("", "auto", "mul", "multi", "und", "unknown")
FORK_WAIT = 10.0  # the most seconds that a fork waits for models to load

ModelSource = str | os.PathLike[str] | Model

_loads_in_progress: set[Future[Model]] = set()


@dataclass(frozen=True)
class TurnPrediction:
    """The probability that the user has finished, and the silence to wait for before replying."""

    finished_prob: float
    wait_seconds: float


class TurnPredictor:
    """Runs a TurnGPT model in threads. Any number of conversations can share one predictor.

    The constructor returns at once, and the model loads in the background. A fork waits up to ten
    seconds for that. If the load takes longer, the child starts it again.

    Args:
        model: A shipped model's name, a model folder's path or a loaded model.
        runtime: The runtime, as in `zoo.load`.
        languages: The languages that the model knows, as recognisers name them.
        timeout: The most seconds that a prediction may take.
        fallback_wait: The silence to wait for when the model gives no answer.

    Example:
        predictor = TurnPredictor(runtime="int8")
        prediction = await predictor.predict([{"role": "user", "content": "I'd like a"}])
    """

    def __init__(
        self,
        model: ModelSource = DEFAULT_MODEL,
        *,
        runtime: Runtime | None = None,
        languages: str | Iterable[str] = ("en", "eng", "english"),
        timeout: float = 1.0,
        fallback_wait: float = 1.5,
    ) -> None:
        self.name = model.name if isinstance(model, Model) else Path(model).name
        tags = [languages] if isinstance(languages, str) else languages
        self.languages = frozenset(map(_base_language, tags))
        self.timeout = check_seconds("timeout", timeout)
        self.fallback = TurnPrediction(0.0, check_seconds("fallback_wait", fallback_wait))
        self._source, self._runtime = model, runtime
        self._start_loading()

    async def ready(self) -> None:
        """Wait until the model has loaded, and raise the error if it could not."""
        await self._model()

    def supports_language(self, language: str | None) -> bool:
        """Return whether a tag such as "en-GB" names a language of the model, or none at all."""
        base = _base_language(language or "")
        return base in self.languages or base in UNKNOWN_LANGUAGES

    async def predict(
        self,
        messages: Sequence[Message],
        *,
        language: str | None = None,
        timeout: float | None = None,
    ) -> TurnPrediction:
        """Judge a pause after the last of `messages`, which is what the user has said so far.

        The answer is `fallback` if the user has said nothing or speaks another language. It is
        also `fallback`, with a log message, if the model fails or is late: the call must go on.

        Args:
            messages: Chat messages with a "role" and a "content", oldest first.
            language: The language that the recogniser reported.
            timeout: Overrides the predictor's `timeout`.
        """
        dialog = recent_speech(messages)
        if not dialog or dialog[-1]["role"] != "user" or not self.supports_language(language):
            return self.fallback
        try:
            async with asyncio.timeout(self.timeout if timeout is None else timeout):
                return await asyncio.to_thread(_predict, await self._model(), dialog)
        except TimeoutError:
            state = "did not answer in time" if self._loading.done() else "is still loading"
            log.warning("%s %s, so silence alone ends this turn.", self.name, state)
        except Exception:
            log.exception("%s failed, so silence alone ends this turn.", self.name)
        return self.fallback

    async def _model(self) -> Model:
        if not self._loading.done() and self._loading_process != os.getpid():
            self._start_loading()  # a fork does not copy the thread that was loading
        elif self._loading.done() and self._loading.exception():
            self._start_loading()  # the cause may have passed, as with a broken download
        return await asyncio.wrap_future(self._loading)

    def _start_loading(self) -> None:
        loading: Future[Model] = Future()
        loading.set_running_or_notify_cancel()  # from here on, a caller's timeout cannot cancel it
        self._loading, self._loading_process = loading, os.getpid()
        _loads_in_progress.add(loading)
        loading.add_done_callback(_loads_in_progress.discard)
        threading.Thread(target=self._load, args=[loading], name=f"load {self.name}").start()

    def _load(self, loading: Future[Model]) -> None:
        try:
            model = self._source
            if not isinstance(model, Model):
                # One thread leaves the other cores to the audio. TensorFlow takes no such limit.
                threads = None if self._runtime == "savedmodel" else 1
                model = load(model, runtime=self._runtime, threads=threads)
            elif self._runtime:
                model = model.on(self._runtime)
            _predict(model, [{"role": "user", "content": "Hello"}])  # the first call is slow
        except Exception as error:
            log.error("%s cannot be used for turn detection: %s", self.name, error)
            loading.set_exception(error)
        else:
            loading.set_result(model)


def _wait_for_loads() -> None:
    """Delay a fork, whose child could never use a module that a load had half imported."""
    wait(_loads_in_progress.copy(), FORK_WAIT)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_wait_for_loads, after_in_child=_loads_in_progress.clear)

_predictor_by_name = functools.cache(TurnPredictor)


def as_predictor(model: ModelSource | TurnPredictor) -> TurnPredictor:
    """Return a predictor for `model`. A name or a path is loaded only once in a process."""
    if isinstance(model, TurnPredictor):
        return model
    if isinstance(model, Model):
        return TurnPredictor(model)
    return _predictor_by_name(os.fspath(model))


def check_seconds(name: str, value: float) -> float:
    """Return `value`, or raise an error if it is not a duration."""
    if not (isinstance(value, int | float) and 0 <= value < math.inf):
        raise ZooError(f"{name} must be a number of seconds, 0 or more, but is {value!r}.")
    return value


def _predict(model: Model, dialog: list[dict[str, str]]) -> TurnPrediction:
    (result,) = model.predict([dialog], "turns", last_only=True)
    return TurnPrediction(result["finished_prob"], result["wait_seconds"])


def _base_language(tag: str) -> str:
    return tag.lower().replace("_", "-").partition("-")[0]
