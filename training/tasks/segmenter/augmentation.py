"""Augmentation that inserts numbers, Latin words and symbols, which are rare in a news corpus."""

import random
import string
from collections.abc import Sequence
from itertools import pairwise

from training.data.readers.segmented import Sentence, make_sentence, pos_of
from training.tasks.segmenter.training_words import pairs_within_words
from zoo.family import Assets
from zoo.models.segmenter import vocabulary as v

INSERTIONS_PER_WORD = 0.1
SYMBOLS = string.punctuation + "、。…—《》【】℃°☆→😀"


def augmented(
    sentences: Sequence[Sentence], assets: Assets, share: float, seed: int
) -> list[Sentence]:
    """Return copies of random sentences, with numbers, Latin words and symbols between words.

    `share` is the number of copies as a fraction of the number of sentences.
    """
    fold = str.maketrans(dict(v.Vocabulary.from_assets(assets).fold))
    # A token is never put where it might belong to its neighbour, as a number before 年 does.
    word_internal_pairs = pairs_within_words(assets) | {"aa", "a0", "0a", "00"}
    rng = random.Random(seed)
    copies = []
    for sentence in rng.choices(sentences, k=int(share * len(sentences))):
        copy, pos = [sentence[0]], pos_of(sentence)
        tags = [pos[0]]
        for (before, word), tag in zip(pairwise(sentence), pos[1:], strict=True):
            if rng.random() < INSERTIONS_PER_WORD:
                token = rng.choice(
                    [rng.choice(SYMBOLS), "a" * rng.randint(2, 9), "0" * rng.randint(1, 4)]
                )
                junction = (before[-1] + token[0] + word[0]).translate(fold)
                if word_internal_pairs.isdisjoint(map("".join, pairwise(junction))):
                    copy.append(token)
                    tags.append("")
            copy.append(word)
            tags.append(tag)
        copies.append(make_sentence(copy, tags))
    return copies
