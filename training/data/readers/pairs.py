"""Reading and cleaning source and target texts from a table, with a report of what changed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from training.data.cleaning import first_sentence, strip_citations, tidy
from training.data.readers.lexicons import read_lexicon, starts_with_symbols
from training.data.readers.pair_kinds import settle
from training.data.sources import convert_items, refuse_batch
from zoo.errors import ZooError
from zoo.io import json_values
from zoo.io.cells import cell_text
from zoo.io.columns import (
    HEADER_ADVICE,
    columns_by_position,
    find_column,
    given_columns,
    is_id_name,
    quote_names,
)
from zoo.io.files import file_suffix, read_lines
from zoo.io.tables import SHEET_KINDS, Table, read_table, report_rows
from zoo.models.seq2seq.config import SOURCES, TARGETS, Seq2SeqConfig
from zoo.notes import note

_PROSE = re.compile(r"[^={}]*[.!?。！？][\"'”’)]*")
_NO_LEXICONS = (".csv", *json_values.KINDS)


class Pair(NamedTuple):
    """One sequence-to-sequence example: an input text and the text to generate from it."""

    source: str
    target: str


def pick_columns(columns: Sequence[str], config: Seq2SeqConfig, surely_named: bool = True) -> Pair:
    """Choose the source and target columns, and return their names as a `Pair`.

    `surely_named` is false if `columns` might be the first example rather than a header.
    """
    wanted = {"source_column": config.source_column, "target_column": config.target_column}
    if not config.header:
        return Pair(*columns_by_position(columns, wanted))
    given = given_columns(columns, wanted)
    rest = [column for column in columns if column not in given.values()]
    found = {
        key: given.get(key) or find_column(rest, names)
        for key, names in zip(wanted, (SOURCES, TARGETS), strict=True)
    }
    both_usable = len(columns) == 2 and not any(map(is_id_name, rest))
    if both_usable and not all(found.values()) and (surely_named or any(found.values())):
        found = {key: given.get(key) or rest.pop(0) for key in wanted}  # in the file's order
    source, target = found["source_column"], found["target_column"]
    if source is None or target is None:
        raise ZooError(
            "Name the columns to use with source_column and target_column. There are: "
            f"{quote_names(columns)}. {HEADER_ADVICE}"
        )
    return Pair(source, target)


def clean(source: str, target: str, config: Seq2SeqConfig) -> tuple[Pair, list[str]]:
    """Clean a pair as `config` asks, and return it with a description of each change."""
    target, changes = tidy(target), []
    stripped = tidy(strip_citations(target))
    # Citations are removed only from prose: in code and formulas, a[1] is an index.
    if config.strip_citations and stripped != target and _PROSE.fullmatch(stripped):
        target, changes = stripped, ["Removed citation marks (strip_citations) from"]
    if config.first_sentence and (first := first_sentence(target, tidy(source))) != target:
        target, changes = first, [*changes, "Kept only the first sentence of"]
    return Pair(tidy(source), target), changes


def rejection_reason(pair: Pair, config: Seq2SeqConfig) -> str | None:
    """Return the reason why a cleaned pair cannot be used, or None if it can."""
    if not pair.source:
        return "an empty source"
    if not pair.target:
        return "an empty target"
    if len(pair.source) > config.max_source_length:
        return f"a source over max_source_length={config.max_source_length}"
    if len(pair.target) < config.min_target_length:
        return f"a target under min_target_length={config.min_target_length}"
    if len(pair.target) > config.max_target_length:
        return f"a target over max_target_length={config.max_target_length}"
    return None


def _look_like_names(cells: Iterable[str]) -> bool:
    """Tell whether every cell could be a column name: one or two short words."""
    return all(re.fullmatch(r"[^\W\d][\w-]{0,30}( \w+)?", value) for value in cells)


def _open_table(path: Path, encoding: str, config: Seq2SeqConfig) -> tuple[Table, bool]:
    """Read a table or a pronunciation dictionary, and say whether it had a header."""
    given = list(filter(None, (config.source_column, config.target_column)))
    lines = None if file_suffix(path) in SHEET_KINDS else list(read_lines(path, encoding))
    has_header = config.header
    if all(map(str.isdecimal, given)):  # a column's name would need a header
        if lines and file_suffix(path) not in _NO_LEXICONS and (table := read_lexicon(lines)):
            note(path.name, "each line is a word, followed by its symbols.")
            return table, False
        if has_header and starts_with_symbols(path, encoding, lines):
            note(path.name, "the first row is an example, and not a header.")
            has_header = False
    return read_table(path, encoding, {*SOURCES, *TARGETS, *given}, has_header, lines), has_header


def read_pairs(path: Path, encoding: str, config: Seq2SeqConfig) -> list[Pair]:
    """Read and clean a file's pairs, and report the rows that were changed or left out."""
    table, has_header = _open_table(path, encoding, config)
    config = config.model_copy(update={"header": has_header})
    if not table.rows:
        return []
    if len(table.columns) == 1:
        raise ZooError(f"{path} has one column. Put a tab between each source and its target.")
    try:
        named = _look_like_names(table.columns) and not all(
            _look_like_names(row.values()) for _, row in table.rows[:3]
        )
        # Without a header, a separator at the end of every line would make a third column.
        is_padded = not has_header and not any(row.get("3", "").strip() for _, row in table.rows)
        usable = table.columns[:2] if is_padded and len(table.columns) == 3 else table.columns
        columns = pick_columns(usable, config, named)
    except ZooError as error:
        raise ZooError(f"{path}: {error}") from None
    called = "that its header calls " if config.header else ""
    note(path.name, f"from the column {called}{columns.source!r} to {columns.target!r}.")
    given = [Pair(*(row.get(name, "") for name in columns)) for _, row in table.rows]
    config, pairs, lines = settle(config, given), [], defaultdict(list)
    for (number, _), each in zip(table.rows, given, strict=True):
        pair, changes = clean(*each, config)
        if reason := rejection_reason(pair, config):
            changes = [f"Left out, for {reason},"]
        else:
            pairs.append(pair)
        for change in changes:
            lines[change].append(number)
    report_rows(path.name, lines, table)
    return pairs


def pairs_from_items(items: Sequence[Any], config: Seq2SeqConfig) -> list[Pair]:
    """Read and clean the pairs, or the rows, given in Python."""
    given = convert_items(items, lambda item: _pair_from_item(item, config))
    settled = settle(config, given)

    def clean_or_refuse(each: Pair) -> Pair:
        pair, _ = clean(*each, settled)
        if reason := rejection_reason(pair, settled):
            raise ZooError(f"it has {reason}.")
        return pair

    return convert_items(given, clean_or_refuse)


def _pair_from_item(item: Any, config: Seq2SeqConfig) -> Pair:
    if isinstance(item, dict):
        row = {str(name): value for name, value in item.items()}
        item = [row[column] for column in pick_columns(list(row), config)]
    if not isinstance(item, list | tuple) or len(item) != 2:
        raise ZooError("expected a (source, target) pair, or a row with both.")
    refuse_batch(item)
    return Pair(*map(cell_text, item))
