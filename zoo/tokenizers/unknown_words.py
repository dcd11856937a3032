"""How both versions of WordPiece split a word that has a character which the vocabulary lacks.

Plain WordPiece gives all of `terrible😡` one unknown token. Here such a word is split at the
missing characters and tokenised again. A run of them, such as an emoji with a skin tone or a word
in another script, is read as its first character: by name if that is an emoji, and otherwise as
the unknown token. A word that plain WordPiece can read is never changed.
"""

import re
import unicodedata
from collections.abc import Iterable

# The first and last code points of the emoji and the pictographs among them, as of Unicode 14.
# Names never change, and every supported Python has these, so ids do not depend on its version.
EMOJI_RANGES = (
    *((0x231A, 0x231B), (0x23E9, 0x23F3), (0x2600, 0x2767), (0x2B50, 0x2B50), (0x2B55, 0x2B55)),
    *((0x1F191, 0x1F19A), (0x1F300, 0x1F3FA), (0x1F400, 0x1F64F), (0x1F680, 0x1F6D7)),
    *((0x1F6DD, 0x1F6EC), (0x1F6F0, 0x1F6FC), (0x1F7E0, 0x1F7EB), (0x1F90C, 0x1F9FF)),
    *((0x1FA70, 0x1FA74), (0x1FA78, 0x1FA7C), (0x1FA80, 0x1FA86), (0x1FA90, 0x1FAAC)),
    *((0x1FAB0, 0x1FABA), (0x1FAC0, 0x1FAC5), (0x1FAD0, 0x1FAD9), (0x1FAE0, 0x1FAE7)),
    (0x1FAF0, 0x1FAF6),
)


class UnknownWordRules:
    """The rules for one vocabulary, as data.

    Replacing each match of `pattern` with `replacement` puts spaces between a normalised word's
    parts, in Python's `re` and in TensorFlow. A part that is in `names` is then read as its name.
    """

    replacement = r" \1\2 "

    def __init__(self, tokens: Iterable[str]) -> None:
        vocabulary = set(tokens)
        known = {token for token in vocabulary if len(token) == 1}
        # A character without a "##" form can only open a word, so it becomes a part too.
        initial_only = {char for char in known if f"##{char}" not in vocabulary}
        missing = f"[^{_character_class(known)}]"
        self.pattern = f"({missing}){missing}*|([{_character_class(initial_only)}])"
        emoji = (chr(point) for first, last in EMOJI_RANGES for point in range(first, last + 1))
        self.names = {
            char: unicodedata.name(char).lower().replace("-", " ")
            for char in emoji
            if char not in known
        }


def _character_class(characters: set[str]) -> str:
    """Return the inside of a regular expression's brackets. A space keeps it from being empty."""
    return " " + re.escape("".join(sorted(characters)))
