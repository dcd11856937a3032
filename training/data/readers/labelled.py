"""Reading labelled texts or pairs from tables and folders. Labels stay the text that was typed."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from training.data.readers.label_cells import (
    has_several_labels,
    one_label,
    refuse_indicator_lists,
    split_labels,
)
from training.data.sources import convert_items, refuse_batch
from zoo.errors import ZooError
from zoo.io.cells import cell_text
from zoo.io.columns import (
    HEADER_ADVICE,
    TEXT_NAMES,
    columns_by_position,
    find_column,
    given_columns,
    holds_ids,
    is_id_name,
    quote_names,
)
from zoo.io.files import file_suffix, read_lines
from zoo.io.tables import Table, read_table, report_rows
from zoo.models.vib.columns import CLASSES, LABELS, PAIRS, VALUES
from zoo.models.vib.config import VibConfig
from zoo.notes import note

NAMES = {n.casefold() for group in (*PAIRS, TEXT_NAMES, LABELS, CLASSES, VALUES) for n in group}

_COLA = re.compile(r"\S+\t(?P<label>[01])\t[*?]*\t(?P<text>[^\t]+)")  # CoLA has no header row
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)


class Labelled(NamedTuple):
    """One classification or regression example.

    `pair` is its second text, if it has one. In multi-label data, `label` is a tuple of labels.
    """

    text: str
    pair: str | None
    label: Any

    @property
    def labels(self) -> tuple[str, ...]:
        """Return the example's labels, of which single-label data has one."""
        return self.label if isinstance(self.label, tuple) else (self.label,)


def label_key(label: str) -> str:
    """Normalise a label for comparison, ignoring case, outer spaces and a whole number's ".0".

    pandas turns 1 into 1.0 as soon as one cell is empty.
    """
    return re.sub(r"^(-?\d+)\.0$", r"\1", label.strip().casefold())


def parse_number(label: str) -> float | None:
    """Parse a label as a finite number, allowing a decimal comma, or return None."""
    value = float(label.replace(",", ".")) if _NUMBER.fullmatch(label) else math.nan
    return value if math.isfinite(value) else None


def _column_settings(config: VibConfig) -> dict[str, str | None]:
    return {key: getattr(config, key) for key in ("text_column", "pair_column", "label_column")}


def pick_columns(table: Table, config: VibConfig) -> Labelled:
    """Choose the text, pair and label columns, and return their names as a `Labelled`."""
    if not config.header:
        return _pick_by_position(table, config)
    columns = table.columns
    given = given_columns(columns, _column_settings(config))
    rest = [column for column in columns if column not in given.values()]
    names = (*LABELS, *VALUES, *CLASSES) if config.regression else (*LABELS, *CLASSES, *VALUES)
    label = given.get("label_column") or find_column(rest, names)
    text, pair = given.get("text_column"), given.get("pair_column")
    rest = [column for column in rest if column != label]
    for first, second in PAIRS if config.pairs is not False else ():
        both = find_column([text] if text else rest, [first]), pair or find_column(rest, [second])
        if all(both):
            text, pair = both
            break
    text = text or find_column(rest, TEXT_NAMES)
    unused = [column for column in rest if column not in (text, pair)]
    if len(unused) == 1 and not is_id_name(unused[0]):  # the only column left takes the open role
        if text:
            label = label or unused[0]
        elif label and not holds_ids(_column_values(table, unused[0])):
            text = unused[0]
    if not (text and label) or (config.pairs and not pair):
        raise ZooError(
            "Name the columns to use with text_column, label_column and, for pairs of texts, "
            f"pair_column. There are: {quote_names(columns)}. {HEADER_ADVICE}"
        )
    return Labelled(text, pair, label)


def _pick_by_position(table: Table, config: VibConfig) -> Labelled:
    """Choose the text, pair and label columns of a table that has no header."""
    settings = _column_settings(config)
    if not (config.pairs or config.pair_column):
        del settings["pair_column"]
    text, *pair, label = columns_by_position(table.columns, settings)
    texts, labels = _column_values(table, text), _column_values(table, label)
    if not config.text_column and (holds_ids(texts) or len(set(texts)) < len(set(labels))):
        raise ZooError(
            f"Column {text} does not seem to hold the texts. Give text_column a position."
        )
    return Labelled(text, pair[0] if pair else None, label)


def _column_values(table: Table, column: str) -> list[str]:
    return [row.get(column, "") for _, row in table.rows]


def _is_multi_label(cells: Sequence[str], config: VibConfig, source: str) -> bool:
    """Return the `multi_label` setting if it is given, and otherwise infer it from the cells."""
    several = config.multi_label
    if several is None and not config.regression:
        several = has_several_labels(_without_decimals(cells, config))
        if several:
            note(source, "a text can have several labels, so the model is a multi-label one.")
    if several:
        refuse_indicator_lists(cells)
    return bool(several)


def _without_decimals(cells: Sequence[str], config: VibConfig) -> Sequence[str]:
    """Leave out the cells with a comma if all of them are numbers, such as 3,5."""
    with_comma = {cell.strip() for cell in cells if "," in cell}
    if not with_comma or None in map(parse_number, with_comma):
        return cells
    alone = {cell.strip() for cell in cells} - with_comma
    parts = [cell.split(",") for cell in with_comma]
    # Ratings in half steps have only 0 and 5 after their commas.
    if {after for _, after in parts} - {"0", "5"} and all(map(alone.issuperset, parts)):
        raise ZooError(
            f"A label such as {min(with_comma)!r} may be a number or two labels. Say which with "
            "regression=true or multi_label=true."
        )
    return list(alone)


def _parse_row(
    row: dict[str, str], columns: Labelled, renamed: dict[str, str], several: bool
) -> Labelled | str:
    """Return the row's example, or a string that says why the row is left out."""
    cell, text = row.get(columns.label, "").strip(), row.get(columns.text, "")
    pair = row.get(columns.pair, "") if columns.pair else None
    labels = split_labels(cell) if several else [one_label(cell)]
    if labels == [""]:
        return "an empty label"
    if cell == "-" and columns.label.casefold() == "gold_label":
        return 'the gold label "-"'  # SNLI's mark for no agreement
    if not (text + (pair or "")).strip():
        return "an empty text"
    labels = [renamed.get(label_key(label), label).strip() for label in labels]
    return Labelled(text, pair, tuple(dict.fromkeys(labels)) if several else labels[0])


def _label_map(config: VibConfig) -> dict[str, str]:
    """Return `config.label_map`, keyed by normalised label."""
    return {label_key(old): new for old, new in config.label_map.items()}


def _read_cola(path: Path, encoding: str) -> Table | None:
    """Read a file in the format of GLUE's CoLA, or return None if it has another format."""
    rows = []
    for line_number, line in enumerate(read_lines(path, encoding), 1):
        if found := _COLA.fullmatch(line):
            rows.append((line_number, found.groupdict()))
        elif line.strip():
            return None
    return Table(["text", "label"], rows)


def read_labelled(path: Path, encoding: str, config: VibConfig) -> list[Labelled]:
    """Read the labelled examples in a table file, and report the rows that are left out."""
    if (
        file_suffix(path) == ".tsv"
        and not config.text_column
        and (cola := _read_cola(path, encoding))
    ):
        return _table_examples(cola, config.model_copy(update={"header": True}), path.name)
    return _table_examples(
        read_table(path, encoding, _header_names(config), config.header), config, path.name
    )


def _header_names(config: VibConfig) -> set[str]:
    """Return the case-folded column names by which a header row is recognised."""
    return NAMES | {name.casefold() for name in _column_settings(config).values() if name}


def read_class_folders(
    folder: Path, files: Sequence[Path], encoding: str, config: VibConfig
) -> list[Labelled] | None:
    """Read one text per file from a folder for each label, or return None for other layouts."""
    inside = [path for path in files if path.parent != folder]
    labels = {path: path.relative_to(folder).parts[0] for path in inside}
    if len(set(labels.values())) < 2 or any(file_suffix(path) != ".txt" for path in inside):
        return None
    header = re.split("[\t,;|]", next(filter(str.strip, read_lines(inside[0], encoding)), ""))
    if sum(name.strip(' "').casefold() in _header_names(config) for name in header) > 1:
        return None  # they are tables, as Excel saves "Unicode text"
    if deeper := next((path for path in inside if path.parent.parent != folder), None):
        raise ZooError(
            f"{folder} has folders within folders, so it is unclear which are labels. Give the one "
            f"that holds a folder for each label, such as {deeper.parent.parent}."
        )
    note(str(folder), "each file is a text, and its folder's name is the label.")
    examples, renamed = [], _label_map(config)
    for path in files:
        if path not in labels:
            note(path.name, "left out, for being in no label's folder.")
        elif text := "\n".join(read_lines(path, encoding)).strip():
            examples.append(
                Labelled(text, None, renamed.get(label_key(labels[path]), labels[path]))
            )
        else:
            note(path.name, "left out, for being empty.")
    return examples


def _table_examples(table: Table, config: VibConfig, source: str) -> list[Labelled]:
    """Convert a table's rows to examples, and report those left out under the name `source`."""
    if not table.rows:
        return []
    examples, renamed, reported = [], _label_map(config), defaultdict(list)
    where = source
    try:
        columns = pick_columns(table, config)
        texts = " and ".join(repr(name) for name in columns[:2] if name)
        note(source, f"texts from {texts}, labels from {columns.label!r}.")
        several = _is_multi_label(_column_values(table, columns.label), config, source)
        for line_number, row in table.rows:
            where = f"{source}, {table.unit} {line_number}"
            if isinstance(found := _parse_row(row, columns, renamed, several), str):
                reported[f"Left out, for {found},"].append(line_number)
                continue
            examples.append(found)
            if not row.get(columns.label, "").strip():
                reported["Taken to have none of the labels, for an empty cell,"].append(line_number)
    except ZooError as error:
        raise ZooError(f"{where}: {error}") from None
    report_rows(source, reported, table)
    return examples


def labelled_from_items(items: Sequence[Any], config: VibConfig) -> list[Labelled]:
    """Read examples given in Python: rows by column name, (text, label) or (text, pair, label)."""
    rows = convert_items(items, _as_row)
    if not isinstance(items[0], dict):  # a tuple's columns are known
        named = {**dict.fromkeys(_column_settings(config)), "header": True}
        config = config.model_copy(update=named)
    table = Table(
        list({name: None for row in rows for name in row}), list(enumerate(rows)), "example"
    )
    return _table_examples(table, config, "The examples")


def _as_row(item: Any) -> dict[str, str]:
    """Convert a tuple or dict given in Python to a row of strings by column name."""
    if isinstance(item, tuple | list) and len(item) in (2, 3):
        pair = {"text_pair": item[1]} if len(item) == 3 and item[1] is not None else {}
        item = {"text": item[0], **pair, "label": item[-1]}
    if not isinstance(item, dict):
        raise ZooError('expected {"text": …, "label": …}, (text, label) or (text, pair, label).')
    refuse_batch(item.values())
    cells = {
        str(name): cell_text(
            sorted(value, key=str) if isinstance(value, set | frozenset) else value
        )
        for name, value in item.items()
    }
    try:
        "".join(cells.values()).encode()
    except UnicodeEncodeError:
        raise ZooError("it has a lone surrogate. Check how it was decoded.") from None
    return cells
