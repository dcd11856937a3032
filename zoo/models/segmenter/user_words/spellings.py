"""The spellings that count as one user word: across script, width and letter case.

The network's own folding will not do, because it makes all digits and all Latin letters alike.
"""

import functools
import unicodedata
from itertools import chain
from pathlib import Path

import numpy as np

from zoo.models.segmenter.characters import CODE_POINTS, code_points

SIMPLIFIED = Path(__file__).with_name("simplified.txt")
SPACE = "\U0010ffff"  # a noncharacter stands for a space, because a trie's words can have none

# Alphabets with case, spaces, enclosed forms, the radicals that PDF files give in place of Chinese
# characters, and the compatibility and full-width forms.
_RANGES = (0x09, 0x590), (0x1E00, 0x2500), (0x2E80, 0x3001), (0xF900, 0xFFF0)


@functools.cache
def spelling_table(traditional: bool) -> dict[int, str]:
    """Return the standard spelling of each code point that has another, for `str.translate`."""
    lines = SIMPLIFIED.read_text(encoding="utf-8").splitlines() if traditional else []
    table = {ord(pair[0]): pair[1] for line in lines if line[0] != "#" for pair in line.split()}
    for point in chain(*(range(*each) for each in _RANGES)):
        char = chr(point)
        plain = SPACE if char.isspace() else unicodedata.normalize("NFKC", char).casefold()
        if len(plain) == 1 and plain != char and char != "\n":
            table[point] = table.get(ord(plain), plain)
    return table


def standard_spelling(text: str) -> str:
    """Return the text in simplified script, half width and lower case, at the same length."""
    return text.translate(spelling_table(True))


@functools.cache
def spelling_offsets(traditional: bool = True) -> np.ndarray:
    """Return what to add to each code point to get its standard spelling."""
    table, offsets = spelling_table(traditional), np.zeros(CODE_POINTS, np.int32)
    points = np.fromiter(table, np.int32)
    offsets[points] = code_points("".join(table.values())) - points
    return offsets
