"""The words that a program has added and deleted, compiled when they are next needed."""

import functools
import json
from dataclasses import dataclass, field
from typing import Any

from zoo.models.segmenter.user_words.spellings import standard_spelling
from zoo.models.segmenter.user_words.user_dictionary import UserDictionary, compile_words

MAX_RECENT = 1000  # added words that are compiled on their own, to spare a large dictionary

Lengths = tuple[int, ...]  # of the parts that a deleted word is cut into, if the program chose them


@dataclass(frozen=True)
class Compiled:
    """The edits at one moment. Nothing changes it, so threads can share it without a lock."""

    entries: dict[str, str | Lengths]
    settled: frozenset[str] = frozenset()  # the words in `dictionary`
    dictionary: UserDictionary | None = None
    recent: list[str] = field(default_factory=list)  # the other added words
    deleted: dict[str, Lengths] = field(default_factory=dict)

    def updated(self, entries: dict[str, str | Lengths]) -> "Compiled":
        """Compile `entries`, and reuse this dictionary if they only add a few words to it."""
        deleted = {word: entry for word, entry in entries.items() if not isinstance(entry, str)}
        added, settled, dictionary = entries.keys() - deleted, self.settled, self.dictionary
        if len(added) - len(settled) > MAX_RECENT or not settled <= added:
            settled = frozenset(added)
            dictionary = UserDictionary(compile_words(dict.fromkeys(settled, "")))
        return Compiled(entries, settled, dictionary, list(added - settled), deleted)

    @functools.cached_property
    def as_json(self) -> str:
        return json.dumps(self.entries, ensure_ascii=False)


class Edits:
    """Each added word's tag and each deleted word's parts, by the word's standard spelling."""

    def __init__(self, start: Compiled | None = None) -> None:
        compiled = start or Compiled({})
        self._entries, self._stamp = dict(compiled.entries), object()
        self._compiled = self._stamp, compiled

    def add(self, word: str, tag: str) -> None:
        """Add a word. Without a tag, it keeps the one that it has."""
        self._set(word, tag or self.tag(word))

    def delete(self, word: str, lengths: Lengths = ()) -> None:
        """Delete a word, whether it was added or is one of the model's own."""
        self._set(word, lengths)

    def tag(self, word: str) -> str:
        """Return the tag that a word was added with, or ""."""
        entry = self._entries.get(standard_spelling(word))
        return entry if isinstance(entry, str) else ""

    def compiled(self) -> Compiled:
        """Return the same object until the next edit."""
        now, (stamp, compiled) = self._stamp, self._compiled
        if stamp is not now:
            compiled = compiled.updated(self._entries.copy())
            self._compiled = now, compiled
        return compiled

    def _set(self, word: str, entry: str | Lengths) -> None:
        if word and self._entries.get(key := standard_spelling(word)) != entry:
            self._entries[key], self._stamp = entry, object()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.compiled().as_json,)


def _unpickle(as_json: str) -> Edits:
    return Edits(_compile_json(as_json))


@functools.lru_cache(2)  # a process pool sends the same words with each task
def _compile_json(as_json: str) -> Compiled:
    entries = json.loads(as_json).items()
    return Compiled({}).updated({k: v if isinstance(v, str) else tuple(v) for k, v in entries})
