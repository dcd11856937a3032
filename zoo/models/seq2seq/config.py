"""The encoder-decoder's settings."""

from typing import Self

from pydantic import model_validator

from zoo.settings import Config, Schedule, default, setting

MAX_SOURCE = 1000
MAX_TARGET = 1000

# What tables usually call the two columns.
SOURCES = ("source", "title", "input", "name", "question", "prompt", "src")
TARGETS = ("target", "text", "description", "output", "answer", "completion", "tgt")


class Seq2SeqConfig(Config):
    """The training settings of a seq2seq model."""

    layers: int = setting(2, "LSTMs in the encoder, and in the decoder.", ge=1, structural=True)
    units: int = setting(256, "Cells in each LSTM.", ge=1, structural=True)
    embedding_dim: int = setting(64, "Size of a character's embedding.", ge=1, structural=True)
    attention: bool = setting(True, "Let the decoder look back at the source.", structural=True)
    copying: bool = setting(
        True, "Let it copy the source's characters, unknown ones too.", structural=True
    )
    max_chars: int = setting(
        5000, "Most characters with an embedding of their own.", ge=1, structural=True
    )
    dropout: float = setting(0.25, "Dropout after the embeddings and each LSTM.", ge=0, lt=1)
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

    epochs: int = default("epochs", 10)
    learning_rate: float = default("learning_rate", 5e-3)
    weight_decay: float = default("weight_decay", 0.1)
    schedule: Schedule = default("schedule", "exponential")
    decay: float = default("decay", 0.75)
    min_epoch_steps: int = default("min_epoch_steps", 40)

    @model_validator(mode="after")
    def _check_copying(self) -> Self:
        if self.copying and not self.attention:
            raise ValueError("copying needs attention. Set both to false, or attention to true.")
        return self

    def input_columns(self) -> list[tuple[str, ...]]:
        """Return the names of the columns that may hold the source text, likeliest first."""
        return [(name,) for name in (self.source_column, *SOURCES, "text") if name]
