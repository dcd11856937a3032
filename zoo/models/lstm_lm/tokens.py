"""Text to tokens and back, as words or SentencePiece pieces. Training and the export share this."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from zoo.family import Assets
from zoo.storage.assets import unpack

VOCABULARY = "vocabulary.json.gz"
PIECE_MODEL = "pieces.model"

END = 0  # closes each line, and is what a text starts from. Piece n has the id n + 1.
END_TOKEN, UNKNOWN_TOKEN = "<eos>", "<unk>"


class Vocabulary(NamedTuple):
    """The tokens in id order, with the special ids and the text normalisation to apply."""

    tokens: Sequence[str]
    unknown: int
    unwritable: Sequence[int]  # the unknown token and SentencePiece's control symbols
    lower_case: bool = False  # what a given SentencePiece model expects
    zero_digits: bool = False


def read_vocabulary(assets: Assets) -> Vocabulary:
    """Load the vocabulary from a model's assets."""
    return Vocabulary(**unpack(assets, VOCABULARY))


# From text as people type it to WikiText's tokens. A stage leaves known words alone, so text that
# is already tokenised stays as it is, and "Mr." survives if the vocabulary has it.
_STAGES = [
    [
        ("[‘’]", "'"),
        ("[“”]", '"'),
        (r"<unk>|[^\pL\pN\pM.,'-]|--+|\.\.+", r" \0 "),
        (r",(\PN|$)", r" , \1"),
    ],
    [
        *[(r"(\pN)([.,])(\pN)", r"\1 @\2@ \3"), (r"([\pL\pN])-([\pL\pN])", r"\1 @-@ \2")] * 2,
        (r"([^@]|^),", r"\1 , "),
        (r"^'|['-]$", r" \0 "),
        (r"^-(\PN)", r"- \1"),
        (r"(\pL)'(\pL)", r"\1 '\2"),
    ],
    # A closing full stop, but not that of "U.S." or "...".
    [(r"^([^.]+|.*[^.]{2})\.$", r"\1 ."), (r"^([\pL\pN].*)'$", r"\1 '")],
]


def split_words(lines: tf.Tensor, is_known: Callable[[tf.Tensor], tf.Tensor]) -> tf.RaggedTensor:
    """Split [lines] strings into ragged WikiText-style words, leaving known words whole."""
    words = tf.strings.split(tf.strings.regex_replace(lines, r"[\x1c-\x1f\x85\pZ]", " "))
    for stage in _STAGES:
        new = tf.where(~is_known(words.values))
        changed = tf.gather_nd(words.values, new)
        for pattern, rewrite in stage:
            changed = tf.strings.regex_replace(changed, pattern, rewrite)
        parts = tf.strings.split(tf.tensor_scatter_nd_update(words.values, new, changed))
        words = words.with_values(parts).merge_dims(1, 2)
    return words


class Tokenizer(tf.Module):
    """Converts text to word or SentencePiece ids and back, inside the graph."""

    def __init__(self, assets: Assets) -> None:
        vocabulary = read_vocabulary(assets)
        self.size, self.unknown = len(vocabulary.tokens), vocabulary.unknown
        self.unwritable = tuple(vocabulary.unwritable)
        self.lower_case, self.zero_digits = vocabulary.lower_case, vocabulary.zero_digits
        self.pieces: Any = None
        if PIECE_MODEL in assets:
            import tensorflow_text

            self.pieces = tensorflow_text.SentencepieceTokenizer(assets[PIECE_MODEL])
            self.names = tf.Variable(vocabulary.tokens, trainable=False)
        else:
            # Without END, so that a typed "<eos>" stays text.
            known = tf.lookup.KeyValueTensorInitializer(
                vocabulary.tokens[1:], tf.range(1, self.size)
            )
            self.table = tf.lookup.StaticHashTable(known, default_value=-1)
        detokenize = _detokenize_piece if self.pieces else _detokenize_word
        self.token_bytes = tf.Variable(
            [b"", *map(detokenize, vocabulary.tokens[1:])], trainable=False
        )
        opening = [not self.pieces and bool(_OPENING.fullmatch(t)) for t in vocabulary.tokens]
        self.opening = tf.Variable(np.array(opening), trainable=False)

    def lines(self, lines: tf.Tensor) -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
        """Tokenise [lines] strings into ragged ids and token strings, each row closed by END."""
        if self.pieces:
            lines = tf.strings.lower(lines, "utf-8") if self.lower_case else lines
            lines = tf.strings.regex_replace(lines, "[0-9]", "0") if self.zero_digits else lines
            ids = self.pieces.tokenize(lines) + 1
            tokens = tf.gather(self.names, ids)
        else:
            tokens = split_words(lines, lambda words: self.table.lookup(words) >= 0)
            found = self.table.lookup(tokens.values)
            ids = tokens.with_values(tf.where(found < 0, self.unknown, found))
        column = [tf.size(lines), 1]
        return (
            tf.concat([ids, tf.fill(column, END)], 1),
            tf.concat([tokens, tf.fill(column, END_TOKEN)], 1),
        )

    def texts(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
        """Tokenise [rows] texts into ragged ids and token strings, with END for each line break."""
        lines = tf.strings.split(texts, "\n")
        ids, tokens = (
            lines.with_values(x).merge_dims(1, 2)[:, :-1] for x in self.lines(lines.values)
        )
        return ids, tokens

    def detokenize(self, history: tf.Tensor, tokens: tf.Tensor) -> tf.Tensor:
        """Decode [rows, texts, steps] tokens to [rows, texts] readable strings.

        The [rows, length] `history` before them decides the first space and which quotes are open.
        """
        tokens = tf.maximum(tokens, END)
        last = tf.repeat(history[:, None, -1:], tf.shape(tokens)[1], axis=1)
        before = tf.concat([last, tokens], 2)[:, :, :-1]
        joined = tf.gather(self.opening, before)
        if not self.pieces:  # a quotation mark opens or closes, by how many came before it
            quote = self.table.lookup(tf.constant('"'))
            earlier = tf.math.count_nonzero((history == quote) & (history > 0), 1, dtype=tf.int32)
            quotes = tf.cumsum(tf.cast(tokens == quote, tf.int32), axis=2, exclusive=True)
            inside = (earlier[:, None, None] + quotes) % 2 == 1
            joined |= inside & ((tokens == quote) | (before == quote))
        parts = tf.gather(self.token_bytes, tokens)
        parts = tf.where(joined, tf.strings.regex_replace(parts, "^ ", ""), parts)
        texts = tf.strings.unicode_transcode(tf.strings.reduce_join(parts, 2), "UTF-8", "UTF-8")
        return texts if self.pieces else tf.strings.regex_replace(texts, r"(\d:) (\d)", r"\1\2")


_OPENING = re.compile(r"[(\[{$£€/]|@[-,.]@")
_CLOSING = re.compile(r"[)\]}.,;:!?%'/…]|\.\.\.|['’][^\W\d]+|n't")


def _detokenize_word(token: str) -> bytes:
    """Return a word's bytes, with a leading space unless it attaches to the word before."""
    if re.fullmatch("@[-,.]@", token):
        return token[1].encode()
    return (token if _CLOSING.fullmatch(token) else f" {token}").encode()


def _detokenize_piece(token: str) -> bytes:
    if byte := re.fullmatch("<0x([0-9A-F]{2})>", token):
        return bytes.fromhex(byte[1])
    return token.replace("▁", " ").encode()
