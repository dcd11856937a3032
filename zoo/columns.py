"""Finding a table's columns by their names."""

from collections.abc import Iterable, Mapping, Sequence

from zoo.errors import ZooError

TEXT_NAMES = (
    *("text", "sentence", "review", "message", "comment", "content", "body", "description"),
    *("tweet", "utterance", "question", "query"),
)


def find_column(columns: Sequence[str], names: Iterable[str]) -> str | None:
    """The column with the first of `names` that there is, whatever its case and padding."""
    plain = {column.strip().casefold(): column for column in columns}
    for name in names:
        if found := name if name in columns else plain.get(name.strip().casefold()):
            return found
    return None


def given_columns(columns: Sequence[str], settings: Mapping[str, str | None]) -> dict[str, str]:
    """For each of the settings that names a column, that column."""
    given = {}
    for key, name in settings.items():
        if name:
            if not (found := find_column(columns, [name])):
                raise ZooError(f"{key}={name} is not among the columns: {listed(columns)}.")
            given[key] = found
    return given


def listed(columns: Iterable[str]) -> str:
    """For a message. Without a header, the names are a row of data, and may be long."""
    return ", ".join(repr(column[:40]) for column in columns)
