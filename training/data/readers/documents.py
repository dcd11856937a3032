"""Reading documents: a text file's lines or paragraphs, the whole file, or a table's column."""

import re
import reprlib
import statistics
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from training.data.sources import random_split, text_of
from zoo.errors import ZooError
from zoo.io.files import read_lines
from zoo.io.tables import is_table, read_column
from zoo.notes import note
from zoo.settings import Config

FEW_DOCUMENTS = 10
LONG_DOCUMENT = 1000  # characters

_MARKER = re.compile(r"<\|(?:end|start)oftext\|>")
_SPACE_AFTER_MARKER = re.compile(r"\A(?:\s*\n|[ \t]*)")  # which spares a next line's indentation


def read_documents(
    path: Path,
    encoding: str,
    unit: str,
    column: str | None,
    has_header: bool = True,
    markers: bool = True,
) -> list[str]:
    """Read a table's text column, or a text file's non-empty documents.

    `unit` is "line", "paragraph", "file" or "auto", which picks "file" for hard-wrapped text and
    otherwise "line". With `markers`, GPT-2's markers divide documents too, and "auto" takes no
    other boundary in a text file that they divide.
    """
    divide = split_at_markers if markers else list
    if column or is_table(path, encoding, ["text"]):
        return divide(read_column(path, encoding, column, has_header))
    lines = list(read_lines(path, encoding))
    is_marked = markers and _is_divided_by_markers(lines)
    if unit == "auto" and is_marked and len(texts := divide(["\n".join(lines)])) > 1:
        note(path.name, "<|endoftext|> or <|startoftext|> separates the documents.")
        return texts
    if unit == "auto":
        unit = "file" if _is_wrapped(lines) else "line"
        note(path.name, f"each {unit} is a document. `documents` chooses another unit.")
    if unit == "line":
        texts = lines
    elif unit == "paragraph":
        texts = ["\n".join(group) for _, group in groupby(lines, lambda line: not line.strip())]
    else:
        texts = ["\n".join(lines)]
    return [text for text in divide(texts) if text.strip()]


def split_at_markers(texts: Iterable[str]) -> list[str]:
    """Divide texts at <|endoftext|> and <|startoftext|>. Drop those and the space around them."""
    documents = []
    for text in texts:
        first, *others = _MARKER.split(text)
        if not others:
            documents.append(text)
            continue
        parts = [first, *(_SPACE_AFTER_MARKER.sub("", part) for part in others)]
        documents += filter(None, map(str.rstrip, parts))
    return documents


def _is_divided_by_markers(lines: Sequence[str]) -> bool:
    """Tell whether markers are the file's boundaries, and not just mentioned in a few lines."""
    at_edge = [
        found.start() == 0 or found.end() == len(line)
        for line in map(str.strip, lines)
        for found in _MARKER.finditer(line)
    ]
    return len(at_edge) >= FEW_DOCUMENTS or 0 < len(at_edge) <= 2 * sum(at_edge)


def _is_wrapped(lines: Sequence[str]) -> bool:
    """Tell whether most lines break near one margin in mid-sentence, as in a plain-text book."""
    filled = [line.rstrip() for line in lines if line.strip()]
    if len(filled) < 20:
        return False
    margin = statistics.quantiles(map(len, filled), n=20)[-1]
    broken = sum(len(line) >= 0.8 * margin and line[-1] not in '.!?"”' for line in filled)
    return 50 <= margin <= 120 and 2 * broken > len(filled)


def document_from_item(item: Any, column: str | None) -> str:
    """Return the text of one example given in Python, which is a string or a table's row."""
    if not isinstance(text := text_of(item, [column or "text"]), str):
        raise ZooError(
            f"expected a text, but got {reprlib.repr(item)}. In a table, name its column "
            '"text" or set text_column, and drop the rows that have none.'
        )
    return text


def split_documents(texts: Sequence[str], config: Config) -> tuple[list[str], list[str]]:
    """Split into (training, validation) by document or, for a few long ones, by their ends."""
    if len(set(texts)) >= FEW_DOCUMENTS or max(map(len, texts)) < LONG_DOCUMENT:
        return random_split(texts, config)
    parts = [_split_tail(text, round(len(text) * config.valid_share)) for text in texts]
    return [first for first, _ in parts if first], [last for _, last in parts if last]


def _split_tail(text: str, tail: int) -> tuple[str, str]:
    """Split `text` about `tail` characters from its end, at a nearby line break or space."""
    place = len(text) - tail
    breaks = (text.find(mark, place, place + tail // 2) for mark in "\n ")
    place = next((found for found in breaks if found >= 0), place)
    return text[:place], text[place:]
