"""Reading the one or several labels in a table's cell: a list, or names with a separator."""

import ast
import json
import re
from collections import Counter
from collections.abc import Sequence

from zoo.errors import ZooError
from zoo.io.cells import cell_text

_STRONG_SEPARATOR = re.compile(r"[;；|\n]")
_COMMA = re.compile("[,，、]")  # also common within one class's name
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


def _read_list(cell: str) -> list[str] | None:
    """Return the labels of a list as JSON, Python or NumPy write it, or None for other text."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    try:
        if cell.startswith(("['", '["')) and not _QUOTED.sub("", cell[1:-1]).strip(", \n"):
            read = json.loads if "'" not in cell else ast.literal_eval
            items = [read(quoted) for quoted in _QUOTED.findall(cell)]
        else:
            items = json.loads(cell)
    except (ValueError, SyntaxError, RecursionError):
        return None
    return [label for item in items if (label := cell_text(item).strip())]


def one_label(cell: str) -> str:
    """Return a cell's label, unwrapped from any list, as labelling tools write it."""
    labels = _read_list(cell)
    if labels and len(labels) > 1:
        raise ZooError(f"With multi_label=false a text has one label, but one has {cell[:60]}.")
    return cell if labels is None else "".join(labels)


def split_labels(cell: str) -> list[str]:
    """Return the labels in a list, or those between semicolons or bars, or else commas."""
    if (listed := _read_list(cell)) is not None:
        return listed
    separator = _STRONG_SEPARATOR if _STRONG_SEPARATOR.search(cell) else _COMMA
    return [label for part in separator.split(cell) if (label := part.strip())]


def has_several_labels(cells: Sequence[str]) -> bool:
    """Tell whether a column gives a text several labels. Raise a `ZooError` if it is unclear.

    It does if it has a list of several, or if most of the names that it joins also occur alone.
    Commas belong to a class's name if the words between them occur in no other class.
    """
    split = {cell: split_labels(cell) for cell in dict.fromkeys(map(str.strip, cells))}
    joined = {cell: labels for cell, labels in split.items() if len(labels) > 1}
    if not joined or any(_read_list(cell) for cell in joined):
        return bool(joined)
    distinct = {tuple(map(str.casefold, labels)) for labels in split.values()}
    parts = [label for labels in distinct if len(labels) > 1 for label in labels]
    if 2 * sum((part,) in distinct for part in parts) > len(parts):
        return True
    uses = Counter(label for labels in distinct for label in set(labels))
    if all(uses[part] == 1 for part in parts) and not any(map(_STRONG_SEPARATOR.search, joined)):
        return False
    raise ZooError(
        f"A label such as {next(iter(joined))[:60]!r} may be one class or several. Say which with "
        "multi_label=false or multi_label=true."
    )
