"""SentencePiece in the graph, plain and as XLM-RoBERTa uses it."""

import tensorflow as tf
import tensorflow_text

from zoo.family import Assets
from zoo.storage.pretrained.bert import SENTENCEPIECE
from zoo.tokenizers.added import AddedTokens
from zoo.tokenizers.settings import read_settings


class SentencePiece(tf.Module):
    """The tokenizer of a serialised SentencePiece model."""

    def __init__(self, model: bytes) -> None:
        self.pieces = tensorflow_text.SentencepieceTokenizer(model)

    def ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Tokenise [rows] strings into ragged [rows, tokens] ids."""
        return self.pieces.tokenize(texts).with_row_splits_dtype(tf.int32)


class XLMRoberta(tf.Module):
    """XLM-RoBERTa's tokenizer, which has four special tokens where SentencePiece has three."""

    def __init__(self, assets: Assets) -> None:
        self.pieces = SentencePiece(assets[SENTENCEPIECE])
        # The unknown token, and the bare mark of a word's start that comes before it.
        textless = self.pieces.pieces.string_to_id(["<unk>", "▁"])
        self.unknown_ids = tuple(_renumber(textless).numpy().tolist())
        added = read_settings(assets).added_tokens
        if any(token["normalized"] for token in added):
            self.strings = tensorflow_text.SentencepieceTokenizer(assets[SENTENCEPIECE], tf.string)
        self.added = AddedTokens(added, self._normalize)

    def ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Tokenise [rows] strings into ragged [rows, tokens] ids."""
        return self.added.ids(texts, self._piece_ids)

    def _normalize(self, texts: tf.Tensor) -> tf.Tensor:
        """Normalise texts by joining their pieces. Temporary bars keep the spaces at the ends."""
        joined = tf.strings.reduce_join(self.strings.tokenize("|" + texts + "|"), 1)
        return tf.strings.regex_replace(
            tf.strings.regex_replace(joined, r"^▁?\||\|$", ""), "▁", " "
        )

    def _piece_ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Tokenise text without added tokens into XLM-RoBERTa's ids."""
        ids = self.pieces.ids(texts)
        return ids.with_values(_renumber(ids.values))


def _renumber(ids: tf.Tensor) -> tf.Tensor:
    """Turn SentencePiece's ids into XLM-RoBERTa's."""
    return tf.where(ids == 0, 3, ids + 1)
