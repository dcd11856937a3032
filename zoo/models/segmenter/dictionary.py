"""Dictionary files in jieba's format: a word, then optionally a frequency and a part of speech."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from zoo.files import read_lines

_ENTRY = re.compile(r"(.+?)(?:\s+([0-9]+))?(?:\s+([a-z]+))?")
# A spreadsheet's export. The frequency is required, and a number such as 1,280 stays a word.
_CSV_ENTRY = re.compile(r"(.*?[^\d,;]\d*)[,;]([0-9]+)(?:[,;]([a-z]*))?")


class Entry(NamedTuple):
    word: str
    frequency: int | None
    part_of_speech: str


def read_dictionary(path: Path) -> Iterator[Entry]:
    for line in map(str.strip, read_lines(path)):
        if found := _CSV_ENTRY.fullmatch(line) or _ENTRY.fullmatch(line):
            word, frequency, part_of_speech = found.groups()
            yield Entry(word, int(frequency) if frequency else None, part_of_speech or "")
