"""Reading the one or several labels in a table's cell: a list, or names with a separator."""

import json
import re
from collections import Counter
from collections.abc import Sequence

from zoo.errors import ZooError
from zoo.io.cells import cell_text

_STRONG_SEPARATOR = re.compile(r"[;；|\n]")
_COMMA = re.compile("[,，、]")  # also common within one class's name
_WEAK_SEPARATOR = re.compile("[/+&]")  # commoner within a name than between two
_BRACKETS = re.compile(r"\[(.*)\]|\{(.*)\}|\((.*,.*|)\)|set\(\)()", re.DOTALL)
_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"""")
_SPACED_NUMBERS = re.compile(r"[\d.\s]+")


def _read_json_list(cell: str) -> list[str] | None:
    try:
        items = json.loads(cell) if cell.startswith("[") else None
    except (ValueError, RecursionError):
        return None
    return items and [label for item in items if (label := cell_text(item).strip())]


def _read_list(cell: str) -> list[str] | None:
    """Return the labels of a list as JSON, Python, NumPy or SQL write it, or else None."""
    if (listed := _read_json_list(cell)) is not None:
        return listed
    if not (found := _BRACKETS.fullmatch(cell)) or any(map(cell[1:-1].__contains__, "[]{}")):
        return None
    inside = "".join(filter(None, found.groups()))
    if not _QUOTED.sub("", inside).strip(", \n"):
        parts = [re.sub(r"\\(.)", r"\1", a or b) for a, b in _QUOTED.findall(inside)]
    elif _SPACED_NUMBERS.fullmatch(inside):
        parts = inside.split()
    else:
        parts = [part.strip().strip('"') for part in inside.split(",")]
    return [label for part in parts if (label := part.strip())]


def one_label(cell: str) -> str:
    """Return a cell's label, unwrapped from any JSON list, as labelling tools write it."""
    labels = _read_json_list(cell)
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
    distinct = {tuple(map(str.casefold, labels)) for labels in split.values()}
    if not joined:
        _refuse_weak_separators(list(split), {labels[0] for labels in distinct if labels})
        return False
    if any(map(_read_list, joined)):
        return True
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


def _refuse_weak_separators(cells: Sequence[str], alone: set[str]) -> None:
    """Refuse a name such as "billing/refund" if each of its parts is also a class."""
    for cell in cells:
        parts = [part.strip().casefold() for part in _WEAK_SEPARATOR.split(cell)]
        if len(parts) > 1 and alone.issuperset(parts):
            raise ZooError(
                f"The label {cell[:60]!r} may be one class or several. For one, set "
                "multi_label=false. For several, put semicolons between them."
            )


def refuse_indicator_lists(cells: Sequence[str]) -> None:
    """Refuse lists such as [0, 1, 1], whose positions are the labels and not their items."""
    lists = [split_labels(cell.strip()) for cell in set(cells) if cell.strip()]
    items = {re.sub(r"\.0*$", "", item).casefold() for each in lists for item in each}
    lengths = set(map(len, lists))
    if len(lengths) == 1 and lengths != {1} and items and items <= {"0", "1", "true", "false"}:
        raise ZooError("The labels are rows of 0 and 1. Write the names of each text's labels.")
