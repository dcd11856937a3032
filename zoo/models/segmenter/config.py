"""The segmenter's settings."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from zoo.models.backbone import FULL_TUNING_RATE
from zoo.settings import Config, File, default, setting
from zoo.storage.manifest import BaseName

MAX_USER_WORD = 200

CorpusFormat = Literal["auto", "words", "tagged", "conllu"]

BASE_DEFAULTS = {
    "epochs": 4,
    "batch_size": 16,
    "learning_rate": 7e-4,
    "schedule": "linear",
    "warmup": 0.1,
    "dropout": 0.1,
    "augment": 0.1,
    "window": 128,
}


class SegmenterConfig(Config):
    """The training settings of a segmenter model."""

    earlier_defaults = {"pos": False}

    base: BaseName | None = setting(
        None,
        "A BERT checkpoint, such as hf://google-bert/bert-base-chinese, in place of the embeddings "
        "and the LSTMs. It changes these defaults: "
        f"{', '.join(f'{name}={value}' for name, value in BASE_DEFAULTS.items())}.",
        min_length=1,
        structural=True,
    )
    tuning: Literal["lora", "full"] = setting(
        "lora",
        "Which of the base's weights learn. full makes learning_rate default to "
        f"{FULL_TUNING_RATE}.",
        structural=True,
    )
    lora_rank: int = setting(32, "Rank of the base's adapters.", ge=1, le=1024, structural=True)
    pos: bool = setting(True, "Also learn parts of speech, if the corpus has them.")
    architecture: Literal["unstacked", "stacked", "convolutional"] = setting(
        "unstacked",
        "Two LSTMs side by side, a backward one whose outputs feed a forward one, or convolutions, "
        "which are faster.",
        structural=True,
    )
    units: int = setting(
        64, "Cells in each LSTM, or channels in each convolution.", ge=1, structural=True
    )
    projection_dim: int | None = setting(
        None,
        "Reduce the embeddings to this size before the LSTMs, which makes those faster.",
        ge=1,
        structural=True,
    )
    convolutions: int = setting(3, "Each sees one character further.", ge=1, le=16, structural=True)
    char_dim: int = setting(
        64, "Size of a character's embedding. `vectors` sets it.", ge=1, structural=True
    )
    bigram_dim: int = setting(
        16, "Size of a bigram's embedding. `bigram_vectors` sets it.", ge=1, structural=True
    )
    max_chars: int = setting(
        12_000, "Most characters with an embedding of their own.", ge=1, structural=True
    )
    max_bigrams: int = setting(
        100_000, "Most bigrams with an embedding of their own.", ge=1, structural=True
    )
    word_list: Literal["jieba"] | File | None = setting(
        "jieba",
        "Words whose places in the text are features: jieba, a file in jieba's format, or none.",
        structural=True,
    )
    extra_word_lists: list[File] = setting(
        [],
        'More files of words, or folders of them, such as ["THUOCL/data"]. Each may count '
        "frequencies on its own scale.",
        structural=True,
    )
    fold_traditional: bool = setting(
        True, "Let traditional characters share the features of simplified ones.", structural=True
    )
    vectors: File | None = setting(
        None, "Character vectors as word2vec, fastText or GloVe text.", structural=True
    )
    bigram_vectors: File | None = setting(
        None, "The same for bigrams: the file's two-character tokens.", structural=True
    )
    freeze_vectors: bool = setting(False, "Keep the pretrained embeddings as they are.")
    dropout: float = setting(0.3, "Dropout on the LSTMs' input, or in the base.", ge=0, lt=1)
    recurrent_dropout: float = setting(
        0.0, "Dropout on their state. Above 0, a GPU cannot use cuDNN.", ge=0, lt=1
    )
    char_dropout: float = setting(0.02, "Share of characters shown as unknown.", ge=0, lt=1)
    bigram_dropout: float = setting(0.2, "Share of bigrams shown as unknown.", ge=0, lt=1)
    augment: float = setting(
        0.25,
        "Share of the sentences repeated with numbers, Latin words and symbols put in.",
        ge=0,
        le=10,
    )
    window: int = setting(64, "Longer sentences are trained on in parts of this length.", ge=8)
    corpus_format: CorpusFormat = setting("auto", "Words between spaces, word/POS text or CoNLL-U.")
    text_column: str | None = setting(
        None, "The column to read from a table. Default: words, text or sentence."
    )

    epochs: int = default("epochs", 5)
    batch_size: int = default("batch_size", 64)
    learning_rate: float = default("learning_rate", 5e-3)
    min_epoch_steps: int = default("min_epoch_steps", 25)

    @model_validator(mode="before")
    @classmethod
    def _apply_base_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        if not values.get("base"):
            return values
        full = {"learning_rate": FULL_TUNING_RATE} if cls.read("tuning", values) == "full" else {}
        return {**BASE_DEFAULTS, **full, **values}

    @field_validator("extra_word_lists")
    @classmethod
    def _list_folders(cls, paths: list[Path]) -> list[Path]:
        """Replace each folder with its .txt files, whose names the model's card then shows."""
        return [file for path in paths for file in sorted(path.glob("*.txt")) or [path]]

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.base and (self.vectors or self.bigram_vectors):
            raise ValueError("A base has embeddings of its own. Leave out the vectors.")
        if self.base and self.xla:
            raise ValueError("xla cannot compile an encoder that skips padding. Leave it out.")
        if self.extra_word_lists and not self.word_list:
            raise ValueError("extra_word_lists add to word_list, which is none. Set that too.")
        return self
