"""Text to tokens and back, as words or SentencePiece pieces. Training and both engines use this."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from zoo.family import Assets
from zoo.models.lstm_lm.spacing import WordSpacing, spaced_word
from zoo.runtime.backend import Array, Backend, Ops
from zoo.runtime.sequences import append, drop_last, merge_rows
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


def split_words(ops: Ops, lines: Array, is_known: Callable[[Array], Array]) -> Any:
    """Split [lines] strings into ragged WikiText-style words, leaving known words whole."""
    words = ops.split(ops.regex_replace(lines, r"[\x1c-\x1f\x85]|[^\PZ ]", " "))
    for stage in _STAGES:
        is_new = ~is_known(words.values)
        changed = words.values[is_new]
        for pattern, rewrite in stage:
            changed = ops.regex_replace(changed, pattern, rewrite)
        count = ops.size(is_new)
        places = ops.where(
            is_new, count - 1 + ops.cumsum(ops.cast(is_new, "int32")), ops.range(count)
        )
        parts = ops.split(ops.gather(ops.concat([words.values, changed]), places))
        words = merge_rows(ops, parts, words.row_lengths())
    return words


class Tokenizer:
    """Converts text to word or SentencePiece ids and back."""

    def __init__(self, assets: Assets, backend: Backend) -> None:
        self.ops, vocabulary = backend.ops, read_vocabulary(assets)
        tokens, self.unwritable = vocabulary.tokens, tuple(vocabulary.unwritable)
        self.size, self.unknown = len(tokens), vocabulary.unknown
        self.lower_case, self.zero_digits = vocabulary.lower_case, vocabulary.zero_digits
        self.pieces: Any = None
        if PIECE_MODEL in assets:
            self.pieces = backend.tokenizer("sentencepiece", assets[PIECE_MODEL])
            self.names = backend.table(np.array(tokens, object))
        else:
            self.words = backend.tokenizer("words", tokens[1:])  # a typed "<eos>" stays text
            self.spacing = WordSpacing(tokens, backend)
        spaced = [b"", *map(_detokenize_piece if self.pieces else spaced_word, tokens[1:])]
        # The tokens come twice, the second time without a leading space.
        self.token_bytes = backend.table(
            np.array([*spaced, *(b.removeprefix(b" ") for b in spaced)], object)
        )

    def lines(self, lines: Array) -> tuple[Any, Any]:
        """Tokenise [lines] strings into ragged ids and token strings, each row closed by END."""
        ops = self.ops
        if self.pieces:
            lines = ops.lower(lines) if self.lower_case else lines
            lines = ops.regex_replace(lines, "[0-9]", "0") if self.zero_digits else lines
            pieces = self.pieces.ids(lines)
            ids = pieces.with_values(pieces.values + 1)
            tokens = ids.with_values(ops.gather(self.names, ids.values))
        else:
            tokens = split_words(ops, lines, lambda words: self.words.ids(words) >= 0)
            found = self.words.ids(tokens.values)
            ids = tokens.with_values(ops.where(found < 0, self.unknown, found + 1))
        return append(ops, ids, END), append(ops, tokens, END_TOKEN)

    def texts(self, texts: Array) -> tuple[Any, Any]:
        """Tokenise [rows] texts into ragged ids and token strings, with END for each line break."""
        ops, lines = self.ops, self.ops.split(texts, "\n")
        ids, tokens = (
            drop_last(ops, merge_rows(ops, each, lines.row_lengths()))
            for each in self.lines(lines.values)
        )
        return ids, tokens

    def detokenize(self, history: Array, tokens: Array) -> Array:
        """Decode [rows, texts, steps] tokens to [rows, texts] readable strings.

        The [rows, length] `history` before them decides the first space and which quotes are open.
        """
        ops, tokens = self.ops, self.ops.maximum(tokens, END)
        if self.pieces:
            return ops.reduce_join(ops.gather(self.token_bytes, tokens))
        tokens = ops.where(self.spacing.joined(history, tokens), tokens + self.size, tokens)
        texts = ops.reduce_join(ops.gather(self.token_bytes, tokens))
        return ops.regex_replace(texts, r"(\d:) (\d)", r"\1\2")


def _detokenize_piece(token: str) -> bytes:
    if byte := re.fullmatch("<0x([0-9A-F]{2})>", token):
        return bytes.fromhex(byte[1])
    return token.replace("▁", " ").encode()
