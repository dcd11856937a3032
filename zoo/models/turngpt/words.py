"""Converting a dialog, one turn per line, to a speech recogniser's words and then to tokens."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from zoo.models.turngpt.dialogs import APOSTROPHES
from zoo.runtime import numpy_ops
from zoo.runtime.backend import Array, Ops
from zoo.runtime.sequences import merge_rows, prepend

_LETTER = r"[\pL\pN\pM]"
_AFTER = r"([^\pL\pN\pM'&-]|$)"  # not 're-open', 'T-shirt' or 'M&S' in quotes
# Normalising a run of marks takes quadratic time. No script needs more than 30 (UAX #15).
_LONG_RUN_OF_MARKS = r"([\pM\x{ff9e}\x{ff9f}]{30})[\pM\x{ff9e}\x{ff9f}]+"
_REWRITES = [
    (r"[\x{300}-\x{36f}\x{ad}\x{fe00}-\x{fe0f}]", ""),  # accents, and what only steers the display
    (r"[^\S\n]{2,}|[^\S\n ]", " "),
    # Tokenised text has spaces at its apostrophes. Those of "the boys' toys" must stay.
    (r"(\pL)s' ", r"\1s "),
    (rf"(?m)({_LETTER}) ?' ?(s|t|m|d|re|ve|ll){_AFTER}", r"\1'\2\3"),
    (rf"(?m)({_LETTER}) ?' ?(s|t|m|d|re|ve|ll) ?' ?(ve){_AFTER}", r"\1'\2'\3\4"),
    (r"(^|[^\pL\pN\pM'])([cdloy]|ma) ' (\pL)", r"\1\2'\3"),
    (r"(\pL) n't\b", r"\1n't"),
    (r"[^\pL\pN\pM'\n ]", " "),
    (r"''+", " "),
    (r"(?m)(^| )['\pM]+", " "),
    (r"(?m)'( |$)", " "),
]


def normalise(ops: Ops, text: Array) -> Array:
    """Lower-case the text and remove accents and punctuation, except apostrophes inside words."""
    text = ops.regex_replace(text, r"\x00", " ")  # it counts as a space beside an apostrophe too
    text = ops.regex_replace(text, f"[{APOSTROPHES}]", "'")
    text = ops.lower(ops.normalize(ops.regex_replace(text, _LONG_RUN_OF_MARKS, r"\1"), "NFKD"))
    for pattern, rewrite in _REWRITES:
        text = ops.regex_replace(text, pattern, rewrite)
    return ops.normalize(ops.regex_replace(text, _LONG_RUN_OF_MARKS, r"\1"), "NFC")


class Encoded(NamedTuple):
    """Dialogs as a start token and their turns, with a <ts> after each but the last. All ragged."""

    ids: Any  # [dialogs, tokens]
    speakers: Any  # 0 or 1 for each token. A <ts> has that of the turn it ends
    word_ends: Any  # whether the token is a word's last
    words: Any  # [dialogs, words]
    turn_lengths: Any  # [dialogs, turns], in words


def encode(ops: Ops, tokenizer: Any, text: Array) -> Encoded:
    """Normalise and tokenise [dialogs] strings that have one turn per line.

    `tokenizer` is a BPE tokenizer. <ts> has the id after its last, so no text can produce it.
    """
    lines = ops.split(normalise(ops, text), "\n")
    line_words = ops.split(lines.values)
    spoken, words = line_words.row_lengths() > 0, merge_rows(ops, line_words, lines.row_lengths())
    turns = ops.ragged(words.values, line_words.row_lengths()[spoken])
    turn_counts = ops.bincount(lines.value_rowids()[spoken], ops.size(text))
    dialogs = ops.ragged(turns.row_lengths(), turn_counts)
    turn, dialog = turns.value_rowids(), words.value_rowids()  # of each word
    closes = ops.range(ops.size(turn)) + 1 == ops.gather(turns.row_limits(), turn)
    closes &= turn + 1 < ops.gather(dialogs.row_limits(), dialog)

    pieces = tokenizer.ids(" " + words.values)
    steps = ops.ragged_range(0, pieces.row_lengths() + ops.cast(closes, "int32"))
    word, step = steps.value_rowids(), steps.values
    last = ops.gather(pieces.row_lengths(), word) - 1
    ids = ops.gather(pieces.values, ops.gather(pieces.row_starts(), word) + ops.minimum(step, last))
    speakers = (turn - ops.gather(dialogs.row_starts(), dialog)) % 2
    tokens = merge_rows(ops, steps, words.row_lengths())
    return Encoded(
        prepend(
            ops, tokens.with_values(ops.where(step > last, tokenizer.size, ids)), tokenizer.start
        ),
        prepend(ops, tokens.with_values(ops.gather(speakers, word)), 0),
        prepend(ops, tokens.with_values(step == last), False),
        words,
        dialogs,
    )


def writable(token_bytes: Sequence[bytes]) -> np.ndarray:
    """Return a [vocabulary] mask of the tokens that can occur in normalised text.

    A token that is only part of a character counts, because it might.
    """
    texts = np.array([content.decode(errors="ignore") for content in token_bytes], object)
    plain = numpy_ops.regex_full_match(texts, r" ?[\p{Ll}\p{Lo}\p{Lm}\pN\pM']*")
    return plain & np.array(list(map(bool, token_bytes)))
