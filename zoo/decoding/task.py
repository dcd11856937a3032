"""The `generate` task, as every generator offers it."""

import functools
import math
from collections.abc import Generator, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from zoo.decoding.options import MAX_SEQUENCES_PER_CALL, MAX_TOKENS_PER_CALL, GenerateOptions
from zoo.decoding.signatures import part_inputs
from zoo.errors import ZooError
from zoo.family import Completion, Result, Signatures, Task
from zoo.runtime.signatures import task_inputs
from zoo.text import TextInput


class CallLimits(NamedTuple):
    """The most sequences and tokens in one call to the export. More take several calls.

    `caches_new_tokens` says whether generated tokens count towards `tokens`.
    """

    sequences: int
    tokens: int
    caches_new_tokens: bool = True


def generate_task(
    summary: str,
    options: type[GenerateOptions],
    *,
    examples: list[str],
    max_length: int,
    sequences_per_call: int = MAX_SEQUENCES_PER_CALL,
    tokens_per_call: int = MAX_TOKENS_PER_CALL,
    caches_new_tokens: bool = True,
) -> Task:
    """Build a family's `generate` task.

    `max_length` limits a prompt's characters. The last three arguments are the fields of
    `CallLimits`.
    """
    limits = CallLimits(sequences_per_call, tokens_per_call, caches_new_tokens)
    return Task(
        summary=summary,
        input=TextInput,
        options=options,
        run=functools.partial(generate, limits=limits),
        complete=functools.partial(complete, limits=limits),
        stream=_stream,
        show=lambda result: "\n".join(result["texts"]),
        cells=_result_cells,
        examples=examples,
        max_length=max_length,
        batch_rows=sequences_per_call,
        batch_cells=max(max_length, 20_000),
        batch_tokens=tokens_per_call,
        caches_new_tokens=caches_new_tokens,
    )


def _result_cells(result: Result) -> dict[str, Any]:
    columns = {"generated": result["texts"], "generated_score": result["scores"]}
    return {name: values[0] if len(values) == 1 else values for name, values in columns.items()}


def generate(
    signatures: Signatures, texts: list[str], options: GenerateOptions, limits: CallLimits
) -> list[Result]:
    """Generate from each prompt, and return a result with its `texts` and `scores`."""
    written = complete(signatures, texts, options, limits)
    return [{"texts": each.texts, "scores": each.scores} for each in written]


def complete(
    signatures: Signatures, texts: list[str], options: GenerateOptions, limits: CallLimits
) -> list[Completion]:
    """Generate a `Completion` for each prompt, in as many calls as `limits` requires."""
    width = max(options.num_beams, options.num_return_sequences)
    rows = min(len(texts), limits.sequences // width)
    if rows > 1:
        new = options.max_new_tokens if limits.caches_new_tokens else 0
        room = limits.tokens // (rows * width) - new
        length = prompt_tokens(signatures, np.array(texts, object), room) + new
        rows = min(rows, limits.tokens // (width * max(length, 1)))
    rows = max(rows, 1)
    calls = (task_inputs(texts[i : i + rows], options) for i in range(0, len(texts), rows))
    return [
        each for inputs in calls for each in _parse_completions(signatures["generate"](**inputs))
    ]


def prompt_tokens(signatures: Signatures, text: np.ndarray, room: int) -> int:
    """Return the token count of the longest prompt in the string array `text`.

    To avoid tokenising, ASCII text is estimated from its bytes if that estimate is at most `room`.
    """
    estimate = max(map(len, text)) + 2  # a start token, and a space or an end token
    if estimate <= room and all(each.isascii() for each in text):  # other text may be expanded
        return estimate
    return prompt_length(signatures["encode"](text=text))


def prompt_length(tensors: Mapping[str, Any]) -> int:
    """Return the padded length of the encoded prompt among the tensors, or 0 if there is none."""
    shapes = (value.shape for name, value in tensors.items() if name.startswith("prompt_"))
    return max((shape[1] for shape in shapes if len(shape) > 1), default=0)


def _parse_completions(outputs: dict[str, Any]) -> Iterator[Completion]:
    names = ("texts", "scores", "new_tokens", "ended", "tokens_read")
    for texts, scores, counts, ended, read in zip(
        *(outputs[name].tolist() for name in names), strict=True
    ):
        # Fewer texts may exist than were asked for. The rest score -inf, and come last.
        valid = slice(sum(score > -math.inf for score in scores))
        yield Completion(texts[valid], scores[valid], counts[valid], ended[valid], read)


def _stream(
    signatures: Signatures, text: str, options: GenerateOptions
) -> Generator[str, None, Completion]:
    """Yield one prompt's generated text piece by piece, and return its `Completion`."""
    if options.num_beams > 1 or options.num_return_sequences > 1:
        raise ZooError("A stream is one text: num_beams and num_return_sequences must be 1.")
    tensors = task_inputs([text], options)

    def run(*names: str) -> None:
        for name in names:
            tensors.update(signatures[name](**part_inputs(name, tensors, type(options))))

    shown = 0
    run("encode", "prefill")
    while True:
        run("select", "decode")
        done = bool(tensors["done"][0])
        written = tensors["texts"][0, 0]
        if not done:  # a token may hold only a part of a character, which decodes as U+FFFD
            written = written.rstrip("\ufffd")
        if written[shown:]:
            yield written[shown:]
            shown = len(written)
        if done:
            return next(_parse_completions(tensors))
        run("step")
