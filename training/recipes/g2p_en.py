"""Rebuild g2p-en."""

import random
from collections.abc import Container, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import click

import training
from training.data.readers.pairs import Pair
from training.recipes import find, published, recipe
from training.recipes.shipping import ship
from zoo.models.seq2seq.config import Seq2SeqConfig
from zoo.storage.folder import open_folder
from zoo.storage.manifest import CardText, DataCredit

VALIDATION_WORDS = 2000
COMMON_WORDS = 3000  # which are never held out, because a user would notice each mistake
STRESS_MARKS = "012"

TRAINING_PHRASES, MAX_PHRASE_WORDS = 22_000, 6
WORD_BOUNDARY = "|"
RARE_WORD_WEIGHT = 0.0005  # in a phrase, against 1 / sqrt(rank) for a ranked word
# What may stand around a word in a phrase without being spoken.
PUNCTUATION = ("{},", "{}.", "{}!", "{}?", "{};", "{}:", "{}…", "{}...", "{} -", "{} –", "{} —")
QUOTES = ('"{}', '{}"', "“{}", "{}”", "‘{}", "({}", "{})", "[{}", "{}]")

SETTINGS: dict[str, Any] = {
    "examples": ["pronunciation", "thorough", "blorft", "Thank you, my friend!"],
    "layers": 3,
    "epochs": 20,
    "patience": None,
    "keep_epoch": "last",  # which knows the training words best
    "batch_size": 128,
    "schedule": "linear",
    "dropout": 0.12,
    "embedding_dropout": 0.03,
    "r_drop": 0.0,
    "label_smoothing": 0.1,
    "weight_decay": 0.03,
    "learning_rate": 4e-3,
    "warmup": 0.02,
}

ABOUT = CardText(
    summary="Pronounces English words in CMUdict's phonemes (ARPAbet), with stress marks.",
    terms="BSD-style: commercial use allowed",
    data=[
        DataCredit(
            name="The CMU Pronouncing Dictionary",
            makers="Carnegie Mellon University",
            terms="BSD-style",
            note="Copyright (C) 1993-2015 Carnegie Mellon University. It and its licence are at "
            "<https://github.com/cmusphinx/cmudict>. Split by word with a fixed seed: a tenth for "
            f"the test, {VALIDATION_WORDS:,} words for validation, and the rest for training. The "
            f"{COMMON_WORDS:,} commonest English words are moved to training. Random phrases of "
            "the training words teach spaces and punctuation.",
        ),
        DataCredit(
            name="GPT-2's vocabulary",
            makers="OpenAI",
            terms="Modified MIT",
            note="Only its order is used, to tell which words are common. "
            "<https://github.com/openai/gpt-2>",
        ),
    ],
    limits=[
        "A text can have up to 1,000 characters. Between its words, the model writes "
        f"`{WORD_BOUNDARY}`.",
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


def word_ranks() -> dict[str, int]:
    """Rank English words by frequency, from 1. GPT-2's vocabulary is in about that order."""
    tokens = (t for t in open_folder("gpt2-imdb").spec.token_bytes if isinstance(t, bytes))
    words = (t[1:].decode().lower() for t in tokens if t.startswith(b" ") and t[1:].isalpha())
    return {word: rank for rank, word in enumerate(dict.fromkeys(words), 1)}


def read(data: Path, common: Container[str]) -> list[list[Pair]]:
    """Return the training, validation and test pairs, with the `common` words in training.

    A word's pronunciations stay together.
    """
    from training.tasks.seq2seq import TASK

    path = find(data, "cmudict.dict") if data.is_dir() else data
    pairs = TASK().load(path, "utf-8", Seq2SeqConfig())[0]
    words = published.seeded_split(pair.source for pair in pairs)
    valid, test = ([w for w in words[split] if w not in common] for split in ("valid", "test"))
    held_out = set(valid[:VALIDATION_WORDS]), set(test)
    train = {pair.source for pair in pairs}.difference(*held_out)
    return [[pair for pair in pairs if pair.source in each] for each in (train, *held_out)]


def make_phrases(pairs: Sequence[Pair], ranks: Mapping[str, int], count: int) -> list[Pair]:
    """Join random words and punctuation to phrases, with WORD_BOUNDARY between their phonemes.

    Common words are drawn more often. Many are irregular, and one example an epoch is too little.
    """
    rng, phonemes = random.Random(0), dict(reversed(pairs))  # the first pronunciation is the usual
    known = list(phonemes)
    weights = (ranks[word] ** -0.5 if word in ranks else RARE_WORD_WEIGHT for word in known)
    totals = list(accumulate(weights))

    def punctuate(word: str) -> str:
        for marks, share in ((QUOTES, 0.1), (PUNCTUATION, 0.2)):
            word = rng.choice(marks).format(word) if rng.random() < share else word
        return word

    phrases = []
    for _ in range(count):
        words = rng.choices(known, cum_weights=totals, k=rng.randint(1, MAX_PHRASE_WORDS))
        target = f" {WORD_BOUNDARY} ".join(phonemes[word] for word in words)
        phrases.append(Pair(" ".join(map(punctuate, words)), target))
    return phrases


@recipe("g2p-en")
@click.argument("data", type=click.Path(exists=True, path_type=Path))
def main(data: Path, out: Path, to: Path) -> None:
    """Train on CMUdict, and write the model with its test metrics."""
    ranks = word_ranks()
    train, valid, test = read(data, {word for word in ranks if ranks[word] <= COMMON_WORDS})
    train += make_phrases(train, ranks, TRAINING_PHRASES)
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
