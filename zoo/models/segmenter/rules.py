"""Where a word boundary may not fall, and where one must, whatever the network says.

Gap i lies before character i, so N characters have N + 1 gaps.
"""

from collections.abc import Iterable

import tensorflow as tf

from zoo.models.segmenter import characters as ch
from zoo.tokenizers.lookup import true_indices

# Each pattern is its own pass, and the protected gaps are their union. One alternation would let
# a long failed match restart at every character, in quadratic time.
_CLUSTERS = [
    "[^c][exkzs]+",
    "p+[^c]",
    "L*(?:V+|vV*|t)T*|L+|T+",
    "RR",
    "P(?:[exk]*zP)+",
    "C(?:[xkz]*k[xkz]*C)+",
]

_LETTER = f"A-Za-z{ch.LETTER}"
_DIGIT = f"0-9{ch.DIGIT}"
_PART = f"[{_LETTER}{_DIGIT}][{_LETTER}{_DIGIT}{ch.MARK}]*"
_JOINER = f"[-'{ch.APOSTROPHE}._&]"
# A joiner counts after a letter only: "COVID-19" is one word, and "3-5" is the network's to decide.
_WORD = f"(?:(?:{_PART})?[{_LETTER}]{ch.MARK}*{_JOINER})*{_PART}"
_NUMBER = f"[{_DIGIT}]+(?:[.:/][{_DIGIT}]+)*%?"
_THOUSANDS = f"[{_DIGIT}]+(?:,[{_DIGIT}]{{3}})+"

_NAME = f"[-{_LETTER}0-9]+"
_EMAIL = rf"[-{_LETTER}0-9_%+][-{_LETTER}0-9._%+]*@{_NAME}(?:\.{_NAME})+"
_URL_END = f"-{_LETTER}0-9_~/#@$&*+=%"
_URL_INNER = f"[{_URL_END}.,:;?!'|]"
_BRACKETED = rf"\({_URL_INNER}*\)|\[{_URL_INNER}*\]"
_URL_START = rf"[A-Za-z][A-Za-z0-9+]*[:{ch.WIDE_COLON}]//|(?i:www)\.|(?:{_NAME}\.)+[A-Za-z]{{2,}}/"
_URL = f"(?:{_URL_START})(?:{_URL_INNER}|{_BRACKETED})*(?:[{_URL_END}]|{_BRACKETED})"

_OPEN, _CLOSE = "\x1e", "\x1f"  # in neither class table

Spans = tuple[tf.Tensor, tf.Tensor]


class Rules(tf.Module):
    """Finds forbidden and forced word boundaries around URLs, numbers, Latin words and the like."""

    def __init__(self) -> None:
        self.shapes = tf.Variable(ch.shape_table(), trainable=False)
        self.clusters = tf.Variable(ch.cluster_table(), trainable=False)

    def is_space(self, points: tf.Tensor) -> tf.Tensor:
        """Return which code points are whitespace."""
        return tf.gather(self.shapes, points) == ord(ch.SPACE)

    def is_symbol(self, points: tf.Tensor) -> tf.Tensor:
        """Return which code points are punctuation, symbols or emoji."""
        shapes = tf.gather(self.shapes, points)
        return tf.gather([code in ch.SYMBOLS for code in range(128)], tf.cast(shapes, tf.int32))

    def __call__(self, points: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Return two [N + 1] masks for [N] code points: gaps that may be cut, and that must be."""
        gaps = tf.size(points) + 1
        shapes, clusters = (
            _classes_to_string(tf.gather(t, points)) for t in (self.shapes, self.clusters)
        )
        alone = _concat_spans(
            _find_spans(shapes, p) for p in (_URL, _EMAIL, f"{ch.EMOJI}{ch.MARK}*")
        )
        starts, ends = _concat_spans(
            [
                alone,
                _find_spans(shapes, _WORD),
                _find_spans(shapes, _NUMBER),
                _find_spans(shapes, _THOUSANDS, before=f"[^{_DIGIT}]"),
                *(_find_spans(clusters, pattern) for pattern in _CLUSTERS),
            ]
        )
        by_space = gaps_beside(self.is_space(points))
        allowed = by_space | ~gaps_inside(starts, ends, gaps)
        return allowed, by_space | (allowed & positions_to_mask(tf.concat(alone, 0), gaps))


def gaps_beside(chars: tf.Tensor) -> tf.Tensor:
    """Return the [N + 1] mask of gaps that touch a character in the [N] mask, or a text's end."""
    return tf.concat([[True], chars], 0) | tf.concat([chars, [True]], 0)


def positions_to_mask(positions: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """Return a [size] mask that is true at `positions`."""
    return _count_positions(positions, size) > 0


def gaps_inside(starts: tf.Tensor, ends: tf.Tensor, gaps: tf.Tensor) -> tf.Tensor:
    """Return a [gaps] mask of the gaps that lie strictly inside one of the spans."""
    return tf.cumsum(_count_positions(starts + 1, gaps) - _count_positions(ends, gaps)) > 0


def _count_positions(positions: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    return tf.scatter_nd(positions[:, None], tf.ones_like(positions), [size])


def _classes_to_string(classes: tf.Tensor) -> tf.Tensor:
    return tf.strings.unicode_encode(tf.cast(classes, tf.int32), "UTF-8")


def _find_spans(text: tf.Tensor, pattern: str, before: str = "") -> Spans:
    """Return the starts and ends of `pattern` in ASCII `text`, where `before` matches next.

    Core TensorFlow can only replace, so the matches are marked and the marks are located.
    """
    text = tf.strings.regex_replace(text, f"({pattern})({before})", rf"{_OPEN}\1{_CLOSE}\2")
    codes = tf.io.decode_raw(text, tf.uint8)
    markers = true_indices((codes == ord(_OPEN)) | (codes == ord(_CLOSE)))
    positions = markers - tf.range(tf.size(markers))
    return positions[0::2], positions[1::2]


def _concat_spans(spans: Iterable[Spans]) -> Spans:
    starts, ends = zip(*spans, strict=True)
    return tf.concat(starts, 0), tf.concat(ends, 0)
