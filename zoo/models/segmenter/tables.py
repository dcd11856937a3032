"""The arrays in which the segmenter looks up characters, bigrams and listed words."""

from pathlib import Path

import numpy as np

from zoo.export.fingerprint import code_digest, digest
from zoo.family import Assets
from zoo.models.segmenter import characters as ch
from zoo.models.segmenter import vocabulary as v
from zoo.models.segmenter.base import character_ids
from zoo.models.segmenter.characters import code_points
from zoo.models.segmenter.word_list import build_trie
from zoo.storage.assets import unpack
from zoo.storage.pretrained.bert import WORDPIECES
from zoo.storage.table_cache import Tables, cached_tables
from zoo.tokenizers.lookup import SHIFT, hash_table
from zoo.tokenizers.settings import TOKENIZER_SETTINGS


def load_tables(assets: Assets) -> Tables:
    """Return the tables that `Features` and `Rules` take. Building them takes about a second."""
    code = code_digest("segmenter", (Path(__file__).stem,), ())
    names = v.VOCABULARY, v.WORD_LIST, WORDPIECES, TOKENIZER_SETTINGS
    sources = [assets.get(name, b"") for name in names]
    key = digest([code.encode(), ch.regex.__version__.encode(), *sources])
    return cached_tables(key, lambda: _build_tables(assets))


def _build_tables(assets: Assets) -> Tables:
    known, shapes = v.Vocabulary.from_assets(assets), ch.shape_table()
    folds = np.arange(ch.CODE_POINTS, dtype=np.int32)
    folds[code_points("".join(known.fold))] = code_points("".join(known.fold.values()))
    tables = {"shapes": shapes, "clusters": ch.cluster_table(), "folds": folds}
    if WORDPIECES in assets:
        ids, unknown = character_ids(assets, known.fold)
        chars = np.full(ch.CODE_POINTS, unknown)
        chars[code_points("".join(ids))] = list(ids.values())
    else:
        chars = np.where(np.isin(shapes, ch.SYMBOLS), v.UNKNOWN_SYMBOL, v.UNKNOWN_LETTER)
        chars[code_points("".join(known.chars))] = np.arange(len(known.chars)) + v.FIRST_CHAR
        left, right = code_points("".join(known.bigrams)).astype(np.int64).reshape(-1, 2).T
        bigrams = hash_table(left * SHIFT + right, np.arange(len(left)) + v.FIRST_BIGRAM)
        tables |= bigrams.named("bigram")
    tables["chars"] = chars.astype(np.int32)
    if v.WORD_LIST in assets:
        tables |= build_trie([v.WordGroup(*group) for group in unpack(assets, v.WORD_LIST)])
    return tables
