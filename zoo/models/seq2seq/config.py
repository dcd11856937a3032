"""The encoder-decoder's settings."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import model_validator

from zoo.settings import Config, Schedule, default, setting
from zoo.text import Text

MAX_SOURCE = 1000
MAX_TARGET = 1000

# What tables usually call the two columns.
SOURCES = ("source", "title", "input", "name", "question", "prompt", "src")
TARGETS = ("target", "text", "description", "output", "answer", "completion", "tgt")

TRANSDUCTION_DEFAULTS = {
    "decoder_layers": 1,
    "embedding_dim": 128,
    "dropout": 0.2,
    "embedding_dropout": 0.1,
    "weight_decay": 0.02,
    "r_drop": 1.5,
    "label_smoothing": 0.05,
    "average_decay": 0.999,
    "strip_citations": False,
    "epochs": 100,
    "min_epoch_steps": 100,
    "warmup": 0.005,
    "schedule": "plateau",
    "decay": 0.5,
    "plateau_patience": 4,
    "patience": 12,
}
_EARLIER_TRANSDUCTION_DEFAULTS = {
    "embedding_dim": 64,
    "dropout": 0.3,
    "embedding_dropout": None,
    "weight_decay": 0.1,
    "r_drop": 0.0,
    "label_smoothing": 0.1,
    "learning_rate": 3e-3,
    "plateau_patience": 3,
    "patience": 8,
}
_NEED_ATTENTION = ("bidirectional", "forward_attention")
_PREVENT_COPYING = ("source_symbols", "target_symbols", "decompose_hangul")
_LISTED = ", ".join(f"{k}={str(v).lower()}" for k, v in TRANSDUCTION_DEFAULTS.items())


class Seq2SeqConfig(Config):
    """The training settings of a seq2seq model."""

    earlier_defaults: ClassVar[Mapping[str, Any]] = {
        **dict.fromkeys(("transduction", *_PREVENT_COPYING), False),
        "embedding_dropout": None,
        "r_drop": 0.0,
    }
    changed_dependent_defaults: ClassVar[Mapping[str, tuple[Any, Any]]] = {
        name: (earlier, TRANSDUCTION_DEFAULTS.get(name))
        for name, earlier in _EARLIER_TRANSDUCTION_DEFAULTS.items()
    }

    transduction: bool | None = setting(
        None,
        "Learn a right answer for each source, as in pronunciation or inflection, and keep the "
        "epoch with the best exact match. Default: if the targets are short, or are edited "
        "sources. It turns on bidirectional and forward_attention, and changes these defaults: "
        f"{_LISTED}.",
    )
    source_symbols: bool | None = setting(
        None,
        "Read a source as space-separated symbols. Default: if it looks so, in a transduction.",
        structural=True,
    )
    target_symbols: bool | None = setting(
        None,
        "Write a target as space-separated symbols, such as phonemes. The default is likewise.",
        structural=True,
    )
    decompose_hangul: bool | None = setting(
        None,
        "Read a source's Korean syllables as their letters. Default: in a transduction from Hangul "
        "to another script.",
        structural=True,
    )
    layers: int = setting(2, "LSTM layers in the encoder.", ge=1, structural=True)
    decoder_layers: int | None = setting(
        None, "LSTM layers in the decoder. Default: as many.", ge=1, structural=True
    )
    bidirectional: bool = setting(
        False, "Let half of the encoder's cells read the source backwards.", structural=True
    )
    units: int = setting(256, "Cells in each layer.", ge=1, structural=True)
    embedding_dim: int = setting(64, "Size of a token's embedding.", ge=1, structural=True)
    attention: bool = setting(True, "Let the decoder look back at the source.", structural=True)
    forward_attention: bool = setting(
        False, "Make attention prefer to move through the source in order.", structural=True
    )
    copying: bool = setting(
        True,
        "Let the decoder copy the source's characters, unknown ones too. It is off with symbols "
        "and with decompose_hangul.",
        structural=True,
    )
    max_chars: int = setting(
        5000, "Most characters, or symbols, with an embedding of their own.", ge=1, structural=True
    )
    dropout: float = setting(0.25, "Dropout after each LSTM.", ge=0, lt=1)
    embedding_dropout: float | None = setting(
        None, "Dropout after the embeddings. Default: the same as dropout.", ge=0, lt=1
    )
    r_drop: float = setting(
        0.0,
        "Weight of the divergence between two passes with different dropout (R-Drop). Above 0, a "
        "step takes about half as long again.",
        ge=0,
    )
    label_smoothing: float = setting(
        0.0, "Share of each target's probability that is spread over all tokens.", ge=0, lt=1
    )
    average_decay: float = setting(
        0.0, "Validate and save a moving average of the weights. 0 is off.", ge=0, lt=1
    )
    augment: float = setting(
        0.1, "Share of the examples repeated with the source in unknown characters.", ge=0, le=10
    )
    source_column: str | None = setting(None, "The column to read, if it is not obvious.")
    target_column: str | None = setting(None, "The column to learn to write, likewise.")
    strip_citations: bool = setting(
        True, "Remove marks such as [3] and [citation needed] from prose."
    )
    first_sentence: bool = setting(False, "Keep only each target's first sentence.")
    max_source_length: int = setting(200, "Leave out longer sources.", ge=1, le=MAX_SOURCE)
    min_target_length: int = setting(1, "Leave out shorter targets.", ge=1)
    max_target_length: int = setting(MAX_TARGET, "Leave out longer targets.", ge=1, le=MAX_TARGET)
    examples: list[Text] = setting([], "Sources that the web page and the card offer to try.")

    epochs: int = default("epochs", 10)
    learning_rate: float = default("learning_rate", 5e-3)
    weight_decay: float = default("weight_decay", 0.1)
    schedule: Schedule = default("schedule", "exponential")
    decay: float = default("decay", 0.75)
    min_epoch_steps: int = default("min_epoch_steps", 40)

    @model_validator(mode="before")
    @classmethod
    def _apply_dependent_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        defaults: dict[str, Any] = {}
        if cls.read("transduction", values):
            defaults |= TRANSDUCTION_DEFAULTS
            if cls.read("attention", values):
                defaults |= dict.fromkeys(_NEED_ATTENTION, True)
            else:  # the encoder's last states are then all that the decoder has
                del defaults["decoder_layers"]
        if any(cls.read(name, values) for name in _PREVENT_COPYING):
            defaults["copying"] = False
        return {**defaults, **values}

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for name in ("copying", *_NEED_ATTENTION):
            if getattr(self, name) and not self.attention:
                raise ValueError(
                    f"{name} needs attention. Set both to false, or attention to true."
                )
        for name in _PREVENT_COPYING:
            if getattr(self, name) and self.copying:
                raise ValueError(f"With {name}, no characters can be copied. Set copying=false.")
        if self.source_symbols and self.decompose_hangul:
            raise ValueError("decompose_hangul applies to characters, and not to source_symbols.")
        if self.bidirectional and self.units % 2:
            raise ValueError(f"bidirectional needs an even number of units, not {self.units}.")
        return self

    @property
    def decoder_depth(self) -> int:
        """Return the number of LSTM layers in the decoder."""
        return self.decoder_layers or self.layers

    def input_columns(self) -> list[tuple[str, ...]]:
        """Return the names of the columns that may hold the source text, likeliest first."""
        return [(name,) for name in (self.source_column, *SOURCES, "text", "word") if name]
