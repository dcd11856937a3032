"""The tokenizers on NumPy arrays, as calls to the `tokenizers` and `sentencepiece` libraries."""

import functools
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import tokenizers

from zoo.family import Assets
from zoo.runtime import numpy_ops
from zoo.runtime.numpy_ops import Ragged
from zoo.storage.assets import unpack
from zoo.storage.pretrained.bert import SENTENCEPIECE, WORDPIECES
from zoo.storage.pretrained.bert_tokenizer import LONGEST_WORD, UNKNOWN
from zoo.tokenizers.bpe_vocabulary import BytePairVocabulary
from zoo.tokenizers.settings import AddedToken, read_settings
from zoo.tokenizers.unknown_words import UnknownWordRules

LONGEST_REMEMBERED = 24  # characters: a model that tokenises word by word meets most again
TEXT = -1  # the id of a piece that is not an added token


class _LibraryTokenizer:
    """Wraps a `tokenizers.Tokenizer`. A special token that is typed stays text."""

    def __init__(
        self, tokenizer: tokenizers.Tokenizer, size: int, added: Sequence[AddedToken]
    ) -> None:
        fields: list[dict[str, Any]] = [{k: v for k, v in t.items() if k != "id"} for t in added]
        tokenizer.add_tokens([tokenizers.AddedToken(**each) for each in fields])
        tokenizer.encode_special_tokens = True
        self.tokenizer = tokenizer
        self._word_ids = functools.lru_cache(2**14)(self._encode)
        # The library numbers added tokens in its own way.
        self.own_ids = np.arange(size + len(added), dtype=np.int32)
        for token in added:
            self.own_ids[tokenizer.token_to_id(token["content"])] = token["id"]

    def ids(self, texts: np.ndarray) -> Ragged:
        """Tokenise [rows] strings into ragged ids."""
        # `encode_batch` would start threads, which a forked child does not have.
        encode, short = self._encode, LONGEST_REMEMBERED
        return self._renumber([self._word_ids(t) if len(t) <= short else encode(t) for t in texts])

    def _encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text).ids

    def _renumber(self, ids: Sequence[Sequence[int]]) -> Ragged:
        rows = Ragged.from_lists(ids)
        return rows.with_values(self.own_ids[rows.values])


class BytePairTokenizer(_LibraryTokenizer):
    """GPT-2's byte-level BPE."""

    unknown_ids: tuple[int, ...] = ()  # every byte has a token

    def __init__(self, assets: Assets) -> None:
        self.vocabulary = known = BytePairVocabulary(assets)
        self.start, self.end, self.size = known.start, known.end, len(known.tokens)
        self.token_bytes = np.array([*known.token_bytes, b""], object)  # -1 is padding
        ids = {known.tokens[index]: index for index in (*known.byte_ids, *known.merged_ids)}
        # Unused ids get placeholders, so that the library numbers added tokens after all of them.
        ids |= {f" {index}": index for index in set(range(self.size)) - set(ids.values())}
        merges = [(known.tokens[left], known.tokens[right]) for left, right in known.pairs.tolist()]
        tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ids, merges))
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(
            known.settings.add_prefix_space
        )
        super().__init__(tokenizer, self.size, known.settings.added_tokens)

    def tokenize(self, texts: np.ndarray) -> tuple[Ragged, Ragged]:
        """Return each text's ids and tokens. A character goes to the token that completes it."""
        encodings, tokens = list(map(self.tokenizer.encode, texts)), []
        for text, encoding in zip(texts, encodings, strict=True):
            cuts = [0, *(start for start, _ in encoding.offsets[1:]), len(text)]
            tokens.append([text[start:end] for start, end in pairwise(cuts)][: len(encoding)])
        return self._renumber([each.ids for each in encodings]), Ragged.from_lists(tokens, "string")

    def detokenize(self, ids: np.ndarray) -> np.ndarray:
        """Return the text of the last axis, without padding (-1). Stray bytes become U+FFFD."""
        return numpy_ops.reduce_join(self.token_bytes[ids])


class WordPiece(_LibraryTokenizer):
    """BERT's WordPiece tokenizer, without [CLS] or [SEP]."""

    def __init__(self, assets: Assets) -> None:
        found, settings = unpack(assets, WORDPIECES), read_settings(assets)
        ids = {token: index for index, token in enumerate(found["tokens"])}
        unknown = settings.unk_token or UNKNOWN
        model = tokenizers.models.WordPiece(
            ids, unk_token=unknown, max_input_chars_per_word=LONGEST_WORD
        )
        tokenizer = tokenizers.Tokenizer(model)
        options = settings.normalizer or found["normalizer"]
        tokenizer.normalizer = tokenizers.normalizers.BertNormalizer(**options)
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
        super().__init__(tokenizer, len(found["tokens"]), settings.added_tokens)
        self.unknown_ids = (ids[unknown],)

    @functools.cached_property
    def rules(self) -> UnknownWordRules:
        """The rules for unknown words, which are built when the first one is met."""
        return UnknownWordRules(self.tokenizer.get_vocab(with_added_tokens=False))

    def _encode(self, text: str) -> list[int]:
        encoding = self.tokenizer.encode(text)
        if self.unknown_ids[0] not in (plain := encoding.ids):
            return plain
        ids: list[int] = []
        for index, (start, end) in zip(plain, encoding.offsets, strict=True):
            ids += self._unknown_word_ids(text[start:end]) if index in self.unknown_ids else [index]
        return ids

    def _unknown_word_ids(self, word: str) -> list[int]:
        """Tokenise the parts of a word that was one unknown token."""
        rules, word = self.rules, self.tokenizer.normalizer.normalize_str(word).strip()
        parts = re.sub(rules.pattern, rules.replacement, word).split()
        words = " ".join(rules.names.get(part, part) for part in parts).split()
        return [token.id for each in words for token in self.tokenizer.model.tokenize(each)]


class SentencePiece:
    """The tokenizer of a serialised SentencePiece model."""

    def __init__(self, model: bytes) -> None:
        import sentencepiece

        self.pieces = sentencepiece.SentencePieceProcessor(model_proto=model)

    def ids(self, texts: np.ndarray) -> Ragged:
        """Tokenise [rows] strings into ragged ids."""
        return Ragged.from_lists(list(map(self.pieces.encode, texts)))


class _AddedTokens(_LibraryTokenizer):
    """Finds added tokens, and leaves the text between them whole."""

    def __init__(self, added: Sequence[AddedToken]) -> None:
        super().__init__(tokenizers.Tokenizer(tokenizers.models.WordLevel({"": 0}, "")), 1, added)
        self.own_ids[0] = TEXT
        self.special = {token["id"] for token in added if token["special"]}

    def split(self, text: str) -> Iterator[tuple[str, int]]:
        """Yield each piece of `text`, with its added token's id or else TEXT."""
        encoding = self.tokenizer.encode(text)
        for (start, end), index in zip(encoding.offsets, self.own_ids[encoding.ids], strict=True):
            yield text[start:end], TEXT if index in self.special else index


class XLMRoberta(SentencePiece):
    """XLM-RoBERTa's tokenizer, which has four special tokens where SentencePiece has three."""

    def __init__(self, assets: Assets) -> None:
        super().__init__(assets[SENTENCEPIECE])
        # The unknown token, and the bare mark of a word's start that comes before it.
        self.unknown_ids = tuple(self._renumber(self.pieces.piece_to_id(["<unk>", "▁"])))
        added = read_settings(assets).added_tokens
        self.raw = _AddedTokens([token for token in added if not token["normalized"]])
        normalized: list[AddedToken] = [
            {**token, "content": content}
            for token in added
            if token["normalized"] and (content := self._normalize(token["content"]))
        ]
        self.normalized = (
            None if all(t["special"] for t in normalized) else _AddedTokens(normalized)
        )

    def ids(self, texts: np.ndarray) -> Ragged:
        return Ragged.from_lists([list(self._text_ids(text)) for text in texts])

    def _text_ids(self, text: str) -> Iterator[int]:
        for piece, index in self.raw.split(text):
            parts = [(piece, index)]
            if index == TEXT and self.normalized:
                parts = list(self.normalized.split(self._normalize(piece)))
            for part, added in parts:
                yield from self._renumber(self.pieces.encode(part)) if added == TEXT else [added]

    @staticmethod
    def _renumber(ids: list[int]) -> list[int]:
        """Turn SentencePiece's ids into XLM-RoBERTa's."""
        return [index + 1 if index else 3 for index in ids]

    def _normalize(self, text: str) -> str:
        """Normalise a text by joining its pieces. Temporary bars keep the spaces at the ends."""
        joined = "".join(self.pieces.encode(f"|{text}|", out_type=str))
        return re.sub(r"^▁?\||\|$", "", joined).replace("▁", " ")


class WordTable:
    """Numbers a list of words from 0."""

    def __init__(self, words: Sequence[str]) -> None:
        self.table = {word: index for index, word in enumerate(words)}

    def ids(self, words: np.ndarray) -> np.ndarray:
        """Return each string's number, or -1 if it is not in the list."""
        return numpy_ops.map_strings(lambda word: self.table.get(word, -1), words, "int32")
