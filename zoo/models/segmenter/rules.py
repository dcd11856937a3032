"""Where a word boundary may not fall, and where one must, whatever the network says.

Gap i lies before character i, so N characters have N + 1 gaps.
"""

import string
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
    def __init__(self) -> None:
        self.shapes = tf.Variable(ch.shape_table(), trainable=False)
        self.clusters = tf.Variable(ch.cluster_table(), trainable=False)

    def is_space(self, points: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.shapes, points) == ord(ch.SPACE)

    def is_symbol(self, points: tf.Tensor) -> tf.Tensor:
        shapes = tf.gather(self.shapes, points)
        symbols = (string.punctuation + ch.SYMBOL + ch.EMOJI).encode()
        return tf.gather([code in symbols for code in range(128)], tf.cast(shapes, tf.int32))

    def __call__(self, points: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """[N] code points to two [N + 1] masks: gaps that may be cut, and gaps that must be."""
        gaps = tf.size(points) + 1
        shapes, clusters = (_as_string(tf.gather(t, points)) for t in (self.shapes, self.clusters))
        alone = _joined(_find(shapes, p) for p in (_URL, _EMAIL, f"{ch.EMOJI}{ch.MARK}*"))
        starts, ends = _joined(
            [
                alone,
                _find(shapes, _WORD),
                _find(shapes, _NUMBER),
                _find(shapes, _THOUSANDS, before=f"[^{_DIGIT}]"),
                *(_find(clusters, pattern) for pattern in _CLUSTERS),
            ]
        )
        by_space = beside(self.is_space(points))
        allowed = by_space | ~inside(starts, ends, gaps)
        return allowed, by_space | (allowed & marked(tf.concat(alone, 0), gaps))


def beside(chars: tf.Tensor) -> tf.Tensor:
    """Which gaps touch one of the masked characters, or an end of the text."""
    return tf.concat([[True], chars], 0) | tf.concat([chars, [True]], 0)


def marked(positions: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    return _counts(positions, size) > 0


def inside(starts: tf.Tensor, ends: tf.Tensor, gaps: tf.Tensor) -> tf.Tensor:
    """Which gaps lie strictly inside one of the spans."""
    return tf.cumsum(_counts(starts + 1, gaps) - _counts(ends, gaps)) > 0


def _counts(positions: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    return tf.scatter_nd(positions[:, None], tf.ones_like(positions), [size])


def _as_string(classes: tf.Tensor) -> tf.Tensor:
    return tf.strings.unicode_encode(tf.cast(classes, tf.int32), "UTF-8")


def _find(text: tf.Tensor, pattern: str, before: str = "") -> Spans:
    """The spans of `pattern` in ASCII `text`. Core TensorFlow can only replace, so mark them."""
    text = tf.strings.regex_replace(text, f"({pattern})({before})", rf"{_OPEN}\1{_CLOSE}\2")
    codes = tf.io.decode_raw(text, tf.uint8)
    markers = true_indices((codes == ord(_OPEN)) | (codes == ord(_CLOSE)))
    positions = markers - tf.range(tf.size(markers))
    return positions[0::2], positions[1::2]


def _joined(spans: Iterable[Spans]) -> Spans:
    starts, ends = zip(*spans, strict=True)
    return tf.concat(starts, 0), tf.concat(ends, 0)
