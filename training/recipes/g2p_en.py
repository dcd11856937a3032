"""Rebuild g2p-en."""

import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import training
from training.data.readers.pairs import Pair
from training.recipes import find, published, recipe
from training.recipes.shipping import ship
from zoo.models.seq2seq.config import Seq2SeqConfig
from zoo.storage.manifest import CardText, DataCredit

VALIDATION_WORDS = 2000
STRESS_MARKS = "012"

TRAINING_PHRASES, MAX_PHRASE_WORDS = 12_000, 7
WORD_BOUNDARY = "|"
LONG_WORD = 10  # letters
# What may stand around a word in a phrase without being spoken.
PUNCTUATION = ("{},", "{}.", "{}!", "{}?", "{};", "{}:", "{}…", "{}...", "{} -", "{} –", "{} —")
QUOTES = ('"{}', '{}"', "“{}", "{}”", "‘{}", "({}", "{})", "[{}", "{}]")

SETTINGS: dict[str, Any] = {
    "examples": ["pronunciation", "Worcestershire", "blorft", "Hello, my friend!"],
    "layers": 3,
    "epochs": 16,
    "patience": None,
    "batch_size": 128,
    "schedule": "linear",
    "dropout": 0.15,
    "embedding_dropout": 0.05,
    "weight_decay": 0.05,
    "learning_rate": 4e-3,
    "warmup": 0.02,
}

ABOUT = CardText(
    summary="Pronounces English words in CMUdict's phonemes (ARPAbet), with stress marks.",
    terms="BSD-style",
    data=[
        DataCredit(
            name="The CMU Pronouncing Dictionary",
            makers="Carnegie Mellon University",
            terms="BSD-style",
            note="Copyright (C) 1993-2015 Carnegie Mellon University. It and its licence are at "
            "<https://github.com/cmusphinx/cmudict>. Split by word with a fixed seed: a tenth for "
            f"the test, {VALIDATION_WORDS:,} words for validation, and the rest for training. "
            "Random phrases of the training words teach it spaces and punctuation.",
        )
    ],
    limits=[
        f"Between the words of a phrase it writes `{WORD_BOUNDARY}`. It is made for words and "
        "short phrases, so split a long text first.",
        "A text with a digit, a sign such as & or another script gets an empty answer. Spell those "
        "out first.",
        "It predicts from the spelling alone, in North American English. For a word that the "
        "dictionary has, the dictionary is more reliable.",
        "It cannot choose between the readings of a word such as 'read', even in a phrase.",
        "It ignores letter case, so it reads most abbreviations as words.",
    ],
    recipe="```sh\ngit clone https://github.com/cmusphinx/cmudict\n"
    "python -m training.recipes.g2p_en cmudict\n```",
)


def read(data: Path) -> list[list[Pair]]:
    """Return the training, validation and test pairs. A word's pronunciations stay together."""
    from training.tasks.seq2seq import TASK

    path = find(data, "cmudict.dict") if data.is_dir() else data
    pairs = TASK().load(path, "utf-8", Seq2SeqConfig())[0]
    words = published.seeded_split(pair.source for pair in pairs)
    valid, test = set(words["valid"][:VALIDATION_WORDS]), set(words["test"])
    train = {pair.source for pair in pairs} - valid - test
    return [[pair for pair in pairs if pair.source in each] for each in (train, valid, test)]


def make_phrases(pairs: Sequence[Pair], count: int) -> list[Pair]:
    """Join random words and punctuation to phrases, with WORD_BOUNDARY between their phonemes.

    Each word length is equally likely, so short words are common, as they are in real text.
    """
    rng, by_length = random.Random(0), defaultdict(list)
    phonemes = dict(reversed(pairs))  # a word's first pronunciation is its usual one
    for word in phonemes:
        by_length[min(len(word), LONG_WORD)].append(word)

    def punctuate(word: str) -> str:
        for marks, share in ((QUOTES, 0.1), (PUNCTUATION, 0.2)):
            word = rng.choice(marks).format(word) if rng.random() < share else word
        return word

    phrases = []
    for _ in range(count):
        groups = rng.choices(list(by_length.values()), k=rng.randint(1, MAX_PHRASE_WORDS))
        words = [rng.choice(group) for group in groups]
        target = f" {WORD_BOUNDARY} ".join(phonemes[word] for word in words)
        phrases.append(Pair(" ".join(map(punctuate, words)), target))
    return phrases


@recipe("g2p-en")
@click.argument("data", type=click.Path(exists=True, path_type=Path))
def main(data: Path, out: Path, to: Path) -> None:
    """Train on CMUdict, and write the model with its test metrics."""
    train, valid, test = read(data)
    train += make_phrases(train, TRAINING_PHRASES)
    model = training.fit(
        "seq2seq", train=train, valid=valid, out=out, resume=True, export=False, **SETTINGS
    )
    tests: dict[str, dict[str, Any]] = {
        "CMUdict test, without stress marks": {"data": test, "ignore_characters": STRESS_MARKS},
        "CMUdict test": {"data": test},
    }
    ship(model, to, ABOUT, tests)


if __name__ == "__main__":
    main()
