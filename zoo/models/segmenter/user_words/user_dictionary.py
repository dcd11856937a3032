"""A user's words, compiled once into a trie that finds them in any number of texts."""

import functools
import hashlib
import json
import os
import re
import stat
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from zoo.errors import ZooError
from zoo.export.fingerprint import code_digest, digest
from zoo.io.files import read_lines
from zoo.models.segmenter.characters import code_points
from zoo.models.segmenter.config import MAX_USER_WORD
from zoo.models.segmenter.dictionary import numbered_entries
from zoo.models.segmenter.trie import Trie
from zoo.models.segmenter.user_words.spellings import SIMPLIFIED, spelling_offsets
from zoo.models.segmenter.vocabulary import WordGroup
from zoo.models.segmenter.word_list import build_trie
from zoo.notes import abbreviate, note, warn
from zoo.storage.table_cache import Tables, cached_tables

KEPT_FILES = 8  # compiled files that stay in memory
CACHED_BYTES = 2**15  # a larger file's trie is also kept on disk, for the next process

# A word that has probably swallowed a field, or is several words.
_DOUBTFUL = re.compile(r"[^ -~](?:\s+[^ -~]|[，、]|[/:：=]\s*[A-Za-z0-9.]{1,6}$)|^[\[{]\"")


class UserDictionary:
    """Words to keep whole, each with a part of speech or "".

    A large trie does not fit the processor's cache, so a small filter first rules out most of the
    places where no word starts. It has a byte for each hash of two characters, in which each word
    sets a bit for its third character, or all bits if it has none. Words of one character have a
    table of their own.

    Args:
        tables: The result of `compile_words`.
        name: The name of the file that the words came from.
    """

    def __init__(self, tables: Tables, name: str = "") -> None:
        self.trie, self.name = Trie(tables), name
        self.tags: list[str] = _from_array(tables["tags"])  # by entry
        self._filter, self._singles = tables["filter"], tables["singles"]

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # pydantic copies an option's default

    def find(self, points: np.ndarray) -> np.ndarray:
        """Return [words, 3] starts, ends and entries. The standard `points` end in 3 line feeds."""
        bits = self._filter.take(_pair_hashes(points[:-2], points[1:-1], len(self._filter)))
        passes = bits >> (points[2:] & 7) & 1 | self._singles.take(points[:-2], mode="clip")
        return self.trie.find(points, passes.nonzero()[0])


def _pair_hashes(first: np.ndarray, second: np.ndarray, size: int) -> np.ndarray:
    """Hash pairs of int32 code points to numbers below `size`, which is a power of two."""
    return (first * 40_503 + second) & (size - 1)


class Matches(NamedTuple):
    """The [matches, 3] starts, ends and entries of a dictionary's words in a text."""

    dictionary: UserDictionary
    found: np.ndarray


def find_matches(dictionaries: Sequence[UserDictionary], texts: Sequence[str]) -> list[Matches]:
    """Find each dictionary's words in the texts, which are counted as lines of one text."""
    if not dictionaries:
        return []
    points = _standard_points("\n".join(texts) + "\n\n\n")
    return [Matches(each, each.find(points)) for each in dictionaries]


def _standard_points(text: str) -> np.ndarray:
    points = code_points(text)
    return points + spelling_offsets().take(points)


def compile_words(tags: Mapping[str, str]) -> Tables:
    """Build the tables of a `UserDictionary` from each word's tag. The last spelling counts."""
    points = _standard_points("\n".join(tags) + "\n\n\n")
    words = points.tobytes().decode("utf-32-le").split("\n")
    groups = defaultdict(list)
    for word, tag in dict(zip(words, tags.values(), strict=False)).items():
        groups[tag].append(word)
    trie = build_trie([WordGroup(0, i, group) for i, group in enumerate(groups.values(), 1)])

    in_word = points != ord("\n")
    starts = np.flatnonzero(in_word & ~np.roll(in_word, 1))
    first, second, third = (points[starts + i] for i in range(3))
    bits = np.zeros(2 ** (4 * len(starts) + 1000).bit_length(), np.uint8)
    masks = np.where(in_word[starts + 2], 1 << (third & 7), 255).astype(np.uint8)
    np.bitwise_or.at(bits, _pair_hashes(first, second, len(bits)), masks)
    singles = np.append(np.bincount(first[~in_word[starts + 1]]) > 0, False)
    return {**trie, "filter": bits, "singles": singles, "tags": _to_array(["", *groups])}


def check_word(word: str, where: str = "") -> str:
    """Return a user word without the whitespace around it, or raise a `ZooError`."""
    if len(word := word.strip()) > MAX_USER_WORD or "\n" in word:
        raise ZooError(
            f"{where}A user word is one line of at most {MAX_USER_WORD} characters, "
            f"but got {word[:30]!r}."
        )
    return word


def dictionary_of_words(words: Sequence[str]) -> UserDictionary:
    """Return the dictionary of some checked words. The latest few stay compiled."""
    lines = "\n".join(words)
    return (_few_words if len(lines) < CACHED_BYTES else _many_words)(lines)


def _compile_lines(lines: str) -> UserDictionary:
    return UserDictionary(compile_words(dict.fromkeys(map(str.strip, lines.split("\n")), "")))


_few_words = functools.lru_cache(16)(_compile_lines)
_many_words = functools.lru_cache(1)(_compile_lines)


def load_dictionary(path: Path) -> UserDictionary:
    """Return a file's dictionary, which is compiled again only when the file has changed."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        status = None  # reading will report it
    if not (status and stat.S_ISREG(status.st_mode)):
        return _from_tables(path, _compile_file(path))
    # File times advance in steps, so a second edit within the same step would not show in them.
    step = 2 if status.st_mtime_ns % 10**9 == 0 else 0.05
    if abs(time.time() - status.st_mtime) < step:
        return _load_content(path, _content_digest(path))
    times = status.st_mtime_ns, status.st_ctime_ns
    return _load_stamped(path, (status.st_dev, status.st_ino, status.st_size, times))


@functools.lru_cache(KEPT_FILES)
def _load_stamped(path: Path, stamp: object) -> UserDictionary:
    return _load_content(path, _content_digest(path))


@functools.lru_cache(KEPT_FILES)
def _load_content(path: Path, content: str) -> UserDictionary:
    def build() -> Tables:
        tables = _compile_file(path)
        if _content_digest(path) != content:
            raise ZooError(f"{path} changed while it was being read. Try again.")
        return tables

    if path.stat().st_size < CACHED_BYTES:
        return _from_tables(path, build())
    code = code_digest("segmenter", ("user_words.user_dictionary",), ())
    key = digest([code.encode(), SIMPLIFIED.read_bytes(), content.encode()])
    return _from_tables(path, cached_tables(key, build))


def _content_digest(path: Path) -> str:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError as error:
        raise ZooError(f"Cannot read {path}: {error.strerror}.") from None


def read_user_words(
    path: Path, lines: Iterable[str] | None = None
) -> tuple[dict[str, str], list[str], str]:
    """Return a file's words with their tags, those with a frequency of 0, and a warning or "".

    A word's last line counts. If `lines` are given, the path only names them in messages.
    """
    tags, unwanted, doubtful = dict[str, str](), list[str](), dict[int, str]()
    lines = read_lines(path) if lines is None else lines
    for number, (word, frequency, tag) in numbered_entries(lines):
        if len(word) > MAX_USER_WORD:
            check_word(word, f"{path}, line {number}: ")
        if frequency == 0:
            unwanted.append(word)
            tags.pop(word, None)
            continue
        tags[word] = tag or tags.get(word, "")
        if frequency is None and not word.isalnum() and _DOUBTFUL.search(word):
            doubtful[number] = word
    if not doubtful:
        return tags, unwanted, "" if tags or unwanted else "it lists no words."
    warning = (
        f"line {abbreviate(list(doubtful))}: all of {next(iter(doubtful.values()))[:30]!r} is "
        "taken as one word. Write one word a line, and put a tab before its frequency or its tag."
    )
    return tags, unwanted, warning


def _compile_file(path: Path) -> Tables:
    tags, unwanted, warning = read_user_words(path)
    return {**compile_words(tags), "notes": _to_array([len(unwanted), warning])}


def _from_tables(path: Path, tables: Tables) -> UserDictionary:
    left_out, warning = _from_array(tables["notes"])
    if left_out:
        note(str(path), f"left out the entries with a frequency of 0, as in jieba: {left_out:,}.")
    if warning:
        warn(str(path), warning)
    return UserDictionary(tables, path.name)


def _to_array(value: Any) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _from_array(array: np.ndarray) -> Any:
    return json.loads(array.tobytes())
