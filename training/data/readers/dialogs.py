"""Reading dialogs from JSON, DailyDialog's __eou__ lines, or tables with one utterance per row."""

import contextlib
import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pydantic_core

from training.data.pauses import Entry, PausedDialog, join_entries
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
    find_turns,
    is_unspoken,
    parse_entries,
)
from zoo.text import normalize_in_blocks

log = logging.getLogger(__name__)

END_OF_UTTERANCE = "__eou__"
DIALOG_KEYS = [
    f"{name}{ending}"
    for ending in ("_id", " id", "")
    for name in ("dialog", "dialogue", "conversation", "call", "session")
]
TIME_KEYS = (("start", "start_time"), ("end", "end_time"))
MAX_SECONDS_PER_WORD = 10  # slower speech means that the times are in a smaller unit
_UNREADABLE = (0.0, math.inf)


class Utterance(NamedTuple):
    """One row of a dialog table: the dialog's id, and the entry."""

    dialog: str
    entry: Entry


Record = PausedDialog | list[Entry] | Utterance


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


def _dialog_or_utterance(item: Any, config: TurnConfig) -> Record:
    """Parse a raw record as a whole dialog or, if it is a table's row, as one utterance."""
    if isinstance(item, PausedDialog):
        return item
    if isinstance(item, str):
        if END_OF_UTTERANCE not in item.lower():
            raise ZooError(f"expected a list of turns, or {END_OF_UTTERANCE} after each turn.")
        turns = item.replace(END_OF_UTTERANCE.upper(), END_OF_UTTERANCE).split(END_OF_UTTERANCE)
        return [Entry(None, turn) for turn in turns]
    if not isinstance(item, Mapping) or find_turns(item) is not None:
        parsed = parse_entries(item, config.speaker_column, config.text_column)
        return [
            Entry(speaker, text, _read_times(fields))
            for (speaker, text), fields in zip(parsed, find_turns(item), strict=True)
        ]
    row = {str(name): value for name, value in item.items()}
    text, speaker, dialog = _pick_columns(list(row), config)
    said, who = cell_text(row[text]).strip(), cell_text(row[speaker]).strip()
    entry = Entry(who, "" if is_unspoken(speaker, who) else said, _read_times(row))
    utterance = Utterance(cell_text(row[dialog]).strip(), entry)
    if entry.text and not (utterance.dialog and who):
        raise ZooError("the dialog or the speaker is empty. Fill in both on every row.")
    return utterance


def _read_times(fields: Any) -> tuple[float, float] | None:
    """Return an entry's start and end in seconds, None if it has none, or else `_UNREADABLE`."""
    if not isinstance(fields, Mapping):
        return None
    named = {str(key).strip().casefold().replace(" ", "_"): value for key, value in fields.items()}
    cells = [next((named[key] for key in keys if key in named), None) for keys in TIME_KEYS]
    if not all(texts := [cell_text(cell).strip() for cell in cells]):
        return None
    try:
        start, end = map(_read_seconds, texts)
    except ValueError:
        return _UNREADABLE
    return (start, end) if 0 <= start <= end < math.inf else _UNREADABLE


def _read_seconds(text: str) -> float:
    """Read a time such as 62.5, 62,5 or 0:01:02.5."""
    parts = reversed(text.replace(",", ".").split(":", 2))
    return sum(float(part) * 60**place for place, part in enumerate(parts))


def _has_times_in_seconds(entries: Sequence[Entry]) -> bool:
    timed = [(entry.times[1] - entry.times[0], entry.text) for entry in entries if entry.times]
    words = sum(len(text.split()) + 1 for _, text in timed)
    return sum(seconds for seconds, _ in timed) <= MAX_SECONDS_PER_WORD * words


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


def _group_utterances(items: Sequence[Record]) -> list[Dialog]:
    """Join utterances with the same dialog id, in order, and return all non-empty dialogs."""
    rows: dict[str, list[Entry]] = {}
    whole = []
    for item in items:
        if not isinstance(item, Utterance):
            whole.append(item)
        elif item.entry.text:
            key = normalize_in_blocks("NFKC", item.dialog)
            rows.setdefault(key, []).append(item.entry)
    dialogs: list[Dialog] = []
    untimed = 0
    for entries in (*whole, *rows.values()):
        if isinstance(entries, PausedDialog):
            dialogs.append(entries)
        elif _has_times_in_seconds(entries):
            dialogs.append(join_entries(entries))
        else:
            untimed += 1
            dialogs.append(join_entries(entry._replace(times=None) for entry in entries))
    if untimed:
        log.warning(
            "Ignored the times of %d dialogs. Give start and end in seconds or as h:mm:ss.", untimed
        )
    if silent := sum(isinstance(item, Utterance) and not item.entry.text for item in items):
        log.info("Left out %d rows that are empty, or have a system's or a tool's role.", silent)
    if empty := dialogs.count(()):
        log.info("Left out %d of %d dialogs, which have no words.", empty, len(dialogs))
    return [dialog for dialog in dialogs if dialog]
