"""The settings and limits that all families on a GPT-2 backbone share."""

from typing import Any, Literal, Self

from pydantic import model_validator

from zoo.settings import Config, Schedule, default, setting
from zoo.storage.manifest import BaseName

SEQUENCES_PER_CALL = 64  # with a full context, distilgpt2's cache takes 38 MB for each
TOKENS_PER_CALL = 5400  # in all the sequences: a step holds several copies of their cache
SIZES = ("layers", "heads", "hidden_dim", "context_length")
FULL_TUNING_RATE = 1e-4


def utf8_size(text: str) -> int:
    """Return the length of `text` in UTF-8 bytes."""
    return len(text.encode())


def _size_setting(what: str) -> Any:
    return setting(
        None, f"{what}, with pretrained=false. Default: the base's.", ge=1, structural=True
    )


class BackboneConfig(Config):
    """The training settings of a model on a GPT-2 backbone."""

    base: BaseName = setting(
        "hf://distilbert/distilgpt2",
        "A GPT-2 checkpoint: hf://OWNER/NAME[@REVISION], a Keras preset or a folder.",
        min_length=1,
        structural=True,
    )
    pretrained: bool = setting(
        True, "If false, take only the base's tokenizer, and start at random.", structural=True
    )
    tuning: Literal["lora", "full", "frozen"] = setting(
        "lora",
        "Which of the base's weights learn. full is implied by pretrained=false, and otherwise "
        f"makes learning_rate default to {FULL_TUNING_RATE}.",
        structural=True,
    )
    lora_rank: int = setting(16, "Rank of the adapters.", ge=1, le=1024, structural=True)
    layers: int | None = _size_setting("Transformer blocks")
    heads: int | None = _size_setting("Attention heads")
    hidden_dim: int | None = _size_setting("Size of the hidden states")
    context_length: int | None = _size_setting("The most tokens seen at once")
    dropout: float = setting(0.0, "Dropout on the embeddings and each branch.", ge=0, lt=1)
    accumulation_steps: int = setting(
        1, "Batches whose gradients are averaged into one step.", ge=1
    )
    softmax_samples: int = setting(
        6144,
        "Tokens that, with the batch's own, stand in for the vocabulary in training. 0 is all.",
        ge=0,
    )

    epochs: int = default("epochs", 2)
    schedule: Schedule = default("schedule", "linear")
    min_epoch_steps: int = default("min_epoch_steps", 10)

    @model_validator(mode="before")
    @classmethod
    def _apply_tuning_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        if not cls.read("pretrained", values):
            return {"tuning": "full", **values}
        if values.get("tuning") == "full":
            return {"learning_rate": FULL_TUNING_RATE, **values}
        return values

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if not self.pretrained and self.tuning != "full":
            raise ValueError("Random weights must all be trained: leave tuning out.")
        if self.xla and self.accumulation_steps > 1:
            raise ValueError("xla cannot compile accumulation_steps above 1. Choose one.")
        for name in SIZES:
            if self.pretrained and getattr(self, name) is not None:
                raise ValueError(f"The base decides {name}. To choose it, add pretrained=false.")
        return self
