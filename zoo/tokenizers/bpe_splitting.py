"""GPT-2's first cut of a text, into the words inside which bytes may merge.

The reference is a regular expression with a look-ahead, which TensorFlow's engine lacks:

    's|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+

Here the same cuts follow from each character's class and its neighbours'.
"""

import functools
import sys

import numpy as np
import tensorflow as tf
import tokenizers

OTHER, LETTER, NUMBER, SPACE = range(4)
CONTRACTIONS = ("s", "t", "m", "d", "re", "ve", "ll")


@functools.cache
def _class_ranges() -> tuple[np.ndarray, np.ndarray]:
    """Return the code points at which the character class changes, and the class from each on.

    They come from Hugging Face's own engine, because Unicode versions differ on new letters.
    """
    points = np.arange(sys.maxunicode + 1, dtype="<u4")
    points[0xD800:0xE000] = 0  # surrogates are not text
    everything = points.tobytes().decode("utf-32-le")
    classes = np.full(len(points), OTHER, np.int32)
    for kind, pattern in ((LETTER, r"\p{L}+"), (NUMBER, r"\p{N}+"), (SPACE, r"\s+")):
        runs = tokenizers.pre_tokenizers.Split(tokenizers.Regex(pattern), "removed", invert=True)
        for _, (start, end) in runs.pre_tokenize_str(everything):
            classes[start:end] = kind
    firsts = np.flatnonzero(np.diff(classes, prepend=-1)).astype(np.int32)
    return firsts, classes[firsts]


def word_starts(points: tf.RaggedTensor) -> tf.Tensor:
    """Return a flat mask over the ragged code points that is true where a word starts."""
    firsts, classes = _class_ranges()
    point, row = points.values, points.value_rowids()
    kind = tf.gather(classes, tf.searchsorted(firsts, point, side="right") - 1)

    def shifted(values: tf.Tensor, offset: int) -> tf.Tensor:
        """Return the value `offset` positions ahead of each, or -1 outside the same text."""
        places = tf.range(tf.size(values)) + offset
        clipped = tf.clip_by_value(places, 0, tf.size(values) - 1)
        inside = (places == clipped) & (tf.gather(row, clipped) == row)
        return tf.where(inside, tf.gather(tf.cast(values, tf.int32), clipped), -1)

    following = shifted(kind, 1)
    last_space = (kind == SPACE) & (following >= 0) & (following != SPACE)
    after_blank = (shifted(point, -1) == ord(" ")) & (kind != SPACE)
    starts = ((kind != shifted(kind, -1)) | last_space) & ~after_blank

    opening = starts & (point == ord("'"))
    ahead = [shifted(point, 1), shifted(point, 2)]
    lengths = tf.zeros_like(point)  # of the contraction that opens here, with its apostrophe
    for letters in CONTRACTIONS:
        same = [seen == ord(letter) for seen, letter in zip(ahead, letters, strict=False)]
        lengths = tf.where(opening & tf.reduce_all(same, 0), len(letters) + 1, lengths)
    inside = shifted(lengths, -1) > 0
    return (starts & ~inside) | (shifted(lengths, -2) == 2) | (shifted(lengths, -3) == 3)
