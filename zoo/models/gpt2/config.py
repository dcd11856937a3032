"""The GPT-2 language model's settings."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import model_validator

from zoo.decoding.options import HealingOptions
from zoo.models.backbone import BackboneConfig
from zoo.settings import default, setting
from zoo.text import Text


class GPT2Config(BackboneConfig):
    """The training settings of a gpt2 model."""

    block_size: int = setting(256, "Tokens in a training sequence.", ge=2)
    documents: Literal["auto", "line", "paragraph", "file"] = setting(
        "auto", "What one document of a text file is. auto is line, but file for wrapped prose."
    )
    document_markers: bool = setting(
        True, "Take <|endoftext|> and <|startoftext|> in the data as boundaries between documents."
    )
    text_column: str | None = setting(None, "The column to read from a table. Default: text.")
    never_write: list[Text] = setting([], "Generate no token that holds one of these strings.")
    generation: dict[str, Any] = setting({}, "The model's own defaults for `generate`.")

    batch_size: int = default("batch_size", 4)
    valid_share: float = default("valid_share", 0.05)

    earlier_defaults: ClassVar[Mapping[str, Any]] = {"document_markers": False}

    @model_validator(mode="after")
    def _check_generation(self) -> Self:
        HealingOptions.parse(self.generation)
        if "" in self.never_write:
            raise ValueError("never_write cannot hold an empty string.")
        return self

    def task_defaults(self, task: str) -> dict[str, Any]:
        """Return the model's defaults for `generate`, and none for any other task."""
        if task != "generate":
            return {}
        # In a small context, the usual number of new tokens would leave no room for a prompt.
        room = (self.context_length or math.inf) / 2
        small = room < HealingOptions().max_new_tokens
        return {**({"max_new_tokens": math.ceil(room)} if small else {}), **self.generation}
