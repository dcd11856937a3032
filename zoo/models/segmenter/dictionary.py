"""Dictionary files in jieba's format: a word, then optionally a frequency and a part of speech."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from zoo.io.files import read_lines

# Capitals are a part of speech only after a frequency. In "维生素 C" they are part of the word.
_ENTRY = re.compile(r"(.+?)(?:\s+([0-9]+(?:\.[0-9]+)?))?(?:\s+((?(2)[A-Za-z]|[a-z])+))?")
# A spreadsheet's export. The frequency is required, and a number such as 1,280 stays a word.
_CSV_ENTRY = re.compile(r"(.*?[^\d,;]\d*)[,;]([0-9]+)(?:[,;]([A-Za-z]*))?")


class Entry(NamedTuple):
    """One line of a dictionary. A missing frequency is None, and a missing tag is ""."""

    word: str
    frequency: float | None
    part_of_speech: str


def read_dictionary(path: Path) -> Iterator[Entry]:
    """Yield the entries of a dictionary file in jieba's format, or exported as CSV."""
    for line in map(str.strip, read_lines(path)):
        if found := _CSV_ENTRY.fullmatch(line) or _ENTRY.fullmatch(line):
            word, frequency, part_of_speech = found.groups()
            yield Entry(
                word, float(frequency) if frequency else None, (part_of_speech or "").lower()
            )
