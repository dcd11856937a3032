"""Converting a dialog, one turn per line, to a speech recogniser's words and then to tokens."""

from typing import NamedTuple

import tensorflow as tf
import tensorflow_text

from zoo.models.turngpt.dialogs import APOSTROPHES
from zoo.tokenizers.bpe import BytePairTokenizer

_LETTER = r"[\pL\pN\pM]"
_AFTER = r"([^\pL\pN\pM'&-]|$)"  # not 're-open', 'T-shirt' or 'M&S' in quotes
_REWRITES = [
    (r"[\x{300}-\x{36f}\x{ad}\x{fe00}-\x{fe0f}]", ""),  # accents, and what only steers the display
    (r"[^\S\n]+", " "),
    # Tokenised text has spaces at its apostrophes. Those of "the boys' toys" must stay.
    (r"(\pL)s' ", r"\1s "),
    (rf"(?m)({_LETTER}) ?' ?(s|t|m|d|re|ve|ll){_AFTER}", r"\1'\2\3"),
    (rf"(?m)({_LETTER}) ?' ?(s|t|m|d|re|ve|ll) ?' ?(ve){_AFTER}", r"\1'\2'\3\4"),
    (r"(^|[^\pL\pN\pM'])([cdloy]|ma) ' (\pL)", r"\1\2'\3"),
    (r"(\pL) n't\b", r"\1n't"),
    (r"[^\pL\pN\pM'\n]", " "),
    (r"''+", " "),
    (r"(?m)(^| )['\pM]+", " "),
    (r"(?m)'( |$)", " "),
]


def normalise(text: tf.Tensor) -> tf.Tensor:
    """Lower-case the text and remove accents and punctuation, except apostrophes inside words."""
    text = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8")
    text = tf.strings.regex_replace(text, r"\x00", " ")  # where tf.strings.lower would stop
    text = tf.strings.regex_replace(text, f"[{APOSTROPHES}]", "'")
    text = tf.strings.lower(tensorflow_text.normalize_utf8(text, "NFKD"), "utf-8")
    for pattern, rewrite in _REWRITES:
        text = tf.strings.regex_replace(text, pattern, rewrite)
    return tensorflow_text.normalize_utf8(text, "NFC")


class Encoded(NamedTuple):
    """Dialogs as a start token and their turns, with a <ts> after each but the last."""

    ids: tf.RaggedTensor  # [dialogs, tokens]
    speakers: tf.RaggedTensor  # 0 or 1 for each token. A <ts> has that of the turn it ends
    word_ends: tf.RaggedTensor  # whether the token is a word's last
    words: tf.RaggedTensor  # [dialogs, turns, words]


def encode(tokenizer: BytePairTokenizer, text: tf.Tensor) -> Encoded:
    """Normalise and tokenise [dialogs] strings that have one turn per line.

    <ts> has the id after the vocabulary's last, so no text can produce it.
    """
    lines = tf.strings.split(normalise(text), "\n")
    spoken = lines.with_values(tf.strings.strip(lines.values) != "")
    words = tf.strings.split(tf.ragged.boolean_mask(lines, spoken))
    turns = words.values
    turn = turns.value_rowids()
    dialog = tf.gather(words.value_rowids(), turn)
    closes = tf.range(tf.size(turn, tf.int64)) + 1 == tf.gather(turns.row_limits(), turn)
    closes &= turn + 1 < tf.gather(words.row_limits(), dialog)

    pieces = tokenizer.ids(" " + turns.values)
    lengths = tf.cast(pieces.row_lengths(), tf.int64)
    steps = tf.ragged.range(lengths + tf.cast(closes, tf.int64))
    word, step = steps.value_rowids(), steps.values
    last = tf.gather(lengths, word) - 1
    first = tf.gather(tf.cast(pieces.row_starts(), tf.int64), word)
    ids = tf.gather(pieces.values, first + tf.minimum(step, last))
    speakers = tf.cast((turn - tf.gather(words.row_starts(), dialog)) % 2, tf.int32)

    def by_dialog(values: tf.Tensor, start: int | bool) -> tf.RaggedTensor:
        rows = tf.RaggedTensor.from_value_rowids(
            values, tf.gather(dialog, word), words.nrows(), validate=False
        )
        return tf.concat([tf.fill([words.nrows(), 1], start), rows], 1)

    return Encoded(
        by_dialog(tf.where(step > last, tokenizer.size, ids), tokenizer.start),
        by_dialog(tf.gather(speakers, word), 0),
        by_dialog(step == last, False),
        words,
    )


def writable(tokenizer: BytePairTokenizer) -> tf.Tensor:
    """Return a [vocabulary] mask of the tokens that can occur in normalised text.

    A token that is only part of a character counts, because it might.
    """
    token_bytes = tokenizer.token_bytes
    text = tf.strings.unicode_transcode(token_bytes, "UTF-8", "UTF-8", errors="ignore")
    plain = tf.strings.regex_full_match(text, r" ?[\p{Ll}\p{Lo}\p{Lm}\pN\pM']*")
    return plain & (tf.strings.length(token_bytes) > 0)
