"""OpenAI's completions API, for the models that generate text."""

import time
import uuid
from collections.abc import Generator, Iterator, Sequence
from typing import Annotated, Any

import numpy as np
from flask import Blueprint, Response
from pydantic import BaseModel, Field

from serving.bodies import MAX_BODY_BYTES, check_characters, check_size, read_body
from serving.calls import Call, event_stream, served_models
from serving.responses import json_response
from serving.versions import Version
from zoo import ZooError
from zoo.decoding.options import MAX_NEW_TOKENS, MAX_SEQUENCES, MAX_STOP_LENGTH, MAX_STOP_STRINGS
from zoo.family import Completion, ModelSpec, Signatures, Task
from zoo.inputs import check_inputs

routes = Blueprint("openai", __name__)

LOWEST_TEMPERATURE = 1e-3

Stop = Annotated[str, Field(min_length=1, max_length=MAX_STOP_LENGTH)]


# These two classes have no docstrings, because pydantic would publish them in /openapi.json.
class StreamOptions(BaseModel, extra="forbid"):
    include_usage: bool | None = None
    include_obfuscation: bool | None = Field(None, description="Only false.")


class CompletionRequest(BaseModel, extra="forbid"):
    model: str
    prompt: str | Annotated[list[str], Field(min_length=1, fail_fast=True)] | None = None
    max_tokens: int | None = Field(None, ge=0, le=MAX_NEW_TOKENS)
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    n: int | None = Field(None, ge=1, le=MAX_SEQUENCES)
    stop: (
        Stop | Annotated[list[Stop], Field(max_length=MAX_STOP_STRINGS, fail_fast=True)] | None
    ) = None
    seed: int | None = None
    echo: bool | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    user: str | None = Field(None, description="A label for the caller's own use.")
    # These three are Text Zoo's additions to OpenAI's API.
    top_k: int | None = Field(None, ge=0)
    repetition_penalty: float | None = None
    no_repeat_ngram_size: int | None = None
    # Many clients always send these, with values that ask for nothing.
    best_of: int | None = Field(None, description="Only 1, or the same as n.")
    frequency_penalty: float | None = Field(None, description="Only 0.")
    presence_penalty: float | None = Field(None, description="Only 0.")
    logit_bias: dict[str, Any] | None = Field(None, description="Only {}.")
    logprobs: int | None = Field(None, description="Only null.")
    suffix: str | None = Field(None, description='Only "".')

    def refuse_unsupported(self) -> None:
        """Raise `ZooError` if the request asks for an OpenAI feature that is not implemented."""
        names = ("frequency_penalty", "presence_penalty", "logit_bias", "suffix")
        asked = {
            **{name: getattr(self, name) for name in names},
            "logprobs": self.logprobs is not None,
            "include_obfuscation": self.stream_options and self.stream_options.include_obfuscation,
            "best_of": self.best_of not in (None, self.n or 1),
            "n above 1 in a stream": self.stream and self.n not in (None, 1),
            "stream_options without stream": self.stream_options and not self.stream,
        }
        for name, value in asked.items():
            if value:
                raise ZooError(f"{name} is not supported. Leave it out.")

    def options(self) -> dict[str, Any]:
        """Translate OpenAI's parameters into the generation task's options."""
        temperature = 1.0 if self.temperature is None else self.temperature
        sample = temperature >= LOWEST_TEMPERATURE and self.top_p != 0
        sampling = {"temperature": temperature, "top_p": self.top_p or 1.0, "top_k": self.top_k}
        options = {
            "max_new_tokens": 16 if self.max_tokens is None else max(self.max_tokens, 1),
            "do_sample": sample,
            **(sampling if sample else {}),
            "num_beams": 1,
            "num_return_sequences": (self.n or 1) if sample else 1,
            "stop_strings": [self.stop] if isinstance(self.stop, str) else self.stop,
            "seed": self.seed and self.seed % 2**63,
            "repetition_penalty": self.repetition_penalty,
            "no_repeat_ngram_size": self.no_repeat_ngram_size,
        }
        return {name: value for name, value in options.items() if value is not None}


def generating_task(spec: ModelSpec) -> Task | None:
    """Return the model's first task that completes prompts, or None if it has none."""
    return next((task for task in spec.tasks.values() if task.complete), None)


def model_object(name: str, version: Version | None) -> dict[str, Any]:
    """Describe a model in the format of OpenAI's model object."""
    created = version.created if version else 0
    return {"id": name, "object": "model", "created": created, "owned_by": "text-zoo"}


@routes.get("/v1/models")
def models() -> dict[str, Any]:
    """List the loaded models that generate text, in OpenAI's format."""
    listed = [
        model_object(name, version)
        for name, served in served_models().items()
        if (version := served.current) and generating_task(version.spec)
    ]
    return {"object": "list", "data": listed}


@routes.post("/v1/completions")
def completions() -> Response:
    """Complete the request's prompts, and answer in OpenAI's format as JSON or as a stream."""
    body = read_body(CompletionRequest)
    body.refuse_unsupported()
    call = Call(body.model)
    task = generating_task(call.version.spec)
    if not (task and task.complete):
        raise ZooError(f"model: {body.model} generates no text. /v1/models lists those that do.")
    options: Any = task.options.parse(body.options())
    prompts = body.prompt if isinstance(body.prompt, list) else [body.prompt or ""]
    check_size(len(prompts), {**dict(options), "num_return_sequences": body.n or 1})
    prompts = check_inputs(task, prompts, "prompt")
    if body.echo:  # each choice repeats its prompt
        check_characters(task, list(map(len, prompts)), MAX_BODY_BYTES // (body.n or 1))
    head: dict[str, Any] = {
        "id": f"cmpl-{uuid.uuid4().hex}",
        "object": "text_completion",
        "created": int(time.time()),
        "model": body.model,
    }
    if body.stream:
        if body.stream_options and body.stream_options.include_usage:
            head["usage"] = None  # until the last chunk
        return event_stream(
            head | chunk for chunk in _stream_chunks(call, task, prompts, options, body)
        )

    complete = _count_only if body.max_tokens == 0 else task.complete
    generated = call.run(task, complete, prompts, options)
    copies = 1 if options.do_sample else body.n or 1  # greedy texts would all be the same
    choices: list[dict[str, Any]] = []
    for prompt, each in zip(prompts, generated, strict=True):
        for text, ended in [*zip(each.texts, each.ended, strict=True)] * copies:
            shown = before_stop(text, options.stop_strings)
            reason = "stop" if ended or shown != text else "length"
            choices.append(_choice(len(choices), prompt * bool(body.echo) + shown, reason))
    return json_response({**head, "choices": choices, "usage": _usage(generated, copies)})


def _count_only(signatures: Signatures, prompts: list[str], options: Any) -> list[Completion]:
    """Return empty completions with each prompt's token count, as `max_tokens=0` asks."""
    prompt = signatures["encode"](text=np.array(prompts, object))
    sizes = prompt.get("prompt_size", (prompt["prompt_history"] >= 0).sum(1))
    n = options.num_return_sequences
    return [Completion([""] * n, [0.0] * n, [0] * n, [False] * n, int(size)) for size in sizes]


def _stream_chunks(
    call: Call, task: Task, prompts: list[str], options: Any, body: CompletionRequest
) -> Iterator[dict[str, Any]]:
    """Yield a streamed completion's chunks, prompt by prompt, and then the usage if requested."""

    def stream(prompt: str) -> Generator[str, None, Completion]:
        if body.max_tokens == 0:
            return call.run(task, _count_only, [prompt], options)[0]
        return (yield from call.stream(task, prompt, options))

    generated, stops = [], options.stop_strings
    for index, prompt in enumerate(prompts):
        pieces, echo = without_stop(stream(prompt), stops), prompt * bool(body.echo)
        try:
            while True:
                yield {"choices": [_choice(index, echo + next(pieces), None)]}
                echo = ""
        except StopIteration as stop:
            each: Completion = stop.value
        generated.append(each)
        stopped = any(each.ended) or any(s in text for s in stops for text in each.texts)
        yield {"choices": [_choice(index, echo, "stop" if stopped else "length")]}
    if body.stream_options and body.stream_options.include_usage:
        yield {"choices": [], "usage": _usage(generated)}


def before_stop(text: str, stops: Sequence[str]) -> str:
    """Return `text` up to its earliest stop string, or all of it if it has none."""
    return text[: min((text.find(stop) for stop in stops if stop in text), default=len(text))]


def without_stop(
    pieces: Generator[str, None, Completion], stops: Sequence[str]
) -> Generator[str, None, Completion]:
    """Yield the streamed text up to its first stop string, and return the `Completion`.

    Text that could be the start of a stop string is buffered until that is known.
    """
    buffered = ""
    try:
        while True:
            buffered += next(pieces)
            starts = (
                i
                for i in range(len(buffered))
                if any(s.startswith(buffered[i:][: len(s)]) for s in stops)
            )
            if safe := next(starts, len(buffered)):
                yield buffered[:safe]
                buffered = buffered[safe:]
    except StopIteration as stop:
        if rest := before_stop(buffered, stops):
            yield rest
        return stop.value


def _choice(index: int, text: str, reason: str | None) -> dict[str, Any]:
    """Build one entry of OpenAI's `choices` list. `reason` is the finish reason."""
    return {"index": index, "text": text, "logprobs": None, "finish_reason": reason}


def _usage(generated: Sequence[Completion], copies: int = 1) -> dict[str, int]:
    """Build OpenAI's token counts. Each generated text counts `copies` times."""
    read = sum(each.prompt_tokens for each in generated)
    new = copies * sum(sum(each.new_tokens) for each in generated)
    return {"prompt_tokens": read, "completion_tokens": new, "total_tokens": read + new}
