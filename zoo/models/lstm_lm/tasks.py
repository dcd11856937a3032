"""The language model's tasks and their options."""

import math

from zoo.decoding.options import GenerateOptions
from zoo.decoding.task import generate_task
from zoo.family import Result, Signatures, Task
from zoo.settings import Settings, default, setting
from zoo.text import TextInput


class CacheOptions(Settings):
    cache_size: int = setting(
        0,
        "Favour tokens that followed similar states among this many recent ones.",
        ge=0,
        le=10_000,
    )
    cache_weight: float = setting(0.2, "The cache's share of the probability (λ).", ge=0, lt=1)
    cache_sharpness: float = setting(0.3, "Multiplies the states' similarity (θ).", ge=0, le=100)


class ContinueOptions(CacheOptions, GenerateOptions):
    # A small language model's most probable continuation is a loop.
    no_repeat_ngram_size: int = default("no_repeat_ngram_size", 3, GenerateOptions)


class ScoreOptions(CacheOptions):
    spread_unknown: bool = setting(
        True,
        "Divide <unk>'s probability among as many unknown words as there are known ones. "
        "Without this, nonsense outranks rare words.",
    )


def _score(signatures: Signatures, texts: list[str], options: ScoreOptions) -> list[Result]:
    import tensorflow as tf

    from zoo.option_tensors import option_tensors

    outputs = signatures["score"](text=tf.constant(texts), **option_tensors(options, len(texts)))
    columns = (outputs[name].numpy() for name in ("tokens", "log_probs", "count", "unknown"))
    return [
        {
            "tokens": [token.decode() for token in tokens[:count]],
            "log_probs": log_probs[:count].tolist(),
            "perplexity": math.exp(-log_probs[:count].mean(dtype=float)) if count else None,
            "unknown": int(unknown),
        }
        for tokens, log_probs, count, unknown in zip(*columns, strict=True)
    ]


GENERATE = generate_task(
    "Continue a text, to the end of its line.",
    ContinueOptions,
    example="The history of the city begins",
    max_length=100_000,
)

SCORE = Task(
    summary="Give each token's log-probability and the text's perplexity. Lower is more natural.",
    input=TextInput,
    options=ScoreOptions,
    run=_score,
    show=lambda result: f"{result['perplexity']:.2f}" if result["tokens"] else "",
    example="The game was released in 2004.",
    max_length=5_000_000,
    batch_rows=128,
    batch_cells=200_000,
)
