"""BERT's tokenizer, id for id with Hugging Face's but for `unknown_words`."""

import functools
import sys
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_text
import tokenizers

from zoo.family import Assets
from zoo.storage.assets import unpack
from zoo.storage.pretrained.bert import WORDPIECES
from zoo.storage.pretrained.bert_tokenizer import LONGEST_WORD, UNKNOWN
from zoo.tokenizers.added import AddedTokens
from zoo.tokenizers.settings import read_settings
from zoo.tokenizers.unknown_words import UnknownWordRules
from zoo.tokenizers.word_table import WordTable

_KEPT, _APART = 0, 1  # what becomes of a character: it stays, or stays as a word of its own


@functools.cache
def _normalizer_tables(
    punctuation: bool, **options: Any
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return the code points at which the rule changes, each range's rule, and the replacements.

    A rule is _KEPT, _APART or a replacement's index. Cleaning, case, accents and punctuation all
    go character by character, and come from Hugging Face's engine: Unicode versions differ.
    """
    points = [point for point in range(1, sys.maxunicode + 1) if not 0xD800 <= point < 0xE000]
    points.remove(ord("|"))
    text = tokenizers.normalizers.BertNormalizer(**options).normalize_str(
        "|".join(map(chr, points))
    )
    results = text.split("|")
    seen = "".join(set(text) - {" "}) if punctuation else ""
    words = tokenizers.pre_tokenizers.BertPreTokenizer().pre_tokenize_str(
        "a" + "aa".join(seen) + "a"
    )
    apart = {ord(word): f" {word} " for word, _ in words if len(word) == 1 and word != "a"}
    rules = np.full(sys.maxunicode + 1, 2, np.int32)
    rules[ord("|")] = _APART if punctuation else _KEPT
    replacements = {"": 2}
    for point, result in zip(points, results, strict=True):
        char, result = chr(point), result.translate(apart)
        if result == char:
            rules[point] = _KEPT
        elif result == f" {char} ":
            rules[point] = _APART
        else:
            rules[point] = replacements.setdefault(result, len(replacements) + 2)
    firsts = np.flatnonzero(np.diff(rules, prepend=-1)).astype(np.int32)
    return firsts, rules[firsts], ["", "", *replacements]


class Rewriter(tf.Module):
    """BERT's normaliser. With `punctuation`, it also puts spaces around each punctuation mark."""

    def __init__(self, punctuation: bool, options: dict[str, Any]) -> None:
        self.firsts, self.rules, self.replacements = (
            tf.Variable(values, trainable=False)
            for values in _normalizer_tables(punctuation, **options)
        )

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        points = tf.strings.unicode_decode(texts, "UTF-8")
        chars = tf.strings.unicode_encode(points.values[:, None], "UTF-8")
        rule = tf.gather(self.rules, tf.searchsorted(self.firsts, points.values, side="right") - 1)
        changed = tf.where(rule == _APART, " " + chars + " ", tf.gather(self.replacements, rule))
        chars = tf.where(rule == _KEPT, chars, changed)
        return tf.strings.unsorted_segment_join(chars, points.value_rowids(), points.nrows())


class UnknownWordSplitter(tf.Module):
    """Applies `UnknownWordRules` to normalised words, and leaves spaces between their parts."""

    def __init__(self, rules: UnknownWordRules) -> None:
        self.pattern, self.replacement = rules.pattern, rules.replacement
        self.emoji = WordTable(list(rules.names))
        self.names = tf.Variable(["", *rules.names.values()], trainable=False)

    def __call__(self, words: tf.Tensor) -> tf.Tensor:
        parts = tf.strings.split(tf.strings.regex_replace(words, self.pattern, self.replacement))
        names = tf.gather(self.names, self.emoji.ids(parts.values) + 1)
        named = tf.where(names == "", parts.values, names)
        return tf.strings.unsorted_segment_join(named, parts.value_rowids(), parts.nrows(), " ")


class WordPiece(tf.Module):
    """BERT's WordPiece tokenizer, built from a model's assets."""

    def __init__(self, assets: Assets) -> None:
        found, settings = unpack(assets, WORDPIECES), read_settings(assets)
        options = settings.normalizer or found["normalizer"]
        self.rewrite, self.unknown = Rewriter(True, options), settings.unk_token or UNKNOWN
        normalized = any(token["normalized"] for token in settings.added_tokens)
        self.normalize = Rewriter(False, options) if normalized else None
        self.added = AddedTokens(settings.added_tokens, self.normalize)
        self.pieces = tensorflow_text.FastWordpieceTokenizer(
            found["tokens"],
            max_bytes_per_word=4 * LONGEST_WORD + 1,
            token_out_type=tf.int32,
            unknown_token=self.unknown,
            no_pretokenization=True,
        )
        self.unknown_ids = (found["tokens"].index(self.unknown),)
        self.split_unknown = UnknownWordSplitter(UnknownWordRules(found["tokens"]))

    def ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Tokenise [rows] strings into ragged [rows, tokens] ids, without [CLS] or [SEP]."""
        return self.added.ids(texts, self._wordpiece_ids)

    def _wordpiece_ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        words = tf.strings.split(self.rewrite(texts))
        plain = self._word_ids(words.values)
        unknown = tf.where(tf.gather(plain.values, plain.row_starts()) == self.unknown_ids[0])
        split = self.split_unknown(tf.gather_nd(words.values, unknown))
        parts = tf.strings.split(tf.tensor_scatter_nd_update(words.values, unknown, split))
        pieces = self._word_ids(parts.values)
        splits = tf.gather(pieces.row_splits, tf.gather(parts.row_splits, words.row_splits))
        return tf.RaggedTensor.from_row_splits(
            pieces.values, tf.cast(splits, tf.int32), validate=False
        )

    def _word_ids(self, words: tf.Tensor) -> tf.RaggedTensor:
        """Return ragged [words, tokens] ids. A word that cannot be read has one unknown token."""
        fits = tf.strings.length(words, "UTF8_CHAR") <= LONGEST_WORD
        return self.pieces.tokenize(tf.where(fits, words, self.unknown))
