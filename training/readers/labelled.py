"""Labelled texts or pairs, from a table's columns. Labels stay the text that was typed."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from training.readers.tables import Table, cell, find_column, note_rows, read_table
from zoo.errors import ZooError
from zoo.files import read_lines
from zoo.models.vib.config import VibConfig

log = logging.getLogger(__name__)

PAIRS = [
    ("text", "text_pair"),
    *((f"{stem}{a}", f"{stem}{b}") for stem in ("sentence", "text", "question") for a, b in
      (("1", "2"), ("_1", "_2"), ("_a", "_b"))),
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("#1 String", "#2 String"),
]  # fmt: skip
TEXTS = (
    *("text", "sentence", "review", "message", "comment", "content", "body", "description"),
    *("tweet", "utterance", "question", "query"),
)
CLASSES = (
    *("label", "gold_label", "class", "category", "intent", "sentiment", "topic", "target"),
    *("is_duplicate", "quality", "entailment_judgment"),
)
VALUES = ("score", "rating", "stars", "value", "relatedness_score")

_COLA = re.compile(r"\S+\t(?P<label>[01])\t[*?]*\t(?P<text>[^\t]+)")  # GLUE's one without a header
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)


class Labelled(NamedTuple):
    text: str
    pair: str | None
    label: str


def label_key(label: str) -> str:
    """What labels of one class share. pandas turns 1 into 1.0 as soon as one cell is empty."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", label.strip().casefold())


def number(label: str) -> float | None:
    value = float(label.replace(",", ".")) if _NUMBER.fullmatch(label) else math.nan
    return value if math.isfinite(value) else None


def pick_columns(columns: Sequence[str], config: VibConfig) -> Labelled:
    listed = ", ".join(repr(column[:40]) for column in columns)
    given = {}
    for key in ("text_column", "pair_column", "label_column"):
        if name := getattr(config, key):
            given[key] = find_column(columns, [name])
            if given[key] is None:
                raise ZooError(f"{key}={name} is not among the columns: {listed}.")
    rest = [column for column in columns if column not in given.values()]
    names = (*VALUES, *CLASSES) if config.regression else (*CLASSES, *VALUES)
    label = given.get("label_column") or find_column(rest, names)
    text, pair = given.get("text_column"), given.get("pair_column")
    rest = [column for column in rest if column != label]
    for first, second in PAIRS if config.pairs is not False else ():
        both = find_column([text] if text else rest, [first]), pair or find_column(rest, [second])
        if all(both):
            text, pair = both
            break
    text = text or find_column(rest, TEXTS)
    if len(unused := [column for column in rest if column not in (text, pair)]) == 1:
        text, label = text or (label and unused[0]), label or (text and unused[0])
    if not (text and label) or (config.pairs and not pair):
        raise ZooError(
            "Name the columns to use with text_column, label_column and, for pairs of texts, "
            f"pair_column. There are: {listed}. If those are not names, add a header row."
        )
    return Labelled(text, pair, label)


def _example(row: dict[str, str], columns: Labelled, renamed: dict[str, str]) -> Labelled | str:
    """The row's example, or why it has none."""
    label, text = row.get(columns.label, "").strip(), row.get(columns.text, "")
    pair = row.get(columns.pair, "") if columns.pair else None
    if not label:
        return "an empty label"
    if label == "-" and columns.label.casefold() == "gold_label":
        return 'the gold label "-"'  # SNLI's mark for no agreement
    if not (text + (pair or "")).strip():
        return "an empty text"
    return Labelled(text, pair, renamed.get(label_key(label), label).strip())


def _renamed(config: VibConfig) -> dict[str, str]:
    return {label_key(old): new for old, new in config.label_map.items()}


def _cola(path: Path, encoding: str) -> Table | None:
    rows = []
    for line_number, line in enumerate(read_lines(path, encoding), 1):
        if found := _COLA.fullmatch(line):
            rows.append((line_number, found.groupdict()))
        elif line.strip():
            return None
    return Table(["text", "label"], rows)


def read_labelled(path: Path, encoding: str, config: VibConfig) -> list[Labelled]:
    table = (path.suffix.lower() == ".tsv" and _cola(path, encoding)) or read_table(path, encoding)
    if not table.rows:
        return []
    try:
        columns = pick_columns(table.columns, config)
    except ZooError as error:
        raise ZooError(f"{path}: {error}") from None
    texts = " and ".join(repr(name) for name in columns[:2] if name)
    log.info("%s: texts from %s, labels from %r.", path.name, texts, columns.label)
    examples, renamed, left_out = [], _renamed(config), defaultdict(list)
    for line_number, row in table.rows:
        if isinstance(found := _example(row, columns, renamed), str):
            left_out[f"Left out, for {found},"].append(line_number)
        else:
            examples.append(found)
    note_rows(left_out, table)
    return examples


def labelled(item: Any, config: VibConfig) -> Labelled | str:
    """From a row by column names, or from (text, label) or (text, pair, label)."""
    if isinstance(item, tuple | list) and len(item) in (2, 3):
        columns = Labelled(
            "text", "pair" if len(item) == 3 and item[1] is not None else None, "label"
        )
        item = {"text": item[0], "pair": item[1], "label": item[-1]}
    elif isinstance(item, dict):
        item = {str(name): value for name, value in item.items()}
        columns = pick_columns(list(item), config)
    else:
        raise ZooError('expected {"text": …, "label": …}, (text, label) or (text, pair, label).')
    return _example({name: cell(value) for name, value in item.items()}, columns, _renamed(config))


def usable(found: Sequence[Labelled | str]) -> list[Labelled]:
    for reason in sorted({each for each in found if isinstance(each, str)}):
        log.info("Left out, for %s, %d of %d examples.", reason, found.count(reason), len(found))
    return [each for each in found if isinstance(each, Labelled)]
