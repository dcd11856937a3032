"""Finding a table's columns by their names or positions."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from zoo.errors import ZooError

TEXT_NAMES = (
    *("text", "sentence", "review", "message", "comment", "content", "body", "description"),
    *("tweet", "utterance", "question", "query"),
)
# This ends a message that lists a table's columns when the wanted one is missing.
HEADER_ADVICE = (
    "If those are not names, add a header row or set header=false. If they are a title, delete it."
)

_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|ids|uuid|guid|idx|index|key|no|nr)\.?)|.*[a-z]I[Dd]|#")
_ID_VALUE = re.compile(r"(?=.*\d)(?:[!-~]+|[-\d./: ]+)")


def find_column(columns: Sequence[str], names: Iterable[str]) -> str | None:
    """Return the column that matches the earliest of `names`, ignoring case and padding."""
    plain = {column.strip().casefold(): column for column in columns}
    for name in names:
        if found := name if name in columns else plain.get(name.strip().casefold()):
            return found
    return None


def given_columns(columns: Sequence[str], settings: Mapping[str, str | None]) -> dict[str, str]:
    """Map each setting that names a column to that column. Raise an error if it is missing."""
    given = {}
    for key, name in settings.items():
        if name:
            if not (found := find_column(columns, [name])):
                raise ZooError(f"{key}={name} is not among the columns: {quote_names(columns)}.")
            given[key] = found
    return given


def count_names(cells: Iterable[str], names: Collection[str]) -> int:
    """Count the cells that are among `names`, ignoring case and padding."""
    plain = {name.strip().casefold() for name in names}
    return sum(value.strip().casefold() in plain for value in cells)


def positions(count: int) -> list[str]:
    """Return "1", "2" and so on: the names of `count` columns under header=false."""
    return [str(number) for number in range(1, count + 1)]


def by_position(row: Any) -> Any:
    """Replace a dictionary's keys with "1", "2" and so on. Return anything else unchanged."""
    if not isinstance(row, Mapping):
        return row
    return dict(zip(positions(len(row)), row.values(), strict=True))


def columns_by_position(columns: Sequence[str], settings: Mapping[str, str | None]) -> list[str]:
    """Return a column for each setting. Unset settings take the remaining columns in order."""
    given = given_columns(columns, settings)
    rest = [column for column in columns if column not in given.values()]
    if (unset := [key for key in settings if key not in given]) and len(unset) != len(rest):
        raise ZooError(
            f"Without a header, give the position of {' and '.join(unset)}, from 1 to "
            f"{len(columns)}, as in {unset[0]}=1."
        )
    return [given.get(key) or rest.pop(0) for key in settings]


def is_id_name(name: str) -> bool:
    """Return whether a column's name suggests identifiers, as "id" or "user_key" does."""
    return bool(_ID_NAME.fullmatch(name.strip()))


def holds_ids(cells: Iterable[str]) -> bool:
    """Return whether cells are filled, and only with numbers, dates or codes such as T-1042."""
    filled = [value for value in map(str.strip, cells) if value]
    return bool(filled) and all(map(_ID_VALUE.fullmatch, filled))


def quote_names(columns: Iterable[str]) -> str:
    """Quote and join column names for a message, cut short in case they are a row of data."""
    return ", ".join(repr(column[:40]) for column in columns)
