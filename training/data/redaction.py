"""Recognising the words of a corpus that a shared model folder must not list."""

import re

from zoo.text import normalize_in_blocks

_DIGIT = r"[\d〇零幺一二三四五六七八九]"
_SENSITIVE = re.compile(
    r"\w@\w"  # an e-mail address
    r"|://|www\.|\w\.[a-z]{2,}/"  # a URL
    rf"|{_DIGIT}(?:[-‐–.()/ ]{{0,2}}{_DIGIT}){{6}}",  # a phone, account or identity number
    re.IGNORECASE,
)


def is_sensitive(word: str) -> bool:
    """Tell whether `word` holds an e-mail address, a URL or a number of seven or more digits."""
    return bool(_SENSITIVE.search(normalize_in_blocks("NFKC", word)))
