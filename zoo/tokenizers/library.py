"""The tokenizers of pretrained models, as calls to the `tokenizers` library on NumPy arrays."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import tokenizers

from zoo.family import Assets
from zoo.runtime import numpy_ops
from zoo.runtime.numpy_ops import Ragged
from zoo.tokenizers.bpe_vocabulary import BytePairVocabulary
from zoo.tokenizers.settings import AddedToken


class _LibraryTokenizer:
    """Wraps a `tokenizers.Tokenizer`. A special token that is typed stays text."""

    def __init__(self, tokenizer: tokenizers.Tokenizer, added: Sequence[AddedToken]) -> None:
        tokenizer.add_tokens(
            [tokenizers.AddedToken(**{k: v for k, v in t.items() if k != "id"}) for t in added]
        )
        tokenizer.encode_special_tokens = True
        self.tokenizer = tokenizer
        # The library numbers added tokens in its own way.
        self.own_ids = np.arange(max(tokenizer.get_vocab().values()) + 1, dtype=np.int32)
        for token in added:
            self.own_ids[tokenizer.token_to_id(token["content"])] = token["id"]

    def ids(self, texts: np.ndarray) -> Ragged:
        """Tokenise [rows] strings into ragged ids."""
        return self._ids(self._encode(texts))

    def _encode(self, texts: np.ndarray) -> list[tokenizers.Encoding]:
        # `encode_batch` would start threads, which a forked child does not have.
        return [self.tokenizer.encode(text) for text in texts]

    def _ids(self, encodings: Sequence[tokenizers.Encoding]) -> Ragged:
        rows = Ragged.from_lists([encoding.ids for encoding in encodings])
        return rows.with_values(self.own_ids[rows.values])


class BytePairTokenizer(_LibraryTokenizer):
    """GPT-2's byte-level BPE."""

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
        super().__init__(tokenizer, known.settings.added_tokens)

    def tokenize(self, texts: np.ndarray) -> tuple[Ragged, Ragged]:
        """Return each text's ids and tokens. A character goes to the token that completes it."""
        encodings, tokens = self._encode(texts), []
        for text, encoding in zip(texts, encodings, strict=True):
            cuts = [0, *(start for start, _ in encoding.offsets[1:]), len(text)]
            tokens.append([text[start:end] for start, end in pairwise(cuts)][: len(encoding)])
        return self._ids(encodings), Ragged.from_lists(tokens, "string")

    def detokenize(self, ids: np.ndarray) -> np.ndarray:
        """Return the text of the last axis, without padding (-1). Stray bytes become U+FFFD."""
        return numpy_ops.reduce_join(self.token_bytes[ids])
