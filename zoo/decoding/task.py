"""The `generate` task, as every generator offers it."""

import math
from collections.abc import Iterator
from typing import Any

from zoo.decoding.options import MAX_SEQUENCES_A_CALL, GenerateOptions
from zoo.errors import ZooError
from zoo.family import Result, Signatures, Task
from zoo.text import TextInput


def generate_task(
    summary: str, options: type[GenerateOptions], *, example: str, max_length: int
) -> Task:
    return Task(
        summary=summary,
        input=TextInput,
        options=options,
        run=_generate,
        stream=_stream,
        show=lambda result: "\n".join(result["texts"]),
        example=example,
        max_length=max_length,
        batch_rows=MAX_SEQUENCES_A_CALL,
        batch_cells=max(max_length, 20_000),
    )


def _inputs(texts: list[str], options: GenerateOptions) -> dict[str, Any]:
    import tensorflow as tf

    from zoo.option_tensors import option_tensors

    return {"text": tf.constant(texts), **option_tensors(options, len(texts))}


def _generate(signatures: Signatures, texts: list[str], options: GenerateOptions) -> list[Result]:
    rows = MAX_SEQUENCES_A_CALL // max(options.num_beams, options.num_return_sequences)
    results = []
    for first in range(0, len(texts), rows):
        outputs = signatures["generate"](**_inputs(texts[first : first + rows], options))
        for written, scores in zip(
            outputs["texts"].numpy(), outputs["scores"].numpy(), strict=True
        ):
            # Fewer texts may exist than were asked for. The rest score -inf, and come last.
            real = [score for score in scores.tolist() if score > -math.inf]
            results.append({"texts": [t.decode() for t in written[: len(real)]], "scores": real})
    return results


def _stream(signatures: Signatures, text: str, options: GenerateOptions) -> Iterator[str]:
    if options.num_beams > 1 or options.num_return_sequences > 1:
        raise ZooError("A stream is one text: num_beams and num_return_sequences must be 1.")
    frame = _inputs([text], options)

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
            return
        run("step")
