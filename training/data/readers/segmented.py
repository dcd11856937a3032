"""Reading segmented corpora: words between spaces, word/POS text and CoNLL-U."""

import contextlib
import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from training.data.sources import UNBATCH, convert_items, text_of
from zoo.errors import ZooError
from zoo.io.columns import find_column
from zoo.io.files import file_suffix, read_lines
from zoo.io.tables import is_table, read_table, text_column_of

Sentence = tuple[str, ...]
Lines = Sequence[tuple[int, str]]

COLUMNS = ("words", "text", "sentence")

_CONLLU_ROW = re.compile(r"\d+([-.]\d+)?(\t[^\t]*){7,}")
# The People's Daily corpus brackets compounds, "[中央/n 电台/n]nt", and numbers its lines.
_TAGGED = re.compile(r"\[?(.+?)[/_]([A-Za-z][A-Za-z0-9]*)(?:\]/?[A-Za-z][A-Za-z0-9]*)?")
_LINE_NUMBER = re.compile(r"\d{8}-\d\d-\d{3}-\d{3}/m")
# These separate cells, not words: a delimiter without spaces beside it, or a tab among spaces.
_CELLS = re.compile(r"[^\s\d][,;|]\S|\S[,;|][^\s\d]|\t\S+ | \S+\t")
_TAGGED_ROW = re.compile(r"\S+\s+[A-Za-z][-A-Za-z]*")


class TaggedSentence(tuple[str, ...]):
    """A sentence that also has its words' parts of speech, with "" where one is not known."""

    pos: Sentence

    def __repr__(self) -> str:
        return f"{super().__repr__()} {self.pos}"


def make_sentence(words: Iterable[str], pos: Iterable[str] = ()) -> Sentence:
    """Return the words as a tuple, which is a `TaggedSentence` if any has a part of speech."""
    # One object for each distinct word takes a tenth of the memory.
    words, pos = tuple(map(sys.intern, words)), tuple(map(sys.intern, pos))
    if not any(pos):
        return words
    sentence = TaggedSentence(words)
    sentence.pos = pos
    return sentence


def pos_of(sentence: Sentence) -> Sentence:
    """Return the part of speech of each word, or "" where it is not known."""
    return sentence.pos if isinstance(sentence, TaggedSentence) else ("",) * len(sentence)


def read_segmented(
    path: Path, encoding: str, form: str, column: str | None = None, has_header: bool = True
) -> list[Sentence]:
    """Read a corpus as tuples of words. `form` is "words", "tagged", "conllu" or "auto"."""
    lines = _read_table_lines(path, encoding, column, has_header) or list(
        enumerate((line.strip() for line in read_lines(path, encoding)), 1)
    )
    return _parse_sentences(path, lines, form)


def sentences_from_items(items: Sequence[Any], form: str, column: str | None) -> list[Sentence]:
    """Read sentences given in Python. The "auto" format is detected from all of them together."""
    lines = convert_items(items, lambda item: _as_line(item, column))
    return _parse_sentences(Path("The data"), list(enumerate(lines, 1)), form)


def _as_line(item: Any, column: str | None) -> str:
    """Convert a string, a list of words or a table's row to one line of space-separated words."""
    item = text_of(item, [column] if column else COLUMNS)
    parts = [item] if isinstance(item, str) else item
    texts = isinstance(parts, list | tuple | np.ndarray) and all(isinstance(p, str) for p in parts)
    if not (texts and (text := " ".join(parts).strip())):
        raise ZooError(
            "expected a sentence, as a list of words or a string with spaces between them. "
            'In a table, name its column "text" or "words".'
        )
    if len(parts) > 1 and all(len(part.split()) > 1 for part in parts):
        raise ZooError(f"it is a list of sentences, and not of words. {UNBATCH}")
    return text


def _parse_sentences(path: Path, lines: Lines, form: str) -> list[Sentence]:
    """Parse numbered lines in the format `form` into non-empty tuples of words."""
    reader = {"words": _parse_words, "tagged": _parse_tagged, "conllu": _parse_conllu}[
        _detect_format(path, lines) if form == "auto" else form
    ]
    return [sentence for sentence in reader(path, lines) if sentence]


def _read_table_lines(
    path: Path, encoding: str, column: str | None, has_header: bool
) -> Lines | None:
    """Return a table's numbered sentences, or None if the file is a plain corpus.

    A .csv or .tsv file with neither a header nor columns counts as a plain corpus.
    """
    if not (column or is_table(path, encoding, COLUMNS)):
        return None
    if has_header and not column and file_suffix(path) in (".csv", ".tsv"):
        top = list(islice(filter(str.strip, read_lines(path, encoding)), 50))
        named = find_column(re.split(r'[\s,;|"]+', " ".join(top[:8])), COLUMNS)
        if not named and 2 * sum(1 for line in top if _CELLS.search(line)) <= len(top):
            return None
    table = read_table(path, encoding, [column] if column else COLUMNS, has_header)
    name = text_column_of(path, table, column, COLUMNS, has_header)
    return [
        (number, _join_json_words(row.get(name, "").strip())) for number, row in table.rows
    ] or [(1, "")]


def _join_json_words(cell: str) -> str:
    """Join the words with spaces if the cell holds a JSON list, or else return it unchanged."""
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        if cell.startswith('["'):
            return " ".join(json.loads(cell))
    return cell


def _detect_format(path: Path, numbered: Lines) -> str:
    """Return the corpus's format, "conllu", "tagged" or "words", or refuse unsegmented text."""
    lines = [line for _, line in numbered if line]
    if file_suffix(path) == ".conllu" or any(map(_CONLLU_ROW.fullmatch, lines[:100])):
        return "conllu"
    tokens = Counter(token for line in lines for token in line.split())
    count, characters = tokens.total(), sum(len(token) * n for token, n in tokens.items())
    if 2 * sum(n for token, n in tokens.items() if _TAGGED.fullmatch(token)) > count:
        return "tagged"
    if lines and all(map(_TAGGED_ROW.fullmatch, lines)):
        problem = "has one token and its tag on each line"
    elif lines and (count == len(lines) or characters > 12 * count):
        problem = "does not look segmented"
    else:
        return "words"
    raise ZooError(
        f"{path} {problem}. Write a sentence a line, with spaces between its words. "
        "If it already is that, add --set corpus_format=words."
    )


def _parse_words(path: Path, lines: Lines) -> Iterator[Sentence]:
    """Yield each line's space-separated words."""
    return (make_sentence(line.split()) for _, line in lines)


def _parse_tagged(path: Path, lines: Lines) -> Iterator[Sentence]:
    """Yield the words of each word/POS line, with their tags."""
    for number, line in lines:
        tokens = line.split()
        words, pos = [], []
        for token in tokens[1:] if tokens and _LINE_NUMBER.fullmatch(tokens[0]) else tokens:
            if not (found := _TAGGED.fullmatch(token)):
                raise ZooError(
                    f"{path}, line {number}: {token!r} has no /TAG. "
                    "Add one or, if the file is not word/POS text, --set corpus_format=words."
                )
            words.append(found[1])
            pos.append(found[2])
        yield make_sentence(words, pos)


def _parse_conllu(path: Path, lines: Lines) -> Iterator[Sentence]:
    """Yield each CoNLL-U sentence's words, as they appear in the text, with their UPOS tags."""
    words: list[str] = []
    pos: list[str] = []
    previous = ""
    covered = 0  # the last id inside a multiword token, whose own form is what the text shows
    for number, line in lines:
        if not line or line.startswith("#"):
            continue
        if not _CONLLU_ROW.fullmatch(line):
            raise ZooError(f"{path}, line {number}: expected CoNLL-U's ten tab-separated fields.")
        index, form, _, tag = line.split("\t")[:4]
        first, _, last = index.partition("-")
        if "." in index:  # an empty node, which the text does not show
            continue
        # A sentence starts where the ids do, so blank lines may be missing or doubled.
        if first == "1" and not previous.startswith("1-"):
            yield make_sentence(words, pos)
            words, pos, covered = [], [], 0
        if int(first) > covered:
            words += form.split()
            pos += ["" if tag == "_" else tag] * len(form.split())
        covered, previous = max(covered, int(last or 0)), index
    yield make_sentence(words, pos)
