"""The `generate` task, as every generator offers it."""

import functools
import math
from collections.abc import Generator, Iterator
from typing import Any

from zoo.decoding.options import MAX_SEQUENCES_A_CALL, GenerateOptions
from zoo.errors import ZooError
from zoo.family import Completion, Result, Signatures, Task
from zoo.text import TextInput


def generate_task(
    summary: str,
    options: type[GenerateOptions],
    *,
    examples: list[str],
    max_length: int,
    sequences_a_call: int = MAX_SEQUENCES_A_CALL,
) -> Task:
    return Task(
        summary=summary,
        input=TextInput,
        options=options,
        run=functools.partial(generate, sequences_a_call=sequences_a_call),
        complete=functools.partial(complete, sequences_a_call=sequences_a_call),
        stream=_stream,
        show=lambda result: "\n".join(result["texts"]),
        cells=_cells,
        examples=examples,
        max_length=max_length,
        batch_rows=sequences_a_call,
        batch_cells=max(max_length, 20_000),
    )


def _cells(result: Result) -> dict[str, Any]:
    columns = {"generated": result["texts"], "generated_score": result["scores"]}
    return {name: values[0] if len(values) == 1 else values for name, values in columns.items()}


def generate(
    signatures: Signatures, texts: list[str], options: GenerateOptions, sequences_a_call: int
) -> list[Result]:
    written = complete(signatures, texts, options, sequences_a_call)
    return [{"texts": each.texts, "scores": each.scores} for each in written]


def complete(
    signatures: Signatures, texts: list[str], options: GenerateOptions, sequences_a_call: int
) -> list[Completion]:
    from zoo.option_tensors import task_inputs

    rows = sequences_a_call // max(options.num_beams, options.num_return_sequences)
    calls = (task_inputs(texts[i : i + rows], options) for i in range(0, len(texts), rows))
    return [each for inputs in calls for each in _completions(signatures["generate"](**inputs))]


def _completions(outputs: dict[str, Any]) -> Iterator[Completion]:
    names = ("texts", "scores", "new_tokens", "ended", "tokens_read")
    for texts, scores, counts, ended, read in zip(
        *(outputs[name].numpy().tolist() for name in names), strict=True
    ):
        # Fewer texts may exist than were asked for. The rest score -inf, and come last.
        real = slice(sum(score > -math.inf for score in scores))
        decoded = [text.decode() for text in texts[real]]
        yield Completion(decoded, scores[real], counts[real], ended[real], read)


def _stream(
    signatures: Signatures, text: str, options: GenerateOptions
) -> Generator[str, None, Completion]:
    from zoo.option_tensors import task_inputs

    if options.num_beams > 1 or options.num_return_sequences > 1:
        raise ZooError("A stream is one text: num_beams and num_return_sequences must be 1.")
    frame = task_inputs([text], options)

    def run(*names: str) -> None:
        for name in names:
            part: Any = signatures[name]
            frame.update(part(**{key: frame[key] for key in part.structured_input_signature[1]}))

    shown = 0
    run("encode", "prefill")
    while True:
        run("select", "decode")
        done = bool(frame["done"][0])
        written = frame["texts"][0, 0].numpy().decode()
        if not done:  # a token may hold only a part of a character, which decodes as U+FFFD
            written = written.rstrip("\ufffd")
        if written[shown:]:
            yield written[shown:]
            shown = len(written)
        if done:
            return next(_completions(frame))
        run("step")
