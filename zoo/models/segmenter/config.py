"""The segmenter's settings."""

from typing import Literal

from zoo.settings import Config, File, default, setting

MAX_USER_WORD = 200

CorpusFormat = Literal["auto", "words", "tagged", "conllu"]


class SegmenterConfig(Config):
    """The training settings of a segmenter model."""

    architecture: Literal["unstacked", "stacked", "convolutional"] = setting(
        "unstacked",
        "Two LSTMs side by side, a backward one whose outputs feed a forward one, or convolutions, "
        "which are faster.",
        structural=True,
    )
    units: int = setting(
        64, "Cells in each LSTM, or channels in each convolution.", ge=1, structural=True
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
    dropout: float = setting(0.3, "Dropout on the LSTMs' input.", ge=0, lt=1)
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
