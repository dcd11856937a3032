"""The record of a corpus's words, which out-of-vocabulary metrics and augmentation use.

A sensitive word is not listed. The record holds only its folded character pairs, which have 0 for
every digit and a for every Latin letter, and the first few digits of its hash. About one in a
thousand other words has the same digits, so they tell seen from unseen words but cannot be turned
back into one.
"""

import hashlib
from collections.abc import Iterable, Mapping
from itertools import pairwise

from training.data.redaction import is_sensitive
from zoo.family import Assets
from zoo.models.segmenter import vocabulary as v
from zoo.storage.assets import pack, unpack

REDACTED_WORDS = "redacted_words.json.gz"
WORDS_PER_FALSE_MATCH = 1000


def add_training_words(assets: Assets, words: Iterable[str], *, redact: bool) -> Assets:
    """Return `assets` with `words` added to the training words that it already records.

    With `redact`, a sensitive word is recorded only as a hash prefix and folded character pairs.
    """
    listed = {*words, *(unpack(assets, v.TRAINING_WORDS) if v.TRAINING_WORDS in assets else ())}
    sensitive = set(filter(is_sensitive, listed)) if redact else set()
    changed = {v.TRAINING_WORDS: pack(sorted(listed - sensitive))}
    if sensitive:
        before = _redacted(assets)
        digits = len(f"{WORDS_PER_FALSE_MATCH * len(sensitive):x}")
        hashes = {*before["hashes"], *(_hash(word)[:digits] for word in sensitive)}
        pairs = {*before["pairs"], *_folded_pairs(assets, sensitive)}
        changed[REDACTED_WORDS] = pack({"hashes": sorted(hashes), "pairs": sorted(pairs)})
    return {**assets, **changed}


def seen_in_training(assets: Assets, words: Iterable[str]) -> set[str]:
    """Return those of `words` that the training corpus had."""
    distinct, hashes = set(words), set(_redacted(assets)["hashes"])
    lengths = set(map(len, hashes))  # each run on top of the model may have added a length
    return distinct.intersection(unpack(assets, v.TRAINING_WORDS)) | {
        word
        for word in filter(is_sensitive, distinct)
        if any(_hash(word)[:length] in hashes for length in lengths)
    }


def pairs_within_words(assets: Assets) -> set[str]:
    """Return every pair of folded characters that are adjacent in a training word."""
    return {*_folded_pairs(assets, unpack(assets, v.TRAINING_WORDS)), *_redacted(assets)["pairs"]}


def _redacted(assets: Assets) -> Mapping[str, list[str]]:
    if REDACTED_WORDS not in assets:
        return {"hashes": [], "pairs": []}
    return unpack(assets, REDACTED_WORDS)


def _folded_pairs(assets: Assets, words: Iterable[str]) -> set[str]:
    fold = str.maketrans(dict(v.Vocabulary.from_assets(assets).fold))
    return {left + right for word in words for left, right in pairwise(word.translate(fold))}


def _hash(word: str) -> str:
    return hashlib.sha256(word.encode()).hexdigest()
