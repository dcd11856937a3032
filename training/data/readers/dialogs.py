"""Reading dialogs from JSON, DailyDialog's __eou__ lines, or tables with one utterance per row."""

import contextlib
import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pydantic_core

from training.data.sources import convert_items
from zoo.errors import ZooError
from zoo.io.cells import cell_text
from zoo.io.columns import HEADER_ADVICE, columns_by_position, find_column, quote_names
from zoo.io.files import file_suffix, read_lines
from zoo.io.json_values import by_line
from zoo.io.tables import SHEET_KINDS, read_table
from zoo.models.turngpt.config import TurnConfig
from zoo.models.turngpt.dialogs import (
    SPEAKER_KEYS,
    TEXT_KEYS,
    Dialog,
    as_dialog,
    find_turns,
    is_unspoken,
    merge_turns,
)
from zoo.text import normalize_in_blocks

log = logging.getLogger(__name__)

END_OF_UTTERANCE = "__eou__"
DIALOG_KEYS = [
    f"{name}{ending}"
    for ending in ("_id", " id", "")
    for name in ("dialog", "dialogue", "conversation", "call", "session")
]


class Utterance(NamedTuple):
    """One row of a dialog table: the dialog's id, the speaker and what they said."""

    dialog: str
    speaker: str
    text: str


def read_dialogs(path: Path, encoding: str, config: TurnConfig) -> list[Dialog]:
    """Read the dialogs in a file of any supported format."""
    unit, items = _read_records(path, encoding, config)
    found = []
    for number, item in items:
        try:
            found.append(_dialog_or_utterance(item, config))
        except ZooError as error:
            raise ZooError(f"{path}, {unit} {number}: {error}") from None
    return _group_utterances(found)


def dialogs_from_items(items: Sequence[Any], config: TurnConfig) -> list[Dialog]:
    """Read dialogs, or a table's rows of utterances, given in Python."""
    return _group_utterances(convert_items(items, lambda item: _dialog_or_utterance(item, config)))


def _read_records(
    path: Path, encoding: str, config: TurnConfig
) -> tuple[str, Iterable[tuple[int, Any]]]:
    """Detect the file's format, and return "line" or "item" with its numbered raw records."""
    lines = None
    if file_suffix(path) not in SHEET_KINDS:
        lines = list(read_lines(path, encoding))
        filled = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
        if filled and filled[0][1].lstrip().startswith(("{", "[")):
            return _parse_json_records(path, lines, len(filled))
        if not filled or END_OF_UTTERANCE in filled[0][1].lower():
            return "line", filled
    given = filter(None, (config.dialog_column, config.speaker_column, config.text_column))
    table = read_table(
        path, encoding, {*DIALOG_KEYS, *SPEAKER_KEYS, *TEXT_KEYS, *given}, config.header, lines
    )
    if len(table.columns) < 2:
        raise ZooError(
            f"{path} is not JSON Lines, a table with dialog, speaker and text columns, or a dialog "
            f"a line with {END_OF_UTTERANCE} after each turn."
        )
    blank = dict.fromkeys(table.columns, "")
    return "line", ((number, blank | row) for number, row in table.rows)


def _parse_json_records(
    path: Path, lines: Sequence[str], filled: int
) -> tuple[str, Iterable[tuple[int, Any]]]:
    """Parse JSON or JSON Lines, and return "item" or "line" with the numbered records.

    A list may be one dialog's turns or many dialogs, so its contents decide which.
    """
    if file_suffix(path) == ".json" or filled > 1:
        with contextlib.suppress(ValueError):  # it may be JSON Lines all the same
            whole = pydantic_core.from_json("\n".join(lines))
            several = isinstance(whole, list) and not all(isinstance(x, str) for x in whole)
            return "item", enumerate(whole if several else [whole], 1)
    return "line", by_line(path, lines)


def _dialog_or_utterance(item: Any, config: TurnConfig) -> Dialog | Utterance:
    """Parse a raw record as a whole dialog or, if it is a table's row, as one utterance."""
    if isinstance(item, str):
        if END_OF_UTTERANCE not in item.lower():
            raise ZooError(f"expected a list of turns, or {END_OF_UTTERANCE} after each turn.")
        return as_dialog(item.replace(END_OF_UTTERANCE.upper(), END_OF_UTTERANCE).split("__eou__"))
    if not isinstance(item, Mapping) or find_turns(item) is not None:
        return as_dialog(item, config.speaker_column, config.text_column)
    row = {str(name): value for name, value in item.items()}
    text, speaker, dialog = _pick_columns(list(row), config)
    said, who = cell_text(row[text]).strip(), cell_text(row[speaker]).strip()
    utterance = Utterance(
        cell_text(row[dialog]).strip(), who, "" if is_unspoken(speaker, who) else said
    )
    if utterance.text and not (utterance.dialog and utterance.speaker):
        raise ZooError("the dialog or the speaker is empty. Fill in both on every row.")
    return utterance


def _pick_columns(names: Sequence[str], config: TurnConfig) -> list[str]:
    """Return the names of the text, speaker and dialog columns, in that order."""
    if not config.header:
        keys = ("dialog_column", "speaker_column", "text_column")
        return columns_by_position(names, {key: getattr(config, key) for key in keys})[::-1]
    columns: list[str] = []
    for setting, usual in (
        ("text_column", TEXT_KEYS),
        ("speaker_column", SPEAKER_KEYS),
        ("dialog_column", DIALOG_KEYS),
    ):
        given, unused = getattr(config, setting), [name for name in names if name not in columns]
        if not (column := find_column(unused, [given] if given else usual)):
            raise ZooError(
                f"there is no list of turns, and no {setting}. Name one of: {quote_names(unused)}. "
                + HEADER_ADVICE
            )
        columns.append(column)
    return columns


def _group_utterances(items: Sequence[Dialog | Utterance]) -> list[Dialog]:
    """Join utterances with the same dialog id, in order, and return all non-empty dialogs."""
    rows: dict[str, list[tuple[str, str]]] = {}
    dialogs = []
    for item in items:
        if not isinstance(item, Utterance):
            dialogs.append(item)
        elif item.text:
            key = normalize_in_blocks("NFKC", item.dialog)
            rows.setdefault(key, []).append((item.speaker, item.text))
    dialogs += map(merge_turns, rows.values())
    if silent := sum(isinstance(item, Utterance) and not item.text for item in items):
        log.info("Left out %d rows that are empty, or have a system's or a tool's role.", silent)
    if empty := dialogs.count(()):
        log.info("Left out %d of %d dialogs, which have no words.", empty, len(dialogs))
    return [dialog for dialog in dialogs if dialog]
