"""Pretrained vectors in word2vec, fastText or GloVe text form."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from zoo.errors import ZooError
from zoo.files import read_lines

# Only a space or a tab separates: U+3000 and U+00A0 are tokens in real files.
_ROW = re.compile(r"([^ \t]*)[ \t]+(.*)")


def read_vectors(path: Path, wanted: Callable[[str], bool]) -> Iterator[tuple[str, np.ndarray]]:
    """Stream the rows whose token is wanted. The others' numbers are never parsed."""
    size = promised = None
    rows = 0
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        if size is None:
            fields = line.split()
            if len(fields) == 2 and all(field.isdecimal() for field in fields):
                promised, size = map(int, fields)
                continue
        row = _ROW.fullmatch(line)
        if row is None:
            raise ZooError(f"{path}, line {number}: expected a token and its numbers.")
        token, numbers = row.groups()
        rows += 1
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
    if promised is not None and rows < promised:
        raise ZooError(
            f"{path} ends after {rows:,} of the {promised:,} vectors that its first line promises. "
            "Fetch it again or, if it was cut on purpose, delete that line."
        )
