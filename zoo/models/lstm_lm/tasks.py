"""The language model's tasks and their options."""

from zoo.decoding.options import GenerateOptions
from zoo.decoding.scoring import score_task
from zoo.decoding.task import generate_task
from zoo.settings import Settings, default, setting


class CacheOptions(Settings):
    """The options of the neural cache, which both tasks take."""

    cache_size: int = setting(
        0,
        "Favour tokens that followed similar states among this many recent ones.",
        ge=0,
        le=10_000,
    )
    cache_weight: float = setting(0.2, "The cache's share of the probability (λ).", ge=0, lt=1)
    cache_sharpness: float = setting(0.3, "Multiplies the states' similarity (θ).", ge=0, le=100)


class CachedGenerateOptions(CacheOptions, GenerateOptions):
    """The options of the `generate` task."""

    # A small language model's most probable continuation is a loop.
    no_repeat_ngram_size: int = default("no_repeat_ngram_size", 3, GenerateOptions)


class ScoreOptions(CacheOptions):
    """The options of the `score` task."""

    spread_unknown: bool = setting(
        True,
        "Divide <unk>'s probability among as many unknown words as there are known ones. "
        "Without this, nonsense outranks rare words.",
    )


GENERATE = generate_task(
    "Continue a text, to the end of its line.",
    CachedGenerateOptions,
    examples=["The history of the city begins", "In 1914, the ship was"],
    max_length=100_000,
)

SCORE = score_task(
    ScoreOptions, examples=["The game was released in 2004.", "Released the in was 2004 game."]
)
