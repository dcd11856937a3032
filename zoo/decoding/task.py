"""The `generate` task, as every generator offers it."""

import functools
import math
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from zoo.decoding.options import (
    MAX_SEQUENCES_PER_CALL,
    MAX_TOKENS_PER_CALL,
    V2_OPTIONS,
    GenerateOptions,
)
from zoo.decoding.signatures import part_inputs
from zoo.errors import ZooError
from zoo.family import Completion, Prompt, Result, Signatures, Task
from zoo.runtime import numpy_ops
from zoo.runtime.backend import Arrays, Signature
from zoo.runtime.sequences import pad_left
from zoo.runtime.signatures import repeat_options, task_inputs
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
        note=_note_if_empty,
        cells=_result_cells,
        examples=examples,
        max_length=max_length,
        batch_rows=sequences_per_call,
        batch_cells=max(max_length, 20_000),
        batch_tokens=tokens_per_call,
        caches_new_tokens=caches_new_tokens,
    )


def _note_if_empty(result: Result) -> str | None:
    if any(text.strip() for text in result["texts"]):
        return None
    return {
        "eos_token": "The model ended the text at once. To make it go on, set min_new_tokens.",
        "stop_sequence": "A text is blank, because it reached one of stop_strings at once.",
        "length": "A text is blank, because it reached max_new_tokens.",
    }[result["finish_reasons"][0]]


def _result_cells(result: Result) -> dict[str, Any]:
    keys = {"generated": "texts", "generated_score": "scores", "finish_reason": "finish_reasons"}
    columns = {name: result[key] for name, key in keys.items()}
    return {name: values[0] if len(values) == 1 else values for name, values in columns.items()}


def generate(
    signatures: Signatures, texts: list[str], options: GenerateOptions, limits: CallLimits
) -> list[Result]:
    """Generate from each prompt, and return its `texts`, `scores` and `finish_reasons`."""
    return [
        {"texts": each.texts, "scores": each.scores, "finish_reasons": each.finish_reasons}
        for each in complete(signatures, texts, options, limits)
    ]


def complete(
    signatures: Signatures, prompts: Sequence[Any], options: GenerateOptions, limits: CallLimits
) -> list[Completion]:
    """Generate a `Completion` for each `Prompt`, in as many calls as `limits` requires."""
    if not (are_texts := all(isinstance(prompt, str) for prompt in prompts)):
        prompts = prompt_ids(signatures, prompts)
    width = max(options.num_beams, options.num_return_sequences)
    rows = min(len(prompts), limits.sequences // width)
    if rows > 1:
        length = options.max_new_tokens if limits.caches_new_tokens else 0
        if are_texts:
            room = limits.tokens // (rows * width) - length
            length += prompt_tokens(signatures, np.array(prompts, object), room)
        else:
            length += max(map(len, prompts))
        rows = min(rows, limits.tokens // (width * max(length, 1)))
    rows, completions = max(rows, 1), list[Completion]()
    for start in range(0, len(prompts), rows):
        batch = list(prompts[start : start + rows])
        if are_texts:
            outputs = _text_signature(signatures, options)(**task_inputs(batch, options))
        else:
            outputs = find_signature(signatures, "generate_encoded")(**_id_inputs(batch, options))
        completions += _parse_completions(outputs, options)
    return completions


def find_signature(signatures: Signatures, name: str) -> Signature:
    """Return the signature `name`, which the SavedModel of an earlier release may lack."""
    if name not in signatures:
        raise ZooError(f"This request needs the signature {name}. Export the model again.")
    return signatures[name]


def _text_signature(signatures: Signatures, options: GenerateOptions) -> Signature:
    """Return `generate_v2`, or an earlier export's `generate` if that can follow `options`."""
    asked = any(getattr(options, name) for name in options.model_fields_set & set(V2_OPTIONS))
    current = asked or "generate_v2" in signatures
    return find_signature(signatures, "generate_v2" if current else "generate")


def _id_inputs(prompts: Sequence[Sequence[int]], options: GenerateOptions) -> Arrays:
    """Return what `encode` would for prompts of token ids, together with the options."""
    history = pad_left(numpy_ops, numpy_ops.Ragged.from_lists(prompts))
    return {"prompt_history": history, **repeat_options(numpy_ops, options, len(prompts))}


def prompt_ids(signatures: Signatures, prompts: Sequence[Prompt]) -> list[list[int]]:
    """Tokenise those of a language model's prompts that are texts, and keep the others."""
    texts = np.array([prompt for prompt in prompts if isinstance(prompt, str)], object)
    rows = iter(signatures["encode"](text=texts)["prompt_history"] if len(texts) else ())
    return [_unpadded(next(rows)) if isinstance(each, str) else each for each in prompts]


def _unpadded(ids: np.ndarray) -> list[int]:
    return ids[ids >= 0].tolist()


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


def _parse_completions(outputs: dict[str, Any], options: GenerateOptions) -> Iterator[Completion]:
    names = ("texts", "scores", "new_tokens", "ended", "tokens_read")
    for row, (texts, scores, counts, ended, read) in enumerate(
        zip(*(outputs[name].tolist() for name in names), strict=True)
    ):
        # Fewer texts may exist than were asked for. The rest score -inf, and come last.
        valid = slice(sum(score > -math.inf for score in scores))
        if options.min_new_tokens and not valid.stop:
            raise ZooError("no_repeat_ngram_size leaves no text of min_new_tokens. Change one.")
        reasons = [
            _finish_reason(text, by_model, options.stop_strings)
            for text, by_model in zip(texts[valid], ended, strict=False)
        ]
        each = Completion(texts[valid], scores[valid], counts[valid], reasons, read)
        if "new_ids" in outputs:
            new_ids = list(map(_unpadded, outputs["new_ids"][row, valid]))
            each = each._replace(ids_read=_unpadded(outputs["ids_read"][row]), new_ids=new_ids)
        yield each


def _finish_reason(text: str, ended: bool, stop_strings: Sequence[str]) -> str:
    if ended:
        return "eos_token"
    return "stop_sequence" if any(stop in text for stop in stop_strings) else "length"


def _stream(
    signatures: Signatures, prompt: Prompt, options: GenerateOptions
) -> Generator[str, None, Completion]:
    """Yield one prompt's generated text piece by piece, and return its `Completion`."""
    if options.num_beams > 1 or options.num_return_sequences > 1:
        raise ZooError("A stream is one text: num_beams and num_return_sequences must be 1.")
    _text_signature(signatures, options)  # an earlier export's parts would ignore the new options
    if isinstance(prompt, str):
        tensors = task_inputs([prompt], options)
        tensors = signatures["encode"](text=tensors["text"]) | tensors
    else:
        tensors = _id_inputs([prompt], options)

    def run(*names: str) -> None:
        for name in names:
            tensors.update(signatures[name](**part_inputs(name, tensors, type(options))))

    shown = 0
    run("prefill")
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
            return next(_parse_completions(tensors, options))
        run("step")
