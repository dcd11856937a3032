"""`jieba.posseg`: words with their parts of speech, in jieba's tag set."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import zoo
from zoo.integrations.jieba import tokenizer as tokenizers
from zoo.models.segmenter.jieba_tags import JiebaTags


class pair(NamedTuple):
    """A word and its part of speech."""

    word: str
    flag: str

    def __repr__(self) -> str:
        return f"pair({self.word!r}, {self.flag!r})"

    def __str__(self) -> str:
        return f"{self.word}/{self.flag}"


class POSTokenizer:
    """Tags the words of a `Tokenizer`, whose model must have parts of speech.

    Args:
        tokenizer: The tokenizer. The default is a new one.

    Example:
        for word, flag in POSTokenizer().cut("我爱北京天安门"):
            print(word, flag)
    """

    def __init__(self, tokenizer: tokenizers.Tokenizer | None = None) -> None:
        self.tokenizer = tokenizer or tokenizers.Tokenizer()

    def cut(
        self, sentence: str | bytes, HMM: bool = True, use_paddle: bool = False
    ) -> Iterator[pair]:
        """Yield the words of `Tokenizer.cut` as pairs, which have a `word` and a `flag`."""
        tagged, given = self.tokenizer.tagged(sentence), self.tokenizer.edits.tag
        flag = _jieba_tags(self.tokenizer.model)
        for word, tag in tagged:
            yield pair(word, given(word) or flag(word, tag))

    def lcut(self, *args: Any, **kwargs: Any) -> list[pair]:
        """Return the pairs of `cut` as a list."""
        return list(self.cut(*args, **kwargs))


@functools.cache
def _jieba_tags(model: zoo.Model) -> JiebaTags:
    return JiebaTags(model.spec.assets)


dt = POSTokenizer(tokenizers.dt)
cut, lcut = dt.cut, dt.lcut
