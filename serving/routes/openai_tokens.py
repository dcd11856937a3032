"""The parts of OpenAI's completions that deal in tokens: prompts of ids, and `logprobs`."""

import codecs
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from flask import abort

from serving.calls import Call
from zoo import ZooError
from zoo.decoding.task import find_signature, prompt_ids
from zoo.family import Completion, Prompt, Signatures, Task
from zoo.runtime.numpy_ops import Ragged
from zoo.settings import Settings

MAX_LOGPROBS_VALUES = 1_000_000  # in one answer

Vocabulary = Sequence[bytes | str]  # a model's `token_bytes`


class TokenScores(NamedTuple):
    """The outputs of the signature `logprobs` for one sequence. Entry i is about token i + 1."""

    log_probs: Any
    top_ids: Any
    top_log_probs: Any


def check_ids(prompts: Sequence[Sequence[int]], vocabulary: Vocabulary, longest: int) -> None:
    """Refuse a prompt that has over `longest` ids, or one that the model lacks."""
    for index, ids in enumerate(prompts):
        if len(ids) > longest:
            raise ZooError(f"prompt[{index}] has {len(ids):,} tokens. Shorten it.")
        if unknown := [each for each in ids if not 0 <= each < len(vocabulary)]:
            raise ZooError(
                f"prompt[{index}] has the token id {unknown[0]}, and this model's are from 0 to "
                f"{len(vocabulary) - 1}. Use the model's own tokenizer, or send text."
            )


def detokenize(ids: Iterable[int], vocabulary: Vocabulary) -> str:
    """Return the text of `ids`. A special token has none, and stray bytes become U+FFFD."""
    return b"".join(_contents(ids, vocabulary)).decode(errors="replace")


def tokenize(
    call: Call, task: Task, prompts: list[Prompt], *, copies: int, new: int, top: int
) -> list[list[int]]:
    """Return the prompts' ids, unless their `logprobs` would make too large an answer.

    Each prompt has `copies` choices of up to `new` tokens, with `top` alternatives for each token.
    """
    ids = call.run(task, _tokenize, prompts, Settings())
    values = copies * sum(len(each) + new for each in ids) * (top + 2)
    if values > MAX_LOGPROBS_VALUES:
        abort(
            413,
            f"Tokens times choices times (logprobs + 2) is {values:,}, and the limit is "
            f"{MAX_LOGPROBS_VALUES:,}. Split the request, or lower logprobs.",
        )
    return ids


def _tokenize(signatures: Signatures, prompts: list[Prompt], options: Any) -> list[list[int]]:
    return prompt_ids(signatures, prompts)


def choice_logprobs(
    call: Call,
    task: Task,
    prompts: Sequence[tuple[str, list[int]]],
    generated: Sequence[Completion],
    *,
    top: int,
    echo: bool,
) -> list[list[dict[str, Any]]]:
    """Return OpenAI's `logprobs` object for each text of each prompt, given as its text and ids."""
    sequences = [[*each.ids_read, *new] for each in generated for new in each.new_ids]
    # Scoring keeps no cache, so the limit on the tokens that generation holds does not apply.
    scores = iter(call.run(replace(task, batch_tokens=None), _score, sequences, Settings()))
    vocabulary, found = call.version.spec.token_bytes, []
    for (text, ids), each in zip(prompts, generated, strict=True):
        # A tokenizer may add a space at the start, and healing may take tokens off the end.
        shift = len(text) - len(detokenize(ids, vocabulary))
        start = shift + len(detokenize(each.ids_read, vocabulary))
        echoed = list(_offsets(each.ids_read, vocabulary, shift)) if echo else []
        found.append(
            [
                _describe(
                    [*each.ids_read, *new],
                    [*echoed, *_offsets(new, vocabulary, start)],
                    next(scores),
                    top,
                    vocabulary,
                )
                for new in each.new_ids
            ]
        )
    return found


def _score(signatures: Signatures, sequences: list[list[int]], options: Any) -> list[TokenScores]:
    outputs = find_signature(signatures, "logprobs")(ids=Ragged.from_lists(sequences).to_tensor(-1))
    rows = zip(*(outputs[name] for name in TokenScores._fields), strict=True)
    return [TokenScores(*row) for row in rows]


def _describe(
    ids: Sequence[int], offsets: list[int], scores: TokenScores, top: int, vocabulary: Vocabulary
) -> dict[str, Any]:
    """Build the `logprobs` object for as many of the last `ids` as there are `offsets`."""
    tokens, log_probs, alternatives = [], list[float | None](), list[dict[str, float] | None]()
    for place in range(len(ids) - len(offsets), len(ids)):
        tokens.append(token := _token_name(vocabulary[ids[place]]))
        if place == 0:  # nothing comes before it
            log_probs.append(None)
            alternatives.append(None)
            continue
        own, best_ids, best = (column[place - 1].tolist() for column in scores)
        names = (_token_name(vocabulary[index]) for index in best_ids[:top])
        log_probs.append(own)
        alternatives.append({**dict(zip(names, best, strict=False)), token: own})
    return {
        "tokens": tokens,
        "token_logprobs": log_probs,
        "top_logprobs": alternatives,
        "text_offset": offsets,
    }


def _token_name(token: bytes | str) -> str:
    r"""Show a token as text or, like OpenAI, as "bytes:\xe4\xbd" if it splits a character."""
    if isinstance(token, str):
        return token
    try:
        return token.decode()
    except UnicodeDecodeError:
        return "bytes:" + "".join(f"\\x{byte:02x}" for byte in token)


def _offsets(ids: Iterable[int], vocabulary: Vocabulary, start: int) -> Iterator[int]:
    """Yield the index of the character that holds each token's first byte, counted from `start`."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    for content in _contents(ids, vocabulary):
        written = len(decoder.decode(content[:1]))
        # A byte that opens a character is still in the decoder, and any other has been written.
        is_written = bool(content) and not decoder.getstate()[0]
        yield max(start + written - is_written, 0)
        start += written + len(decoder.decode(content[1:]))


def _contents(ids: Iterable[int], vocabulary: Vocabulary) -> Iterator[bytes]:
    return (token if isinstance(token := vocabulary[index], bytes) else b"" for index in ids)
