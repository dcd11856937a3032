"""OpenAI's completions API, for the models that generate text."""

import time
import uuid
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from flask import Blueprint, Response

from serving.bodies import MAX_BODY_BYTES, check_characters, check_size, read_body
from serving.calls import Call, event_stream, served_models
from serving.responses import json_response
from serving.routes import openai_tokens
from serving.routes.openai_request import CompletionRequest
from serving.versions import Version
from zoo import ZooError
from zoo.decoding.options import GenerateOptions
from zoo.family import Completion, ModelSpec, Prompt, Signatures, Task
from zoo.inputs import check_inputs

routes = Blueprint("openai", __name__)

CHARACTERS_PER_TOKEN = 4  # about, so that a prompt of ids costs what its text would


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
    if (body.has_ids or body.logprobs is not None) and not call.version.spec.token_bytes:
        raise ZooError(f"{body.model} takes neither logprobs nor a prompt of token ids.")
    job = _Completions(call, task, body)
    head: dict[str, Any] = {
        "id": f"cmpl-{uuid.uuid4().hex}",
        "object": "text_completion",
        "created": int(time.time()),
        "model": body.model,
    }
    if not body.stream:
        choices = job.choices(range(len(job.prompts)))
        return json_response({**head, "choices": choices, "usage": job.usage()})
    if body.stream_options and body.stream_options.include_usage:
        head["usage"] = None  # until the last chunk
    return event_stream(head | chunk for chunk in job.chunks())


class _Completions:
    """Checks one request against the limits, and then generates its choices."""

    def __init__(self, call: Call, task: Task, body: CompletionRequest) -> None:
        self.call, self.body, self.generated = call, body, list[Completion]()
        self.options = cast(GenerateOptions, task.options.parse(body.options()))
        n, prompts = body.n or 1, body.prompts
        self.copies = 1 if self.options.do_sample else n  # greedy texts would all be the same
        check_size(len(prompts), {**dict(self.options), "num_return_sequences": n})
        if body.has_ids:
            vocabulary = call.version.spec.token_bytes
            openai_tokens.check_ids(prompts, vocabulary, task.max_length // CHARACTERS_PER_TOKEN)
            self.texts = [openai_tokens.detokenize(ids, vocabulary) for ids in prompts]
        else:
            self.texts = prompts = check_inputs(task, prompts, "prompt")
        if body.echo:  # each choice repeats its prompt
            check_characters(task, list(map(len, self.texts)), MAX_BODY_BYTES // n)
        self.task, self.prompts = replace(task, length=_prompt_length), prompts
        if body.logprobs is not None:
            new, top = self.options.max_new_tokens, body.logprobs
            self.prompts = openai_tokens.tokenize(
                call, self.task, prompts, copies=n, new=new, top=top
            )

    def choices(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        """Complete the prompts at these consecutive indices, and return all their choices."""
        body, prompts = self.body, [self.prompts[index] for index in indices]
        texts = [self.texts[index] for index in indices]
        complete = _count_only if body.max_tokens == 0 else self.task.complete
        assert complete
        generated: list[Completion] = self.call.run(self.task, complete, prompts, self.options)
        self.generated += generated
        logprobs: list[list[Any]] = [[None] * len(each.texts) for each in generated]
        if body.logprobs is not None:
            given, echo = list(zip(texts, prompts, strict=True)), bool(body.echo)
            logprobs = openai_tokens.choice_logprobs(
                self.call, self.task, given, generated, top=body.logprobs, echo=echo
            )
        choices: list[dict[str, Any]] = []
        for prompt, each, scores in zip(texts, generated, logprobs, strict=True):
            written = list(zip(each.texts, each.finish_reasons, scores, strict=True))
            for text, reason, tokens in written * self.copies:
                shown = prompt * bool(body.echo) + before_stop(text, self.options.stop_strings)
                choices.append(_choice(indices[0] + len(choices), shown, reason, tokens))
        return choices

    def chunks(self) -> Iterator[dict[str, Any]]:
        """Yield a stream's chunks, prompt by prompt, and then the usage if it was requested."""
        body = self.body
        for index in range(len(self.prompts)):
            whole = body.max_tokens == 0 or body.logprobs is not None
            for choice in self.choices([index]) if whole else self._pieces(index):
                yield {"choices": [choice]}
        if body.stream_options and body.stream_options.include_usage:
            yield {"choices": [], "usage": self.usage()}

    def _pieces(self, index: int) -> Iterator[dict[str, Any]]:
        """Yield the choice for one prompt piece by piece. The last has its finish reason."""
        stream = self.call.stream(self.task, self.prompts[index], self.options)
        pieces = without_stop(stream, self.options.stop_strings)
        echo = self.texts[index] * bool(self.body.echo)
        try:
            while True:
                yield _choice(index, echo + next(pieces))
                echo = ""
        except StopIteration as stop:
            self.generated.append(stop.value)
        yield _choice(index, echo, self.generated[-1].finish_reasons[0])

    def usage(self) -> dict[str, int]:
        """Build OpenAI's token counts for all that has been generated."""
        read = sum(each.prompt_tokens for each in self.generated)
        new = self.copies * sum(sum(each.new_tokens) for each in self.generated)
        return {"prompt_tokens": read, "completion_tokens": new, "total_tokens": read + new}


def _prompt_length(prompt: Prompt) -> int:
    return len(prompt) * (1 if isinstance(prompt, str) else CHARACTERS_PER_TOKEN)


def _count_only(signatures: Signatures, prompts: list[Prompt], options: Any) -> list[Completion]:
    """Return empty completions with each prompt's token count, as `max_tokens=0` asks."""
    sizes: Iterator[int] = iter(())
    if texts := [prompt for prompt in prompts if isinstance(prompt, str)]:
        encoded = signatures["encode"](text=np.array(texts, object))
        sizes = map(int, encoded.get("prompt_size", (encoded["prompt_history"] >= 0).sum(1)))
    n = options.num_return_sequences
    empty = Completion([""] * n, [0.0] * n, [0] * n, ["length"] * n, 0, new_ids=[[]] * n)
    return [
        empty._replace(prompt_tokens=next(sizes))
        if isinstance(prompt, str)
        else empty._replace(prompt_tokens=len(prompt), ids_read=prompt)
        for prompt in prompts
    ]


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


def _choice(
    index: int, text: str, reason: str | None = None, logprobs: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Build one entry of OpenAI's `choices` list. `reason` is one of `finish_reasons`."""
    reason = reason if reason in (None, "length") else "stop"
    return {"index": index, "text": text, "logprobs": logprobs, "finish_reason": reason}
