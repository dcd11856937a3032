"""jieba's `Tokenizer`, on a segmenter in coarse mode."""

import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

import zoo
from zoo.family import Result
from zoo.integrations.jieba.edits import Compiled, Edits
from zoo.integrations.jieba.tokens import WHITESPACE, Token, with_whitespace, without_deleted
from zoo.models.segmenter.user_words.user_dictionary import check_word, read_user_words
from zoo.notes import warn
from zoo.settings import Settings
from zoo.text import check_encodable

_load = functools.cache(zoo.load)


class Tokenizer:
    """Splits Chinese text as `jieba.Tokenizer` does, with its own added and deleted words.

    Each whitespace character is a word, so the words of `cut` spell the whole text. A tokenizer
    and its methods can be pickled, and take their words with them. `HMM` and `use_paddle` are
    accepted and have no effect, because the network finds new words by itself.

    Args:
        model: A shipped segmenter's name or a model folder. It is loaded on first use, once in
            each process.
        force: Whether to keep the added words whole wherever their characters occur.

    Example:
        tokenizer = Tokenizer(force=True)
        tokenizer.add_word("燕麦拿铁")
        tokenizer.lcut("来一杯燕麦拿铁")
    """

    def __init__(
        self, *, model: str | os.PathLike[str] = "segmenter-zh-open", force: bool = False
    ) -> None:
        self._source, self._force, self.edits = model, force, Edits()
        self._options: dict[tuple[str, bool], tuple[Compiled, Settings]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_options": {}}

    @property
    def model(self) -> zoo.Model:
        """Return the segmenter."""
        return _load(os.fspath(self._source))

    def initialize(self) -> None:
        """Load the model and compile the added words now, and not on first use."""
        self.lcut("好")

    def cut(
        self,
        sentence: str | bytes,
        cut_all: bool = False,
        HMM: bool = True,
        use_paddle: bool = False,
    ) -> Iterator[str]:
        """Yield the words of a text.

        Args:
            sentence: The text, as a string or in UTF-8.
            cut_all: Whether to yield the words of `cut_for_search`, in the order of their starts.
        """
        if cut_all:
            tokens = self.tokenize(_decoded(sentence), "search")
            yield from map(itemgetter(0), sorted(tokens, key=itemgetter(1, 2)))
        else:
            yield from self.lcut_batch([sentence])[0]

    def lcut(self, *args: Any, **kwargs: Any) -> list[str]:
        """Return the words of `cut` as a list."""
        return list(self.cut(*args, **kwargs))

    def lcut_batch(self, sentences: Iterable[str | bytes]) -> list[list[str]]:
        """Return `lcut` of each text. On short texts, this is several times as fast as a loop."""
        if isinstance(sentences, str | bytes):
            raise zoo.ZooError("lcut_batch takes a list of texts. For one text, call lcut.")
        texts, deleted = list(map(_decoded, sentences)), self.edits.compiled().deleted
        return [
            [token[0] for token in self._tokens(text, result)]
            if deleted or WHITESPACE.search(text)
            else result["words"]
            for text, result in zip(texts, self._segment(texts, "coarse"), strict=True)
        ]

    def cut_for_search(self, sentence: str | bytes, HMM: bool = True) -> Iterator[str]:
        """Yield the words of `cut`, each after the shorter words that it contains."""
        yield from map(itemgetter(0), self.tokenize(_decoded(sentence), "search"))

    def lcut_for_search(self, *args: Any, **kwargs: Any) -> list[str]:
        """Return the words of `cut_for_search` as a list."""
        return list(self.cut_for_search(*args, **kwargs))

    def tokenize(
        self, unicode_sentence: str, mode: str = "default", HMM: bool = True
    ) -> Iterator[Token]:
        """Yield each word with its start and its end.

        Args:
            unicode_sentence: The text, as a string.
            mode: "default" for the words of `cut`, or "search" for those of `cut_for_search`.
        """
        if mode not in ("default", "search"):
            raise zoo.ZooError(f'mode is "default" or "search", but got {mode!r}.')
        if not isinstance(unicode_sentence, str):
            raise zoo.ZooError(f"tokenize takes a string, but got {unicode_sentence!r:.40}.")
        (result,) = self._segment([unicode_sentence], "coarse" if mode == "default" else mode)
        yield from self._tokens(unicode_sentence, result)

    def tagged(self, sentence: str | bytes) -> list[tuple[str, str]]:
        """Return the words of `cut` with the model's tags. Whitespace and cut words have ""."""
        text = _decoded(sentence)
        (result,) = self._segment([text], "coarse", pos=True)
        tags = dict(zip(map(tuple, result["spans"]), result["pos"], strict=True))
        tokens = self._tokens(text, result)
        return [(word, tags.get((start, end), "")) for word, start, end in tokens]

    def add_word(self, word: str | bytes, freq: Any = None, tag: str | None = None) -> None:
        """Keep a word whole, except where that would cut a word which the model is sure of.

        Args:
            word: The word, which also matches in another script, width or letter case.
            freq: 0 deletes the word. Any other frequency has the same effect as none.
            tag: Its part of speech in `posseg`.
        """
        if freq is not None and int(freq) == 0:
            self.del_word(word)
        else:
            self.edits.add(_checked_word(word), tag or "")

    def del_word(self, word: str | bytes) -> None:
        """Cut a word into its parts wherever it would be whole, whether or not it was added."""
        self.edits.delete(_checked_word(word))

    def suggest_freq(self, segment: str | Sequence[str], tune: bool = False) -> int:
        """With `tune`, add a word, or cut a word into the parts that are given.

        The result is the frequency to give `add_word`: 1 to keep the word whole, and 0 to cut it.

        Args:
            segment: A word such as "台中", or its parts, such as ("中", "将").
            tune: Whether to make the change.
        """
        parts = [segment] if isinstance(segment, str) else list(segment)
        parts = list(filter(None, map(_checked_word, parts)))
        if tune and len(parts) > 1:
            self.edits.delete("".join(parts), tuple(map(len, parts)))
        elif tune:
            self.add_word("".join(parts))
        return int(len(parts) <= 1)

    def load_userdict(self, f: str | os.PathLike[str] | Iterable[str | bytes]) -> None:
        """Add a dictionary's words, and delete those with a frequency of 0.

        Args:
            f: The path of a UTF-8 file in jieba's format, an open file, or a list of lines.
        """
        if isinstance(f, str | os.PathLike):
            name, lines = os.fspath(f), None
        else:
            name = str(getattr(f, "name", "The dictionary"))
            lines = map(check_encodable, map(_decoded, f))
        tags, unwanted, warning = read_user_words(Path(name), lines)
        if warning:
            warn(name, warning)
        for word in unwanted:
            self.edits.delete(word)
        for word, tag in tags.items():
            self.edits.add(word, tag)

    def _segment(self, texts: list[str], mode: str, pos: bool = False) -> list[Result]:
        model, compiled = self.model, self.edits.compiled()
        task = model.spec.task("segment")
        parsed_for, options = self._options.get((mode, pos), (None, None))
        if options is None or parsed_for is not compiled:
            words = {"user_dict": compiled.dictionary, "user_words": compiled.recent}
            chosen = {"force": self._force, "mode": mode, "pos": pos, "tags": mode == "search"}
            options = task.options.parse(words | chosen)
            self._options[mode, pos] = compiled, options
        return model.run(task, texts, options)

    def _tokens(self, text: str, result: Result) -> list[Token]:
        """Return a result's words, with the deleted ones cut and with the text's whitespace."""
        tokens = [(text[start:end], start, end) for start, end in result["spans"]]
        if tags := result.get("tags"):  # jieba's search mode gives no single character of a word
            tokens = [token for token in tokens if len(token[0]) > 1 or tags[token[1]] == "S"]
        if deleted := self.edits.compiled().deleted:
            tokens = without_deleted(
                tokens, deleted, lambda word, mode: self._segment([word], mode)[0]["spans"]
            )
        return with_whitespace(text, tokens)


def _decoded(text: str | bytes) -> str:
    """Return a string as it is, and decode UTF-8. Anything else is a `ZooError`."""
    if isinstance(text, str):
        return text
    if not isinstance(text, bytes):
        raise zoo.ZooError(f"Give a string, but got {text!r:.40}.")
    try:
        return text.decode()
    except UnicodeDecodeError:
        raise zoo.ZooError("These bytes are not UTF-8. Decode them first.") from None


def _checked_word(word: str | bytes) -> str:
    """Refuse a bad word now, because it would make every later call fail."""
    try:
        return check_word(check_encodable(_decoded(word)))
    except ValueError as error:
        raise zoo.ZooError(str(error)) from None


dt = Tokenizer()
