"""The arrays in which the segmenter looks up characters, bigrams and listed words."""

from pathlib import Path

import numpy as np

from zoo.export.fingerprint import code_digest, digest
from zoo.family import Assets
from zoo.models.segmenter import characters as ch
from zoo.models.segmenter import vocabulary as v
from zoo.models.segmenter.characters import code_points
from zoo.models.segmenter.word_list import build_trie
from zoo.storage.assets import unpack
from zoo.storage.table_cache import Tables, cached_tables
from zoo.tokenizers.lookup import SHIFT, hash_table


def load_tables(assets: Assets) -> Tables:
    """Return the tables that `Features` and `Rules` take. Building them takes about a second."""
    code = code_digest("segmenter", (Path(__file__).stem,), ())
    sources = [assets.get(name, b"") for name in (v.VOCABULARY, v.WORD_LIST)]
    key = digest([code.encode(), ch.regex.__version__.encode(), *sources])
    return cached_tables(key, lambda: _build_tables(assets))


def _build_tables(assets: Assets) -> Tables:
    known, shapes = v.Vocabulary.from_assets(assets), ch.shape_table()
    folds = np.arange(ch.CODE_POINTS, dtype=np.int32)
    folds[code_points("".join(known.fold))] = code_points("".join(known.fold.values()))
    chars = np.where(np.isin(shapes, ch.SYMBOLS), v.UNKNOWN_SYMBOL, v.UNKNOWN_LETTER)
    chars[code_points("".join(known.chars))] = np.arange(len(known.chars)) + v.FIRST_CHAR
    left, right = code_points("".join(known.bigrams)).astype(np.int64).reshape(-1, 2).T
    bigrams = hash_table(left * SHIFT + right, np.arange(len(left)) + v.FIRST_BIGRAM)
    tables = {
        "shapes": shapes,
        "clusters": ch.cluster_table(),
        "folds": folds,
        "chars": chars.astype(np.int32),
        **bigrams.named("bigram"),
    }
    if v.WORD_LIST in assets:
        tables |= build_trie([v.WordGroup(*group) for group in unpack(assets, v.WORD_LIST)])
    return tables
