"""Learning a segmenter's assets from a corpus, a word list and pretrained vectors."""

import importlib.metadata
import logging
import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import keras
import numpy as np
import opencc

from training.readers.segmented import Sentence
from training.readers.vectors import read_vectors
from zoo.errors import ZooError
from zoo.family import Blueprint
from zoo.models.segmenter import FAMILY
from zoo.models.segmenter import vocabulary as v
from zoo.models.segmenter.config import SegmenterConfig
from zoo.models.segmenter.dictionary import read_dictionary

log = logging.getLogger(__name__)

LONGEST_LISTED = 10  # under the windows' margin, so that a window's core sees every match
VECTOR_SCALE = 0.25  # pretrained vectors are brought to this deviation, whatever made them

# Hong Kong and Taiwan's punctuation, and look-alikes, as mainland text writes them.
_LOOK_ALIKES = dict(zip("「」『』｢｣‧•・○─━⋯", "“”‘’“”···〇——…", strict=True))

Fold = Callable[[str], str]


def prepare(
    sentences: Sequence[Sentence], config: SegmenterConfig, source: Blueprint | None
) -> tuple[Blueprint, Callable[[keras.Model], None]]:
    words = {word for sentence in sentences for word in sentence}
    if source is not None:
        words.update(v.unpack(source.assets, v.TRAINING_WORDS))
        assets = {**source.assets, v.TRAINING_WORDS: v.pack(sorted(words))}
        return replace(source, config=config, assets=assets), lambda network: None

    folds = fold_table(traditional=config.fold_traditional)
    table = str.maketrans(folds)

    def fold(text: str) -> str:
        return text.translate(table)

    char_counts: Counter[str] = Counter()
    bigram_counts: Counter[str] = Counter()
    for text in (fold("".join(sentence)) for sentence in sentences):
        char_counts.update(text)
        bigram_counts.update(map("".join, pairwise(text + " ")))

    char_vectors = _vectors(config.vectors, fold, lambda token: len(token) == 1)
    bigram_vectors = _vectors(config.bigram_vectors, fold, bigram_counts.__contains__)
    # A character that only the vectors know still gets its place among similar ones.
    chars = list(dict.fromkeys([*(char for char, _ in char_counts.most_common()), *char_vectors]))
    known = v.Vocabulary(
        fold=folds,
        chars=chars[: config.max_chars],
        bigrams=[bigram for bigram, _ in bigram_counts.most_common(config.max_bigrams)],
    )
    assets = {v.VOCABULARY: known.to_asset(), v.TRAINING_WORDS: v.pack(sorted(words))}
    if config.word_list:
        assets[v.WORD_LIST] = v.pack(_word_groups(config.word_list, fold))
    pretrained = {
        "char": (char_vectors, known.chars, v.FIRST_CHAR),
        "bigram": (bigram_vectors, known.bigrams, v.FIRST_BIGRAM),
    }
    pretrained = {name: parts for name, parts in pretrained.items() if parts[0]}
    if config.freeze_vectors and not pretrained:
        raise ZooError("freeze_vectors needs vectors or bigram_vectors to freeze.")
    for name, (vectors, tokens, _) in pretrained.items():
        setting, size = f"{name}_dim", len(next(iter(vectors.values())))
        if setting in config.model_fields_set and getattr(config, setting) != size:
            raise ZooError(f"The vectors have {size} numbers each. Leave {setting} out.")
        config = config.model_copy(update={setting: size})
        found = sum(token in vectors for token in tokens)
        log.info("Pretrained vectors cover %s of %s %ss.", f"{found:,}", f"{len(tokens):,}", name)

    def initialise(network: keras.Model) -> None:
        for name, (vectors, tokens, first) in pretrained.items():
            embeddings = network.get_layer(f"{name}_embedding").embeddings
            matrix = embeddings.numpy()
            scale = VECTOR_SCALE / (np.std(list(vectors.values())) or 1)
            for index, token in enumerate(tokens, first):
                if token in vectors:
                    matrix[index] = scale * vectors[token]
            embeddings.assign(matrix)

    return Blueprint(FAMILY, config, assets), initialise


def fold_table(*, traditional: bool) -> dict[str, str]:
    """One character to one: by width, digits to 0, Latin letters to a, and script if asked."""
    converters = [opencc.OpenCC(name) for name in ("tw2s", "hk2s")] if traditional else []

    def once(char: str) -> str:
        plain = unicodedata.normalize("NFKC", char)
        char = plain if len(plain) == 1 and not plain.isspace() else char
        if char.isdecimal():
            return "0"
        # A Latin word is never split, so which letters it has says nothing about boundaries.
        if char.isalpha() and unicodedata.name(char, "").startswith("LATIN"):
            return "a"
        for converter in converters if unicodedata.name(char, "").startswith("CJK") else []:
            simplified = converter.convert(char)
            char = simplified if len(simplified) == 1 else char
        return _LOOK_ALIKES.get(char, char)

    chars = (char for char in map(chr, range(0x32400)) if char.isprintable())
    folds = {char: folded for char in chars if (folded := once(char)) != char}
    return {char: folds.get(folded, folded) for char, folded in folds.items()}


def _vectors(path: Path | None, fold: Fold, wanted: Callable[[str], bool]) -> dict[str, np.ndarray]:
    if path is None:
        return {}
    vectors: dict[str, np.ndarray] = {}
    for token, vector in read_vectors(path, lambda token: wanted(fold(token))):
        if token == fold(token) or fold(token) not in vectors:
            vectors[fold(token)] = vector
    if not vectors:
        raise ZooError(f"{path} has no vector that this model could use. Is it the right file?")
    return vectors


def _word_groups(source: Path | str, fold: Fold) -> list[v.WordGroup]:
    # Only jieba's list is used. Importing the package would be slow, and noisy.
    jieba = importlib.metadata.distribution("jieba").locate_file("jieba/dict.txt")
    entries = list(read_dictionary(Path(str(jieba if source == "jieba" else source))))
    usable = [e for e in entries if len(e.word) <= LONGEST_LISTED and len(e.word.split()) == 1]
    if not usable:
        raise ZooError(f"{source} lists no words. Write one a line.")
    if left_out := len(entries) - len(usable):
        log.info(
            "Left out of the word list: %d entries with a space or over %d characters.",
            left_out,
            LONGEST_LISTED,
        )
    counts = Counter(entry.part_of_speech for entry in usable if entry.part_of_speech)
    classes = {name: i for i, (name, _) in enumerate(counts.most_common(v.PARTS_OF_SPEECH - 1), 1)}
    # In rising frequency, so that of the words that fold together the most frequent stays.
    keys = {
        fold(entry.word): (_band(entry.frequency), classes.get(entry.part_of_speech, 0))
        for entry in sorted(usable, key=lambda entry: entry.frequency or 0)
    }
    groups = defaultdict(list)
    for word in sorted(keys):
        groups[keys[word]].append(word)
    return [v.WordGroup(*key, words) for key, words in sorted(groups.items())]


def _band(frequency: int | None) -> int:
    """1 for up to 3 occurrences, then one more with each factor of 3."""
    return min(v.BANDS - 1, max(1, math.ceil(math.log(frequency or 1, 3) - 1e-9)))
