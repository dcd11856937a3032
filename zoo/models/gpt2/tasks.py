"""GPT-2's tasks and their options."""

from dataclasses import replace
from typing import Literal

from zoo.decoding.options import HealingOptions
from zoo.decoding.scoring import score_task
from zoo.decoding.task import generate_task
from zoo.family import Result, Signatures, Task
from zoo.models.backbone import SEQUENCES_PER_CALL, TOKENS_PER_CALL, utf8_size
from zoo.runtime.signatures import task_inputs
from zoo.settings import Settings, setting
from zoo.text import TextInput


class WindowOptions(Settings):
    """The options for reading a long text through a sliding window."""

    window: int = setting(
        0, "The most tokens to read at once. 0 is the model's whole context.", ge=0, le=2**20
    )
    stride: int = setting(
        0, "How far the window moves along a longer text. 0 is half the window.", ge=0, le=2**20
    )


class EmbedOptions(WindowOptions):
    """The options of the `embed` task."""

    pooling: Literal["mean", "none"] = setting("mean", "One vector a text, or one a token.")
    layer: int = setting(
        -1,
        "Whose hidden states to take: 0 is the embeddings, 1 the first block, -1 the last.",
        ge=-1000,
        le=1000,
    )


def _max_request_size(options: WindowOptions) -> float:
    """Return the most bytes of text that one request may hold with these options.

    A short stride reads each token many times, and per-token vectors take up to 16 KB per byte.
    """
    passes = (options.window or 1024) / options.stride if options.stride else 2
    most = 2_000_000 / max(passes, 2)
    return min(most, 20_000) if getattr(options, "pooling", "") == "none" else most


def _run_embed(signatures: Signatures, texts: list[str], options: EmbedOptions) -> list[Result]:
    outputs = signatures["embed"](**task_inputs(texts, options))
    if options.pooling == "mean":
        return [{"embedding": vector} for vector in outputs["embedding"].tolist()]
    columns = (outputs[name] for name in ("tokens", "token_embeddings", "count"))
    return [
        {
            "tokens": tokens[:count].tolist(),
            # Convert one at a time, because other threads cannot run during `tolist`.
            "embedding": [vector.tolist() for vector in vectors[:count]],
        }
        for tokens, vectors, count in zip(*columns, strict=True)
    ]


def _show_vectors(result: Result) -> str:
    vectors = result["embedding"] if "tokens" in result else [result["embedding"]]
    return "\t".join(" ".join(f"{value:.6g}" for value in vector) for vector in vectors)


GENERATE = generate_task(
    "Continue a text.",
    HealingOptions,
    examples=["I saw this film last night, and", "The best thing about this movie is"],
    max_length=20_000,
    sequences_per_call=SEQUENCES_PER_CALL,
    tokens_per_call=TOKENS_PER_CALL,
)

SCORE = score_task(
    WindowOptions,
    examples=[
        "The acting is superb, but the plot makes no sense.",
        "The acting is superb, but the teapot makes no soup.",
    ],
)
SCORE = replace(SCORE, text_size=utf8_size, max_request=_max_request_size)

EMBED = Task(
    summary="Give a text's vector: the mean of its tokens' hidden states.",
    input=TextInput,
    options=EmbedOptions,
    run=_run_embed,
    show=_show_vectors,
    cells=dict,
    examples=["A quiet film about a loud family."],
    max_length=200_000,
    text_size=utf8_size,
    max_request=_max_request_size,
    batch_rows=128,
    batch_cells=50_000,
    batch_tokens=60_000,  # each one's vector is kept until the mean is taken
)
