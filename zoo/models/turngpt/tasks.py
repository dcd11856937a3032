"""TurnGPT's tasks and their options."""

import math
from collections import Counter
from typing import Any

from zoo.decoding.options import MAX_SEQUENCES, GenerateOptions
from zoo.decoding.task import CallLimits, generate
from zoo.family import Result, Signatures, Task
from zoo.models.backbone import SEQUENCES_PER_CALL, TOKENS_PER_CALL, utf8_size
from zoo.models.turngpt.decision import FINISHED_FROM
from zoo.models.turngpt.dialogs import Dialog, DialogInput
from zoo.runtime.signatures import task_inputs
from zoo.settings import Settings, default, setting
from zoo.text import normalize_in_blocks

RECENT_TOKENS = 64
DECISION_KEYS = ("finished_prob", "wait_seconds", "end_of_turn", "threshold")


class RecentOptions(Settings):
    """The options of the `end_of_turn` signature."""

    context_tokens: int = setting(
        RECENT_TOKENS,
        "With last_only, read at most this many recent tokens, and no more than the window.",
        ge=1,
        le=2**20,
    )


class TurnsOptions(RecentOptions):
    """The options of the `turns` task."""

    last_only: bool = setting(False, "Leave out the answers for each word, which is faster.")


class ProjectOptions(Settings):
    """The options of the `project` task."""

    num_return_sequences: int = setting(32, "Continuations to draw.", ge=1, le=MAX_SEQUENCES)
    max_new_tokens: int = setting(
        20,
        "The longest continuation. One that has not ended counts as this many words.",
        ge=1,
        le=256,
    )
    temperature: float = default("temperature", 1.0, GenerateOptions)
    top_k: int = default("top_k", 0, GenerateOptions)
    top_p: float = default("top_p", 1.0, GenerateOptions)
    seed: int | None = default("seed", 0, GenerateOptions)


def _run_turns(
    signatures: Signatures, dialogs: list[Dialog], options: TurnsOptions
) -> list[Result]:
    texts = ["\n".join(dialog) for dialog in dialogs]
    if options.last_only:
        recent = RecentOptions(context_tokens=options.context_tokens)
        outputs = signatures["end_of_turn"](**task_inputs(texts, recent))
    else:
        outputs = signatures["serving_default"](**task_inputs(texts, Settings()))
    columns = {name: column.tolist() for name, column in outputs.items()}
    rows = zip(*columns.values(), strict=True)
    return [_row_to_result(dict(zip(columns, row, strict=True))) for row in rows]


def _row_to_result(row: dict[str, Any]) -> Result:
    decision = {name: row[name] for name in DECISION_KEYS}
    if "words" not in row:
        return decision
    count = sum(row["turn_lengths"])
    return {
        "words": row["words"][:count],
        "shift_probs": row["shift_probs"][:count],
        "shift_soon": row["shift_soon"][:count],
        **decision,
        "turn_lengths": [length for length in row["turn_lengths"] if length],
    }


def _run_project(
    signatures: Signatures, dialogs: list[Dialog], options: ProjectOptions
) -> list[Result]:
    """Sample continuations of each dialog, and give the distribution of words left in the turn."""
    sampling = GenerateOptions(do_sample=True, **options.model_dump())
    results = []
    limits = CallLimits(SEQUENCES_PER_CALL, TOKENS_PER_CALL)
    for sampled in generate(signatures, ["\n".join(d) for d in dialogs], sampling, limits):
        texts = sampled["texts"]
        ended = [text.endswith("\n") for text in texts]
        # Ending takes a token, so no draw that has ended shares the count `max_new_tokens`.
        left = Counter(
            len(text.split()) if is_whole else options.max_new_tokens
            for text, is_whole in zip(texts, ended, strict=True)
        )
        results.append(
            {
                "words_left": {str(n): left[n] / len(texts) for n in range(max(left) + 1)},
                "continuations": [" ".join(text.split()) for text in texts],
                "ended": ended,
            }
        )
    return results


def _show_projection(result: Result) -> str:
    *counts, last = result["words_left"]
    names = [*counts, last if all(result["ended"]) else "unended"]
    shares = zip(names, result["words_left"].values(), strict=True)
    return " ".join(f"{name}:{share:.2f}" for name, share in shares if share)


def _is_finished(result: Result) -> bool:
    return result["finished_prob"] >= FINISHED_FROM


def _show_decision(result: Result) -> str:
    return f"{result['finished_prob']:.3f}\t{'finished' if _is_finished(result) else 'unfinished'}"


_SHARED: dict[str, Any] = {
    "input": DialogInput,
    "structured": True,
    "length": lambda dialog: sum(len(turn) + 1 for turn in dialog),
    # The model reads normalised text, in which one character can become 33 bytes.
    "text_size": lambda text: utf8_size(normalize_in_blocks("NFKD", text)),
    "max_length": 1_000_000,
    "batch_rows": SEQUENCES_PER_CALL,
    "batch_cells": 200_000,
}

TURNS = Task(
    summary="Tell whether the last speaker has finished, and how long to wait before answering.",
    options=TurnsOptions,
    run=_run_turns,
    show=_show_decision,
    cells=lambda result: {
        "end_of_turn": result["end_of_turn"],
        "finished": _is_finished(result),
        "finished_prob": result["finished_prob"],
        "wait_seconds": result["wait_seconds"],
    },
    examples=[
        {"turns": ["How can I help?", "I would like to book a table for two please"]},
        {"turns": ["Where are you flying to?", "Well, I was thinking of going to"]},
    ],
    max_request=lambda options: math.inf if options.last_only else 4_000_000,
    **_SHARED,
)

PROJECT = Task(
    summary="Draw continuations of the last turn, and count the words left in it.",
    options=ProjectOptions,
    run=_run_project,
    show=_show_projection,
    cells=dict,
    examples=[{"turns": ["How can I help?", "I would like to book a table"]}],
    batch_tokens=TOKENS_PER_CALL,
    **_SHARED,
)
