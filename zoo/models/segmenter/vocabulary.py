"""The segmenter's assets: what it folds, the characters and bigrams it knows, and its word list."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from zoo.family import Assets
from zoo.storage.assets import pack, unpack

VOCABULARY = "vocabulary.json.gz"
WORD_LIST = "word_list.json.gz"
TRAINING_WORDS = "training_words.json.gz"
POS_TAGS = "pos_tags.json.gz"

# Character ids: padding, an unknown letter, an unknown symbol, then the vocabulary.
UNKNOWN_LETTER, UNKNOWN_SYMBOL, FIRST_CHAR = 1, 2, 3
# Bigram ids: unknown, then the vocabulary. A space stands for the end of the text.
FIRST_BIGRAM = 1

LENGTHS = 6  # listed words of 6 or more characters share a slot
SLOTS = 2 * LENGTHS  # each length starting at a character, then each ending at it
BANDS = 9  # 0 for no word, then frequency bands
PARTS_OF_SPEECH = 64  # 0 for none


@dataclass(frozen=True)
class Vocabulary:
    """The characters and bigrams that have embeddings, and the table that folds characters."""

    fold: Mapping[str, str]  # saved, so that a new OpenCC or Unicode cannot change a model
    chars: Sequence[str]
    bigrams: Sequence[str]

    def to_asset(self) -> bytes:
        """Serialise the vocabulary as gzipped JSON."""
        return pack(vars(self))

    @classmethod
    def from_assets(cls, assets: Assets) -> Self:
        """Load the vocabulary from a model's assets."""
        return cls(**unpack(assets, VOCABULARY))


def read_pos_tags(assets: Assets) -> list[str]:
    """Return the parts of speech that the model tags words with, if it has learnt any."""
    return unpack(assets, POS_TAGS) if POS_TAGS in assets else []


class WordGroup(NamedTuple):
    """The listed words, folded, that share a frequency band and a part of speech."""

    band: int
    part_of_speech: int
    words: Sequence[str]
