"""Learning a segmenter's assets from a corpus, a word list and pretrained vectors."""

import functools
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import opencc

from training.data.embeddings import PretrainedVectors
from training.data.readers.segmented import Sentence
from training.tasks.segmenter.word_lists import word_groups
from zoo.errors import ZooError
from zoo.family import Assets
from zoo.models.segmenter import vocabulary as v
from zoo.models.segmenter.config import SegmenterConfig
from zoo.storage.assets import pack

# Hong Kong and Taiwan's punctuation, and look-alikes, as mainland text writes them.
_LOOK_ALIKES = dict(zip("「」『』｢｣‧•・○─━⋯", "“”‘’“”···〇——…", strict=True))


def learn_assets(
    sentences: Sequence[Sentence], config: SegmenterConfig
) -> tuple[Assets, dict[str, PretrainedVectors]]:
    """Learn the vocabulary and the word list, and read any "char" and "bigram" vectors."""
    folds = fold_table(traditional=config.fold_traditional)
    if config.base and not any("。" in sentence for sentence in sentences):
        # The corpus has ASCII punctuation, and the table folds every other mark to that already.
        folds = folds | dict.fromkeys("。｡", ".")
    table = str.maketrans(folds)

    def fold(text: str) -> str:
        return text.translate(table)

    char_counts: Counter[str] = Counter()
    bigram_counts: Counter[str] = Counter()
    for text in (fold("".join(sentence)) for sentence in sentences if not config.base):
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
        assets[v.WORD_LIST] = pack(word_groups(config.word_list, config.extra_word_lists, fold))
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
