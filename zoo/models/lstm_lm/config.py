"""The LSTM language model's settings."""

from typing import Literal, Self

from pydantic import model_validator

from zoo.settings import Config, File, default, setting


class LanguageModelConfig(Config):
    """The training settings of an lstm-lm model."""

    layers: int = setting(2, "Stacked LSTMs.", ge=1, structural=True)
    units: int = setting(200, "Cells in each LSTM.", ge=1, structural=True)
    embedding_dim: int = setting(
        200,
        "Size of a token's embedding, tied to the output. `vectors` sets it.",
        ge=1,
        structural=True,
    )
    tokenizer: Literal["words", "pieces"] | File = setting(
        "words",
        "words; pieces, to train a SentencePiece model; or a SentencePiece model's file.",
        structural=True,
    )
    vocab_size: int | None = setting(
        None, "Most tokens to keep. Default: 50,000 words or 8,000 pieces.", ge=3, structural=True
    )
    min_count: int | None = setting(
        None,
        "Rarer words are <unk>. Default: 2, or 1 if the corpus has its own <unk>.",
        ge=1,
        structural=True,
    )
    vectors: File | None = setting(
        None, "Token vectors: word2vec (.bin too), fastText or GloVe.", structural=True
    )
    freeze_vectors: bool = setting(False, "Keep the pretrained embeddings as they are.")
    dropout: float = setting(0.2, "Dropout after the embedding and each LSTM.", ge=0, lt=1)
    text_column: str | None = setting(None, "The column to read from a table. Default: text.")
    bptt: int = setting(35, "Tokens that a gradient flows back through.", ge=1)
    softmax_samples: int = setting(
        1536, "Tokens that stand in for the vocabulary in training. 0 is all of them.", ge=0
    )

    batch_size: int = default("batch_size", 64)
    learning_rate: float = default("learning_rate", 8e-3)
    weight_decay: float = default("weight_decay", 0.1)
    min_epoch_steps: int = default("min_epoch_steps", 20)

    @property
    def uses_pieces(self) -> bool:
        """Return whether the tokens are SentencePiece pieces rather than words."""
        return self.tokenizer != "words"

    @property
    def max_vocab_size(self) -> int:
        """Return the vocabulary's size limit: `vocab_size`, or the tokenizer's default."""
        return self.vocab_size or (8_000 if self.uses_pieces else 50_000)

    @model_validator(mode="after")
    def _check_vectors(self) -> Self:
        if self.freeze_vectors and not self.vectors:
            raise ValueError("freeze_vectors needs vectors to freeze.")
        return self
