"""The `score` task, as every language model offers it."""

import math

from zoo.family import Result, Signatures, Task
from zoo.runtime.signatures import task_inputs
from zoo.settings import Settings
from zoo.text import TextInput


def score_task(options: type[Settings], *, examples: list[str]) -> Task:
    """Build the `score` task, which gives a text's token log-probabilities and perplexity.

    The export's `score` signature must return `tokens`, `log_probs` and their `count`. Any other
    output is passed on as an integer.
    """
    return Task(
        summary=(
            "Give each token's log-probability and the text's perplexity. Lower is more natural."
        ),
        input=TextInput,
        options=options,
        run=_run_score,
        show=lambda result: f"{result['perplexity']:.2f}" if result["tokens"] else "",
        cells=lambda result: {"perplexity": result["perplexity"]},
        examples=examples,
        max_length=5_000_000,
        max_request=lambda options: 2_000_000,
        batch_rows=128,
        batch_cells=200_000,
    )


def _run_score(signatures: Signatures, texts: list[str], options: Settings) -> list[Result]:
    others = signatures["score"](**task_inputs(texts, options))
    columns = [others.pop(name) for name in ("tokens", "log_probs", "count")]
    return [
        {
            "tokens": tokens[:count].tolist(),
            "log_probs": log_probs[:count].tolist(),
            "perplexity": math.exp(-log_probs[:count].mean(dtype=float)) if count else None,
            **{name: int(column[row]) for name, column in others.items()},
        }
        for row, (tokens, log_probs, count) in enumerate(zip(*columns, strict=True))
    ]
