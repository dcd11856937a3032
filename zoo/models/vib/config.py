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


# The paper's head keeps the defaults that were chosen for it.
MLP_DEFAULTS = {
    "beta": 1e-3,
    "dropout": 0.1,
    "batch_size": 16,
    "epochs": 5,
    "min_epoch_steps": 10,
    "keep_epoch": "best",
}
# Several labels a text take longer to learn than one, and so does the multilingual encoder.
LONGER_TRAINING = {"learning_rate": 1.5e-3, "min_epoch_steps": 30}
# Telling many classes apart takes larger adapters. A higher rate does not help a few.
MANY_CLASSES, MANY_CLASSES_DEFAULTS = 40, {"learning_rate": 1e-3, "lora_rank": 32}

ENGLISH_BASE = "hf://sentence-transformers/all-mpnet-base-v2"
MULTILINGUAL_BASE = "hf://sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SMALL_BASE = "hf://intfloat/e5-small-v2"
STUDENT_BASE = "hf://sentence-transformers/all-MiniLM-L6-v2"


def _list_defaults(defaults: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in defaults.items())


def _column_setting(what: str, names: str) -> Any:
    return setting(None, f"The column of {what}. Default: {names} or the like.")


class VibConfig(Config):
    """The training settings of a vib model."""

    earlier_defaults = {
        **MLP_DEFAULTS,
        **{"base": SMALL_BASE, "pooling": "mean", "prefix": "", "architecture": "mlp"},
        **dict.fromkeys(("multi_label", "label_names", "calibrate", "final_fit"), False),
    }

    base: BaseName = setting(
        "auto",
        "The encoder: a BERT-like checkpoint (hf://OWNER/NAME[@REVISION], a Keras preset or a "
        "folder), or a gpt2 model. auto chooses by the texts' language and the kind of task. The "
        "multilingual one changes the same defaults as multi_label does.",
        min_length=1,
        structural=True,
    )
    encoder_layers: int | None = setting(
        None,
        "Keep only this many of the encoder's first blocks. 0 leaves its embeddings alone.",
        ge=0,
        structural=True,
    )
    tuning: Literal["lora", "full", "frozen"] = setting(
        "lora",
        f"Which of the encoder's weights learn. full makes learning_rate default to "
        f"{FULL_TUNING_RATE}, and frozen to {FROZEN_RATE}, with min_epoch_steps={FROZEN_STEPS}.",
        structural=True,
    )
    lora_rank: int = setting(
        8,
        f"Rank of the adapters. From {MANY_CLASSES} classes of one label a text, the defaults are "
        f"{_list_defaults(MANY_CLASSES_DEFAULTS)}.",
        ge=1,
        le=1024,
        structural=True,
    )
    pooling: Literal["auto", "mean", "max", "first", "last", "pooler"] = setting(
        "auto",
        "How the tokens' states become one vector. auto follows the encoder's own configuration.",
        structural=True,
    )
    prefix: Text | None = setting(
        None, "Text put before every input. Default: what the encoder expects.", structural=True
    )
    max_length: int = setting(256, "Tokens read. A longer text loses its middle.", ge=8)
    encoder_dropout: float = setting(0.0, "Dropout inside the encoder.", ge=0, lt=1)

    head: Literal["vib", "deterministic", "plain"] = setting(
        "vib",
        "The bottleneck, the same network without noise or KL, or a linear layer.",
        structural=True,
    )
    architecture: Literal["auto", "prototype", "mlp"] = setting(
        "auto",
        "The bottleneck's form: a prior for each class, or the paper's MLP with one prior. auto is "
        "mlp for pairs, for numbers and if one of the MLP's settings is given. mlp changes these "
        f"defaults: {_list_defaults(MLP_DEFAULTS)}.",
        structural=True,
    )
    dropout: float = setting(0.0, "Dropout on the encoder's output.", ge=0, lt=1)
    hidden_dim: int = setting(384, "Width of the MLP's second layer.", ge=1, structural=True)
    activation: Literal["tanh", "relu", "sigmoid"] = setting("tanh", "The MLP's.", structural=True)
    ib_dim: int = setting(128, "Dimensions of the MLP's bottleneck.", ge=1, structural=True)
    beta: float = setting(2.5e-3, "Weight of the KL term.", ge=0)
    annealing: Literal["linear", "none"] = setting(
        "linear", "With linear, the KL's weight is min(1, epoch × beta)."
    )
    sample_size: int = setting(5, "Draws over which the task loss is averaged.", ge=1)
    margin: float = setting(
        0.15, "The lead in cosine that training asks of the right prototype.", ge=0, lt=1
    )
    label_names: bool = setting(True, "Use each class's name as one more training text.")
    calibrate: bool = setting(True, "Fit the probabilities and thresholds to the validation data.")
    final_fit: bool = setting(
        True, "At the end, let the prototypes learn from the rows that were held out."
    )

    multi_label: bool | None = setting(
        None,
        "Give a text any number of labels. Default: if the data has several for a text. "
        f"It changes these defaults: {_list_defaults(LONGER_TRAINING)}.",
    )
    regression: bool | None = setting(
        None, "Predict a number. Default: if the labels are numbers, and not all whole ones."
    )
    pairs: bool | None = setting(None, "Read pairs of texts. Default: if the data has them.")
    text_column: str | None = _column_setting("texts", "text, sentence")
    pair_column: str | None = _column_setting("second texts", "text_pair, sentence2")
    label_column: str | None = _column_setting("labels", "label, category")
    label_map: dict[Label, Label] = setting({}, 'New names for labels, such as {"0": "neg"}.')

    epochs: int = default("epochs", 4)
    keep_epoch: Literal["best", "last"] = default("keep_epoch", "last")
    learning_rate: float = default("learning_rate", 5e-4)
    schedule: Schedule = default("schedule", "linear")
    warmup: float = default("warmup", 0.1)
    min_epoch_steps: int = default("min_epoch_steps", 4)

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
        if self.multi_label and self.regression:
            raise ValueError("A model predicts a number or several labels. Leave one out.")
        return self

    @property
    def has_prototypes(self) -> bool:
        """Tell whether the model compares a text with a prototype of each class."""
        return self.architecture != "mlp" and self.head != "plain"

    def input_columns(self) -> list[tuple[str, ...]]:
        """Return the column names, or pairs of them, that may hold an input, likeliest first."""
        if not self.pairs:
            return super().input_columns()
        return [(self.text_column or text, self.pair_column or pair) for text, pair in PAIRS]
