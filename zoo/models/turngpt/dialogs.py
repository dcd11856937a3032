"""A dialog in any of its usual forms, as a tuple of alternating turns."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator
from typing_extensions import TypedDict

from zoo.errors import ZooError
from zoo.text import Text, normalize_in_blocks

Dialog = tuple[str, ...]

TURNS_KEYS = ("turns", "messages", "dialog", "dialogue", "utterances")
SPEAKER_KEYS = ("speaker", "role", "speaker_id", "from", "sender", "author")
TEXT_KEYS = ("text", "content", "utterance", "message", "value")
CALL_KEYS = {"tool_calls", "function_call"}
UNSPOKEN_ROLES = ("system", "developer", "tool", "function")
APOSTROPHES = "'’‘‛ʼ`´′＇"


def as_dialog(item: Any, speaker_key: str | None = None, text_key: str | None = None) -> Dialog:
    """Convert a string, a list of turns or an object that holds such a list to a Dialog.

    `speaker_key` and `text_key` name a turn's fields, if they are not the usual ones.
    """
    if isinstance(item, str):
        return merge_turns([(None, item)])
    return merge_turns(parse_entries(item, speaker_key, text_key))


def parse_entries(
    item: Any, speaker_key: str | None, text_key: str | None
) -> list[tuple[str | None, str]]:
    """Return the speaker and the text of each entry in the list that `item` is or holds."""
    entries = find_turns(item)
    if entries is None:
        raise ZooError('expected a dialog, such as {"turns": ["hello", "hi there"]}.')
    return [_parse_turn(n, entry, speaker_key, text_key) for n, entry in enumerate(entries, 1)]


def find_turns(item: Any) -> Any:
    """Return the list of turns that `item` is or holds under one of TURNS_KEYS, or None."""
    values = map(_normalise_keys(item).get, TURNS_KEYS) if isinstance(item, Mapping) else [item]
    return next((each for each in values if isinstance(each, list | tuple | np.ndarray)), None)


def merge_turns(entries: Iterable[tuple[str | None, str]]) -> Dialog:
    """Join consecutive (speaker, text) entries of one speaker into turns.

    Entries without a word are dropped. A speaker of None always starts a new turn.
    """
    spoken = ((speaker, text) for speaker, text in entries if has_words(text))
    groups = groupby(spoken, lambda entry: _speaker_id(entry[0]))
    return tuple(
        " ".join(word for _, text in group for word in text.split()) for _, group in groups
    )


def is_same_speaker(first: str | None, second: str | None) -> bool:
    """Say whether consecutive entries by these speakers belong to one turn."""
    return _speaker_id(first) == _speaker_id(second)


def _speaker_id(speaker: str | None) -> object:
    return object() if speaker is None else speaker.strip().casefold()


def has_words(text: str) -> bool:
    """Say whether anything of `text` is left after normalisation."""
    letters = normalize_in_blocks("NFKD", text)
    return any(char.isalnum() and char not in APOSTROPHES for char in letters)


def is_unspoken(key: str, speaker: str) -> bool:
    """Return whether a message is a chat's instruction or a tool's answer, rather than speech.

    Only the key "role" counts, because a corpus may have a "speaker" called System.
    """
    return key.casefold() == "role" and speaker.casefold() in UNSPOKEN_ROLES


def _parse_turn(
    number: int, entry: Any, speaker_key: str | None, text_key: str | None
) -> tuple[str | None, str]:
    """Return the speaker and text of turn `number`. An unspoken message gives (None, "")."""
    if isinstance(entry, str):
        return None, entry
    fields = _normalise_keys(entry) if isinstance(entry, Mapping) else {}
    if speaker_key and speaker_key.casefold() not in fields:
        raise ZooError(f"turn {number} has no {speaker_key!r}.")
    key = (speaker_key or next((k for k in SPEAKER_KEYS if k in fields), "")).casefold()
    speaker = None if fields.get(key) is None else str(fields[key])
    text_keys = [text_key.casefold()] if text_key else TEXT_KEYS
    # A chat message may have only a tool call, no content, or a list of parts.
    text = next((fields[k] or "" for k in text_keys if k in fields), None)
    if is_unspoken(key, speaker or "") or (text is None and fields.keys() & CALL_KEYS):
        return None, ""
    if isinstance(text, list) and all(isinstance(part, Mapping) for part in text):
        text = " ".join(str(part.get("text") or "") for part in text)
    if not isinstance(text, str):
        raise ZooError(f'turn {number} is neither a string nor {{"speaker": …, "text": "…"}}.')
    if not key and len(fields) > 1:
        raise ZooError(
            f'turn {number} has no "speaker" among {", ".join(fields)}. Rename that key or, in '
            "training data, give it as speaker_column."
        )
    return speaker, text


def _normalise_keys(item: Mapping[Any, Any]) -> dict[str, Any]:
    return {str(key).strip().casefold(): value for key, value in item.items()}


# One speaker's message, as the API describes it. A docstring would enter the API schema.
class Entry(TypedDict):
    speaker: str
    text: str


# A dialog, as the API describes it. A docstring would enter the API schema.
class Turns(TypedDict):
    turns: list[str | Entry]


DialogInput = Annotated[
    tuple[Text, ...],
    # The description of the API shows the usual forms only.
    BeforeValidator(lambda item: as_dialog(item), json_schema_input_type=Turns | str),
]
