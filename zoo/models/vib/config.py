"""The classifier's settings."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from zoo.models.backbone import FULL_TUNING_RATE
from zoo.models.vib.columns import PAIRS
from zoo.settings import Config, Schedule, default, setting
from zoo.storage.manifest import BaseName
from zoo.text import Text

Label = Annotated[Text, BeforeValidator(lambda x: str(x) if isinstance(x, int | float) else x)]

# A head alone learns more slowly, and its steps cost next to nothing.
FROZEN_RATE, FROZEN_STEPS = 5e-3, 100
BY_TUNING: dict[str, dict[str, Any]] = {
    "full": {"learning_rate": FULL_TUNING_RATE},
    "frozen": {"learning_rate": FROZEN_RATE, "min_epoch_steps": FROZEN_STEPS},
}


def _column_setting(what: str, names: str) -> Any:
    return setting(None, f"The column of {what}. Default: {names} or the like.")


class VibConfig(Config):
    """The training settings of a vib model."""

    base: BaseName = setting(
        "hf://intfloat/e5-small-v2",
        "The encoder: a BERT-like checkpoint (hf://OWNER/NAME[@REVISION], a Keras preset or a "
        "folder), or a gpt2 model.",
        min_length=1,
        structural=True,
    )
    tuning: Literal["lora", "full", "frozen"] = setting(
        "lora",
        f"Which of the encoder's weights learn. full makes learning_rate default to "
        f"{FULL_TUNING_RATE}, and frozen to {FROZEN_RATE}, with min_epoch_steps={FROZEN_STEPS}.",
        structural=True,
    )
    lora_rank: int = setting(8, "Rank of the adapters.", ge=1, le=1024, structural=True)
    pooling: Literal["mean", "pooler"] = setting(
        "mean", "The mean of the tokens' states, or the encoder's own summary.", structural=True
    )
    max_length: int = setting(256, "Tokens read. A longer text loses its middle.", ge=8)
    encoder_dropout: float = setting(0.0, "Dropout inside the encoder.", ge=0, lt=1)

    head: Literal["vib", "deterministic", "plain"] = setting(
        "vib",
        "The bottleneck, the same network without noise or KL, or a linear layer.",
        structural=True,
    )
    dropout: float = setting(0.1, "Dropout on the encoder's output.", ge=0, lt=1)
    hidden_dim: int = setting(384, "Width of the MLP's second layer.", ge=1, structural=True)
    activation: Literal["tanh", "relu", "sigmoid"] = setting("tanh", "The MLP's.", structural=True)
    ib_dim: int = setting(128, "Dimensions of the bottleneck.", ge=1, structural=True)
    beta: float = setting(1e-3, "Weight of the KL term.", ge=0)
    annealing: Literal["linear", "none"] = setting(
        "linear", "With linear, the KL's weight is min(1, epoch × beta)."
    )
    sample_size: int = setting(5, "Draws over which the task loss is averaged.", ge=1)

    regression: bool | None = setting(
        None, "Predict a number. Default: if the labels are numbers, and not all whole ones."
    )
    pairs: bool | None = setting(None, "Read pairs of texts. Default: if the data has them.")
    text_column: str | None = _column_setting("texts", "text, sentence")
    pair_column: str | None = _column_setting("second texts", "text_pair, sentence2")
    label_column: str | None = _column_setting("labels", "label, category")
    label_map: dict[Label, Label] = setting({}, 'New names for labels, such as {"0": "neg"}.')

    epochs: int = default("epochs", 5)
    batch_size: int = default("batch_size", 16)
    learning_rate: float = default("learning_rate", 5e-4)
    schedule: Schedule = default("schedule", "linear")
    warmup: float = default("warmup", 0.1)
    min_epoch_steps: int = default("min_epoch_steps", 10)

    @model_validator(mode="before")
    @classmethod
    def _apply_tuning_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {**BY_TUNING.get(cls.read("tuning", values), {}), **values}

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.xla and self.tuning != "frozen":
            raise ValueError("xla cannot compile an encoder that skips padding. Leave it out.")
        if not all(map(str.strip, self.label_map.values())):
            raise ValueError("label_map cannot give a label an empty name.")
        if self.pair_column and self.pairs is False:
            raise ValueError("pair_column names second texts, and pairs=false has none.")
        return self

    def input_columns(self) -> list[tuple[str, ...]]:
        """Return the column names, or pairs of them, that may hold an input, likeliest first."""
        if not self.pairs:
            return super().input_columns()
        return [(self.text_column or text, self.pair_column or pair) for text, pair in PAIRS]
