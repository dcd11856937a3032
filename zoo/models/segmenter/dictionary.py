"""Dictionary files: a word a line, then optionally a frequency and a part of speech.

That is jieba's format. The two fields may also come in the other order, as in HanLP's, and tabs or
a spreadsheet's commas may separate them.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from zoo.io.files import read_lines
from zoo.models.segmenter.parts_of_speech import JIEBA_TAGS
from zoo.notes import note
from zoo.text import normalize_in_blocks

_KNOWN_TAG = "|".join(chain(JIEBA_TAGS, *JIEBA_TAGS.values()))
_MISSING = re.compile(r"(?i)nan|n/a|null|none|-?inf|-|#.*")  # what exports put in an empty cell
# Between spaces, a word may have spaces of its own, so the fields are known by their form. Without
# a frequency, a tag is in lower case or a universal one: in "维生素 C" the capital is in the word.
# After a Latin word it has to be a known one, because "machine learning" has none.
_SPACED = re.compile(
    r"(?P<word>.+?)(?P<fields>"
    r"(?:\s+[a-z]+|\s+[^ -~]+)?\s+\d[\d,.]*(?:[eE][-+]?[0-9]+)?(?:\s.*)?"
    rf"|(?<![A-Za-z])\s+[a-z]+|\s+(?:{_KNOWN_TAG})|)"
)
_PLAIN = re.compile(r"([^\s,;|，\"]+)(?:\s+([0-9]+)(?:\s+([a-z]+))?)?")  # nearly every line
_WITH_FREQUENCY = re.compile(r"[^\s,;]+[\s,;]+\d+(?:[\s,;]|$)")
_THOUSANDS = re.compile(r"(?<=\d)[,，]\d{3}(?!\d)")
_LEADING_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_HEADINGS = {"word", "words", "term", "词", "词语", "词条", "詞", "詞語", "詞條"}
_FIELD_HEADINGS = {"freq", "frequency", "count", "tag", "pos", "词频", "词性", "詞頻", "詞性"}
MAX_TITLE_LINES = 3


class Entry(NamedTuple):
    """One line of a dictionary. A missing frequency is None, and a missing tag is ""."""

    word: str
    frequency: float | None
    part_of_speech: str


def read_dictionary(path: Path) -> Iterator[Entry]:
    """Yield the entries of a dictionary file, with their tags in lower case."""
    for _, (word, frequency, tag) in numbered_entries(read_lines(path)):
        yield Entry(word, frequency, tag.lower())


def numbered_entries(lines: Iterable[str]) -> Iterator[tuple[int, Entry]]:
    """Yield a dictionary's entries with their line numbers, without comments and headings."""
    for number, line in enumerate(_with_words_first(_without_title(lines)), 1):
        line = line.lstrip("\ufeff").strip()  # files that were joined keep each one's BOM
        if plain := _PLAIN.fullmatch(line):
            word, frequency, tag = plain.groups("")
            yield number, Entry(word, float(frequency) if frequency else None, tag)
        elif line and not line.startswith("# "):
            word, *fields = _split(line)
            entry = _entry(word, fields)
            is_heading = word.lower() in _HEADINGS and entry.frequency is None
            if word and not (is_heading and len(entry.part_of_speech) > 1):
                yield number, entry


def _without_title(lines: Iterable[str]) -> Iterator[str]:
    """Blank the first lines if a header row follows them, which names a word and a field column."""
    lines = iter(lines)
    head = list(islice(lines, MAX_TITLE_LINES + 1))
    for count, line in enumerate(head):
        names = {name.lower() for mark in "\t;," for name in _read_cells(line, mark)}
        if names & _HEADINGS and names & _FIELD_HEADINGS:
            if title := " ".join(head[:count]).strip(" \t;,"):
                note("The dictionary", f"left out the title above its header, {title[:60]!r}.")
            head[:count] = [""] * count
            break
        if _WITH_FREQUENCY.match(line):  # an entry, as in files that were joined
            break
    return chain(head, lines)


def _with_words_first(lines: Iterable[str]) -> Iterator[str]:
    """If a header row names a later column as the words', put the known columns in order."""
    lines = iter(lines)
    while (header := next(lines, None)) == "":
        yield header
    if header is None:
        return
    for delimiter in "\t;,":
        names = [name.lower() for name in _read_cells(header, delimiter)]
        if column := next((i for i, name in enumerate(names) if name in _HEADINGS), 0):
            yield ""
            for cells in (_read_cells(line, delimiter) for line in lines):
                row = dict(zip(names, cells, strict=False))
                fields = [cell for name, cell in row.items() if name in _FIELD_HEADINGS]
                yield "\t".join([word, *fields]) if (word := row.get(names[column])) else ""
            return
    yield header
    yield from lines


def _split(line: str) -> list[str]:
    """Split a line into its word and its other fields."""
    if "\t" in line:
        return _cells(line, "\t")
    for delimiter in ";,|，":
        if delimiter in line:
            word, *fields = _cells(line, delimiter)
            # "1,280" and "一不做，二不休" are words.
            in_number = _THOUSANDS.match(line, len(word)) and not word[:1].isalpha()
            is_prose = delimiter == "，" and not any(field.isascii() for field in fields)
            is_spaced = re.fullmatch(r"\S*[^\s,;|，]\s+[0-9][0-9,.]*(\s+[^\s,;|，]+)?", line)
            if fields and not (in_number or is_prose or is_spaced):
                return [word, *fields]
    if line[0] == line[-1] == '"':
        return _cells(line, ",")
    found = _SPACED.fullmatch(" ".join(line.split()))
    return [found["word"], *found["fields"].split()] if found else [line]


def _read_cells(line: str, delimiter: str) -> list[str]:
    try:
        (cells,) = csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True)
    except csv.Error:  # the quotes are part of the word
        cells = line.split(delimiter)
    return [cell.strip() for cell in cells]


def _cells(line: str, delimiter: str) -> list[str]:
    cells = _read_cells(line, delimiter)
    # An empty column, or one of row numbers, may come before the words.
    is_leading = cells[1:] and (not cells[0] or (cells[0].isdecimal() and not cells[1].isascii()))
    return cells[1:] if is_leading and not cells[1][:1].isdecimal() else cells


def _entry(word: str, fields: list[str]) -> Entry:
    """The first field that starts with a number is the frequency, and the first other the tag."""
    frequency, tag = None, ""
    for field in reversed(fields):
        field = normalize_in_blocks("NFKC", field)
        if number := _LEADING_NUMBER.match(re.sub("[,' ]", "", field)):
            frequency = float(number[0])
        elif field and not _MISSING.fullmatch(field):
            tag = field
    return Entry(word, frequency, tag)
