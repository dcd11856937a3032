"""Learning a segmenter's assets from a corpus, a word list and pretrained vectors."""

import functools
import importlib.metadata
import logging
import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import opencc

from training.data.embeddings import PretrainedVectors
from training.data.readers.segmented import Sentence
from zoo.errors import ZooError
from zoo.family import Assets
from zoo.models.segmenter import vocabulary as v
from zoo.models.segmenter.config import SegmenterConfig
from zoo.models.segmenter.dictionary import read_dictionary
from zoo.storage.assets import pack

log = logging.getLogger(__name__)

MAX_WORD_LENGTH = 10  # under the windows' margin, so that a window's core sees every match

# Hong Kong and Taiwan's punctuation, and look-alikes, as mainland text writes them.
_LOOK_ALIKES = dict(zip("「」『』｢｣‧•・○─━⋯", "“”‘’“”···〇——…", strict=True))

Fold = Callable[[str], str]


def learn_assets(
    sentences: Sequence[Sentence], config: SegmenterConfig
) -> tuple[Assets, dict[str, PretrainedVectors]]:
    """Learn the vocabulary and the word list, and read any "char" and "bigram" vectors."""
    folds = fold_table(traditional=config.fold_traditional)
    table = str.maketrans(folds)

    def fold(text: str) -> str:
        return text.translate(table)

    char_counts: Counter[str] = Counter()
    bigram_counts: Counter[str] = Counter()
    for text in (fold("".join(sentence)) for sentence in sentences):
        char_counts.update(text)
        bigram_counts.update(map("".join, pairwise(text + " ")))

    chars = [char for char, _ in char_counts.most_common()]
    pretrained = {}
    if config.vectors:
        pretrained["char"] = PretrainedVectors.read(
            config.vectors, lambda token: len(token) == 1, fold
        )
        # A character that only the vectors know still gets its place among similar ones.
        chars += [char for char in pretrained["char"].vectors if char not in char_counts]
    if config.bigram_vectors:
        pretrained["bigram"] = PretrainedVectors.read(
            config.bigram_vectors, bigram_counts.__contains__, fold
        )
    if config.freeze_vectors and not pretrained:
        raise ZooError("freeze_vectors needs vectors or bigram_vectors to freeze.")

    known = v.Vocabulary(
        fold=folds,
        chars=chars[: config.max_chars],
        bigrams=[bigram for bigram, _ in bigram_counts.most_common(config.max_bigrams)],
    )
    assets = {v.VOCABULARY: known.to_asset()}
    if config.word_list:
        assets[v.WORD_LIST] = pack(_word_groups(config.word_list, fold))
    return assets, pretrained


@functools.cache
def fold_table(*, traditional: bool) -> dict[str, str]:
    """Return the mapping that normalises ("folds") characters, one character to one.

    It removes differences of width, maps digits to 0 and Latin letters to a, and unifies look-alike
    punctuation. With `traditional`, it also maps traditional characters to simplified ones.
    """
    converters = [opencc.OpenCC(name) for name in ("tw2s", "hk2s")] if traditional else []

    def fold_char(char: str) -> str:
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
    folds = {char: folded for char in chars if (folded := fold_char(char)) != char}
    return {char: folds.get(folded, folded) for char, folded in folds.items()}


def _word_groups(source: Path | str, fold: Fold) -> list[v.WordGroup]:
    """Read a word list, and group its folded words by frequency band and part of speech."""
    # Only jieba's list is used. Importing the package would be slow, and noisy.
    jieba = importlib.metadata.distribution("jieba").locate_file("jieba/dict.txt")
    entries = list(read_dictionary(Path(str(jieba if source == "jieba" else source))))
    usable = [e for e in entries if len(e.word) <= MAX_WORD_LENGTH and len(e.word.split()) == 1]
    if not usable:
        raise ZooError(f"{source} lists no words. Write one a line.")
    if left_out := len(entries) - len(usable):
        log.info(
            "Left out of the word list: %d entries with a space or over %d characters.",
            left_out,
            MAX_WORD_LENGTH,
        )
    counts = Counter(entry.part_of_speech for entry in usable if entry.part_of_speech)
    classes = {name: i for i, (name, _) in enumerate(counts.most_common(v.PARTS_OF_SPEECH - 1), 1)}
    # In rising frequency, so that of the words that fold together the most frequent stays.
    keys = {
        fold(entry.word): (_frequency_band(entry.frequency), classes.get(entry.part_of_speech, 0))
        for entry in sorted(usable, key=lambda entry: entry.frequency or 0)
    }
    groups = defaultdict(list)
    for word in sorted(keys):
        groups[keys[word]].append(word)
    return [v.WordGroup(*key, words) for key, words in sorted(groups.items())]


def _frequency_band(frequency: float | None) -> int:
    """Return 1 for up to 3 occurrences, and one more for each further factor of 3."""
    return min(v.BANDS - 1, max(1, math.ceil(math.log(frequency or 1, 3) - 1e-9)))
