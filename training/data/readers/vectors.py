"""Reading pretrained vectors: word2vec, fastText or GloVe text, and binary word2vec."""

import codecs
import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from zoo.errors import ZooError
from zoo.io.files import LineReader, file_suffix

# Only a space or a tab separates: U+3000 and U+00A0 are tokens in real files.
_ROW = re.compile(r"([^ \t]*)[ \t]+(.*)")


def read_vectors(path: Path, wanted: Callable[[str], bool]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield (token, vector) for each token that passes `wanted`, without parsing the rest."""
    return (_read_binary if file_suffix(path) == ".bin" else _read_text)(path, wanted)


def _read_binary(path: Path, wanted: Callable[[str], bool]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the wanted (token, vector) pairs of a binary word2vec file, which may be gzipped."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            count, size = map(int, file.readline(100).split())
            for _ in range(count):
                name = b"".join(iter(lambda: file.read(1) or b" ", b" ")).lstrip(b"\n")
                vector = np.frombuffer(file.read(4 * size), "<f4", count=size)
                if wanted(token := name.decode(errors="replace")):
                    yield token, vector
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ZooError(f"{path} is cut short, or is not gzip ({error}).") from None
    except OSError as error:
        raise ZooError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError:
        raise ZooError(
            f"{path} is cut short, or is not binary word2vec. For fastText, use its .vec file."
        ) from None


def _read_text(path: Path, wanted: Callable[[str], bool]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the wanted (token, vector) pairs of a word2vec, fastText or GloVe text file."""
    size = declared = None
    rows = 0
    for number, line in enumerate(LineReader(path, errors="surrogateescape"), 1):
        if not line.strip():
            continue
        if size is None:
            fields = line.split()
            if len(fields) == 2 and all(field.isdecimal() for field in fields):
                declared, size = map(int, fields)
                continue
        row = _ROW.fullmatch(line)
        if row is None:
            raise ZooError(f"{path}, line {number}: expected a token and its numbers.")
        token, numbers = row.groups()
        rows += 1
        # word2vec.c cuts a long token at a byte count, which can leave half a character at its end.
        name = token.encode(errors="surrogateescape")
        try:
            if codecs.utf_8_decode(name)[1] < len(name):
                continue
        except UnicodeDecodeError:
            raise ZooError(
                f"{path}, line {number}: this is not UTF-8 text. Save the file as UTF-8 or, if it "
                "is binary word2vec, end its name with .bin."
            ) from None
        if size is not None and not wanted(token):
            continue
        try:
            vector = np.array(numbers.split(), dtype=np.float32)
        except ValueError:
            if size is not None and len(numbers.split()) > size:
                continue  # a token with spaces in it, as GloVe 840B has, and not the wanted one
            raise ZooError(
                f"{path}, line {number}: expected a token and its numbers, with decimal points. "
                "Vectors must be word2vec, fastText or GloVe text."
            ) from None
        size = size or len(vector)
        if len(vector) != size or not np.isfinite(vector).all():
            raise ZooError(
                f"{path}, line {number}: expected {size} finite numbers after {token!r}."
            )
        if wanted(token):
            yield token, vector
    if declared is not None and rows < declared:
        raise ZooError(
            f"{path} ends after {rows:,} of the {declared:,} vectors that its first line promises. "
            "Fetch it again or, if it was cut on purpose, delete that line."
        )
