"""How both versions of WordPiece split a word that has a character which the vocabulary lacks.

Plain WordPiece gives all of `terrible😡` one unknown token. Here such a word is split at the
missing characters and tokenised again. A run of them becomes one unknown token, except that an
emoji which shows a feeling is read as its Unicode name. The name stands for the rest of the run
too, so that a skin tone adds nothing and a row of emoji cannot push the words out of a truncated
text. A word that plain WordPiece can read is never changed.
"""

import re
import unicodedata
from collections.abc import Iterable

# The first and last code points of the emoji that are read by name. The names of objects would
# draw a classifier away from the text's topic. Unicode never changes a name, and every supported
# Python has all of these (Unicode 14), so the ids do not depend on Python's version.
_FACES = (
    *((0x2639, 0x263A), (0x1F600, 0x1F644), (0x1F910, 0x1F917), (0x1F920, 0x1F92F)),
    *((0x1F970, 0x1F976), (0x1F978, 0x1F97A), (0x1FAE0, 0x1FAE5)),
)
_HEARTS = (
    *((0x2665, 0x2665), (0x2763, 0x2764), (0x1F493, 0x1F49F), (0x1F5A4, 0x1F5A4)),
    *((0x1F90D, 0x1F90E), (0x1F9E1, 0x1F9E1)),
)
_THUMBS = ((0x1F44D, 0x1F44E),)
EMOJI_NAMES = {
    chr(point): unicodedata.name(chr(point)).lower().replace("-", " ")
    for first, last in (*_FACES, *_HEARTS, *_THUMBS)
    for point in range(first, last + 1)
}


class UnknownWordRules:
    """The rules for one vocabulary, as data.

    Replacing each match of `pattern` with `replacement` puts spaces between a normalised word's
    parts, in Python's `re` and in TensorFlow. A part that is in `names` is then read as its name.
    """

    replacement = r" \1\2 "

    def __init__(self, tokens: Iterable[str]) -> None:
        vocabulary = set(tokens)
        known = {token for token in vocabulary if len(token) == 1}
        self.names = {char: name for char, name in EMOJI_NAMES.items() if char not in known}
        missing, named = f"[^{_listed(known)}]", f"[{_listed(self.names)}]"
        unnamed = f"[^{_listed([*known, *self.names])}]"
        # A character without a "##" form cannot continue a word, so it becomes a part too.
        initial_only = f"[{_listed(char for char in known if f'##{char}' not in vocabulary)}]"
        self.pattern = f"({named}){missing}*|({unnamed}+|{initial_only})"


def _listed(characters: Iterable[str]) -> str:
    """Return the inside of a character class. A space, which no word has, keeps it non-empty."""
    return " " + re.escape("".join(sorted(characters)))
