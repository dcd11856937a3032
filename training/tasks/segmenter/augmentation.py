"""Extra sentences with the numbers, Latin words and symbols that a news corpus has few of."""

import random
import string
from collections.abc import Sequence
from itertools import pairwise

from training.data.readers.segmented import Sentence
from training.tasks.segmenter.training_words import pairs_within_words
from zoo.family import Assets
from zoo.models.segmenter import vocabulary as v

INSERTIONS_PER_WORD = 0.1
SYMBOLS = string.punctuation + "、。…—《》【】℃°☆→😀"


def augmented(
    sentences: Sequence[Sentence], assets: Assets, share: float, seed: int
) -> list[Sentence]:
    """Copies of `share` of the sentences, with such tokens put between their words."""
    fold = str.maketrans(dict(v.Vocabulary.from_assets(assets).fold))
    # A token is never put where it might belong to its neighbour, as a number before 年 does.
    joins = pairs_within_words(assets) | {"aa", "a0", "0a", "00"}
    chance = random.Random(seed)
    copies = []
    for sentence in chance.choices(sentences, k=int(share * len(sentences))):
        copy = [sentence[0]]
        for before, word in pairwise(sentence):
            if chance.random() < INSERTIONS_PER_WORD:
                token = chance.choice(
                    [chance.choice(SYMBOLS), "a" * chance.randint(2, 9), "0" * chance.randint(1, 4)]
                )
                seams = (before[-1] + token[0] + word[0]).translate(fold)
                if joins.isdisjoint(map("".join, pairwise(seams))):
                    copy.append(token)
            copy.append(word)
        copies.append(tuple(copy))
    return copies
