"""Splitting added tokens off a text before it is tokenised, in core TensorFlow ops.

The rules are those of Hugging Face's `tokenizers` with `encode_special_tokens`. Tokens that are
not `normalized` are found first, and the others in the normalised remainder. The leftmost match
wins, and the longest of those. A match that is special, or a `single_word` inside a word, is text.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from zoo.tokenizers.settings import AddedToken

Normalizer = Callable[[tf.Tensor], tf.Tensor]

TEXT = -1  # the id of a piece that is not an added token
_CUT = b"\xff"  # no UTF-8 text holds this byte
# Unicode's \s and \w. TensorFlow's own match only ASCII.
_SPACE = r"[\t-\r\x{85}\pZ]"
_WORD = (
    r"[\pL\pM\p{Nd}\p{Nl}\p{Pc}\x{200c}\x{200d}\x{24b6}-\x{24e9}"
    r"\x{1f130}-\x{1f149}\x{1f150}-\x{1f169}\x{1f170}-\x{1f189}]"
)


class Pieces(NamedTuple):
    """A batch of texts, cut at their added tokens. Each field has the shape [pieces]."""

    texts: tf.Tensor  # an added token's includes the white space that it strips
    ids: tf.Tensor  # an added token's, or TEXT
    rows: tf.Tensor  # the text that the piece is from

    def remainder(self) -> tf.Tensor:
        """Return each piece's text that is left to tokenise, which is "" for an added token."""
        return tf.where(self.ids == TEXT, self.texts, "")

    def join(
        self, tokenized: tf.RaggedTensor, added: tf.Tensor, count: tf.Tensor
    ) -> tf.RaggedTensor:
        """Return `count` rows that hold each piece's `tokenized` values, or its `added` one."""
        is_added = self.ids != TEXT
        places = tf.concat(
            [tf.cast(tokenized.value_rowids(), tf.int64), tf.where(is_added)[:, 0]], 0
        )
        values = tf.concat([tokenized.values, tf.boolean_mask(added, is_added)], 0)
        order = tf.argsort(places, stable=True)
        rows = tf.gather(self.rows, tf.gather(places, order))
        return tf.RaggedTensor.from_value_rowids(
            tf.gather(values, order), rows, count, validate=False
        )


class AddedTokens:
    """Finds a tokenizer's added tokens in texts. `normalize` is its normaliser, if it has one."""

    def __init__(self, tokens: Sequence[AddedToken], normalize: Normalizer | None = None) -> None:
        raw, normalized = ([t for t in tokens if t["normalized"] == kind] for kind in (False, True))
        self.raw = _Matcher(raw, None) if _any_non_special(raw) else None
        self.normalized = _Matcher(normalized, normalize) if _any_non_special(normalized) else None

    def __bool__(self) -> bool:
        return bool(self.raw or self.normalized)

    def split(self, texts: tf.Tensor) -> Pieces:
        """Cut [rows] strings into pieces, each of which is an added token or ordinary text."""
        texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")
        pieces = Pieces(texts, tf.fill(tf.shape(texts), TEXT), tf.range(tf.size(texts)))
        for matcher in filter(None, (self.raw, self.normalized)):
            pieces = matcher.split(pieces)
        return pieces

    def ids(
        self, texts: tf.Tensor, tokenize: Callable[[tf.Tensor], tf.RaggedTensor]
    ) -> tf.RaggedTensor:
        """Return ragged [rows, tokens] ids. `tokenize` handles the text between added tokens."""
        if not self:
            return tokenize(texts)
        pieces = self.split(texts)
        return pieces.join(tokenize(pieces.remainder()), pieces.ids, tf.size(texts))


def _any_non_special(tokens: Sequence[AddedToken]) -> bool:
    return not all(token["special"] for token in tokens)


class _Matcher:
    """Finds one group of added tokens, in text that is first normalised if `normalize` is given."""

    def __init__(self, tokens: Sequence[AddedToken], normalize: Normalizer | None) -> None:
        self.normalize = normalize or tf.identity
        contents = self.normalize(tf.constant([token["content"] for token in tokens])).numpy()
        found = {text.decode(): token for text, token in zip(contents, tokens, strict=True) if text}
        # The first alternative that matches wins, and this order puts a token before its prefixes.
        self.contents = sorted(found, reverse=True)
        self.tokens = [found[text] for text in self.contents]
        literals = ("".join(rf"\x{{{ord(c):x}}}" for c in text) for text in self.contents)
        self.pattern = "|".join(literals) or r"[^\x00-\x{10ffff}]"

    def split(self, pieces: Pieces) -> Pieces:
        """Cut the text pieces further, at this matcher's tokens."""
        searched = self.normalize(pieces.remainder())
        marked = tf.strings.regex_replace(searched, self.pattern, _CUT + rb"\0" + _CUT)
        parts = tf.strings.split(tf.where(pieces.ids == TEXT, marked, pieces.texts), _CUT)
        filled = parts.values != ""
        texts, source = (tf.boolean_mask(x, filled) for x in (parts.values, parts.value_rowids()))
        earlier = tf.gather(pieces.ids, source)

        # The contents come first, so tf.unique numbers a part that equals one with its index.
        plain = len(self.contents)
        index = tf.unique(tf.concat([tf.constant(self.contents, tf.string), texts], 0)).idx[plain:]
        index = tf.where(earlier == TEXT, tf.minimum(index, plain), plain)
        in_word = _previous_in_source(tf.strings.regex_full_match(texts, f"(?s).*{_WORD}"), source)
        in_word |= _next_in_source(tf.strings.regex_full_match(texts, f"(?s){_WORD}.*"), source)
        rejected = self._token_flag("special", index) | (
            self._token_flag("single_word", index) & in_word
        )
        index = tf.where(rejected, plain, index)

        # A rejected match joins the text around it.
        opens = ~((index == plain) & _previous_in_source(index == plain, source))
        piece = tf.cumsum(tf.cast(opens, tf.int32)) - 1
        index, source, earlier = (tf.boolean_mask(x, opens) for x in (index, source, earlier))
        texts = tf.strings.unsorted_segment_join(texts, piece, tf.size(index))
        own = tf.gather([*(token["id"] for token in self.tokens), TEXT], index)
        return Pieces(
            self._move_stripped_spaces(texts, index, source),
            tf.maximum(own, earlier),
            tf.gather(pieces.rows, source),
        )

    def _move_stripped_spaces(
        self, texts: tf.Tensor, index: tf.Tensor, source: tf.Tensor
    ) -> tf.Tensor:
        """Move white space from a text into the token beside it that has `lstrip` or `rstrip`."""
        length, is_text = tf.strings.length, index == len(self.tokens)
        left = is_text & _previous_in_source(self._token_flag("rstrip", index), source)
        right = is_text & _next_in_source(self._token_flag("lstrip", index), source)
        tail = tf.where(left, tf.strings.regex_replace(texts, f"^{_SPACE}+", ""), texts)
        core = tf.where(right, tf.strings.regex_replace(tail, f"{_SPACE}+$", ""), tail)
        leading = tf.strings.substr(texts, 0 * length(texts), length(texts) - length(tail))
        trailing = tf.strings.substr(tail, length(core), length(tail) - length(core))
        return _previous_in_source(trailing, source) + core + _next_in_source(leading, source)

    def _token_flag(self, name: str, index: tf.Tensor) -> tf.Tensor:
        """Look up the flag `name` of the token at each `index`. Ordinary text gives False."""
        return tf.gather([*(bool(token.get(name)) for token in self.tokens), False], index)


def _previous_in_source(values: tf.Tensor, source: tf.Tensor) -> tf.Tensor:
    """Return for each part the previous part's value in the same source, or else False or ""."""
    nothing = tf.zeros([1], values.dtype)
    same = tf.concat([tf.constant([-1], source.dtype), source], 0)[:-1] == source
    return tf.where(same, tf.concat([nothing, values], 0)[:-1], nothing)


def _next_in_source(values: tf.Tensor, source: tf.Tensor) -> tf.Tensor:
    return _previous_in_source(values[::-1], source[::-1])[::-1]
