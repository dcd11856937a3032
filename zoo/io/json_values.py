"""The values in a JSON or JSON Lines file."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pydantic_core

from zoo.errors import ZooError
from zoo.io.files import file_suffix

LINE_KINDS = (".jsonl", ".ndjson")
KINDS = (*LINE_KINDS, ".json")


def read_values(path: Path, lines: Iterable[str]) -> tuple[str, Iterable[tuple[int, Any]]]:
    """Parse a JSON or JSON Lines file, and return (unit, numbered values).

    The unit is "item" or "line", and says what the numbers count.
    """
    if file_suffix(path) in LINE_KINDS:
        return "line", by_line(path, lines)
    lines = list(lines)
    try:
        whole = pydantic_core.from_json("\n".join(lines))
    except ValueError as error:
        if next(filter(str.strip, lines), "").strip() in ("[", "{"):
            raise ZooError(f"{path} is not valid JSON ({error}).") from None
        return "line", by_line(path, lines)
    return "item", enumerate(whole if isinstance(whole, list) else [whole], 1)


def by_line(path: Path, lines: Iterable[str]) -> Iterator[tuple[int, Any]]:
    """Parse each line that is not blank as JSON, and yield (line number, value)."""
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                # Unlike json, this refuses half a character.
                yield number, pydantic_core.from_json(line)
            except ValueError as error:
                hint = " If the file is one array, name it .json." * (line.strip() == "[")
                raise ZooError(
                    f"{path}, line {number}: not one JSON value ({error}).{hint}"
                ) from None
