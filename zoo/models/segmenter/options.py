"""The options of the `segment` task."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, PlainSerializer, StrictStr, WrapValidator
from pydantic.json_schema import SkipJsonSchema

from zoo.models.segmenter.config import MAX_USER_WORD
from zoo.models.segmenter.user_words.user_dictionary import (
    UserDictionary,
    check_word,
    dictionary_of_words,
    load_dictionary,
)
from zoo.settings import Settings, setting
from zoo.text import check_encodable

MAX_USER_CHARACTERS = 2_000_000  # in `user_words`, whose trie a request can make the server build


class _Words(list[str]):
    """Checked user words. As a model's default, they are neither copied nor compiled for a call."""

    __hash__ = object.__hash__  # type: ignore[assignment]  # pydantic copies what it cannot hash

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Callable[[Any], Any]) -> Any:
        return handler(list[str])  # so that a JSON schema can show it as a default

    @functools.cached_property
    def dictionary(self) -> UserDictionary:
        return dictionary_of_words(self)


def _check_words(words: list[str]) -> _Words:
    if len(joined := "".join(words)) > MAX_USER_CHARACTERS:
        raise ValueError(
            f"user_words can have {MAX_USER_CHARACTERS:,} characters. Give more as a user_dict."
        )
    if "\n" in check_encodable(joined) or max(map(len, words), default=0) > MAX_USER_WORD:
        return _Words(map(check_word, words))
    return _Words(words)


def _load_file(value: Any, to_path: Callable[[Any], Path | None]) -> UserDictionary | None:
    if isinstance(value, UserDictionary):
        return value
    return None if (path := to_path(value)) is None else load_dictionary(path)


# It is given as a path, and holds that file's `UserDictionary` from then on.
_DictionaryFile = Annotated[
    Path | None,
    WrapValidator(_load_file),
    PlainSerializer(lambda loaded: loaded and loaded.name),
    SkipJsonSchema(),
]


class UserWords(Settings):
    """The options that name words to keep whole."""

    user_words: Annotated[list[StrictStr], AfterValidator(_check_words)] = setting(
        _Words(),
        "Words to keep whole, unless one cuts a word that the model is sure of.",
        fail_fast=True,
    )
    user_dict: _DictionaryFile = setting(None, "A file of such words, in jieba's format.")
    force: bool = setting(False, "Keep user words whole wherever their characters occur.")

    def dictionaries(self) -> list[UserDictionary]:
        """Return the compiled words of `user_dict` and of `user_words`, where there are any."""
        loaded: Any = self.user_dict
        words: Any = self.user_words
        return [each for each in (loaded, words and words.dictionary) if each]


class SegmentOptions(UserWords):
    """The options of the `segment` task."""

    mode: Literal["default", "coarse", "search"] = setting(
        "default",
        "Coarse mode joins listed words and person names. Search mode gives those, their parts, "
        "and the short listed words inside them.",
    )
    tags: bool = setting(False, "Add `tags`: B, I, E or S for each character, O for whitespace.")
    pos: bool = setting(
        False, "Add `pos`: each word's part of speech, if the model has learnt them."
    )
