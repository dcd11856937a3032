"""Rebuild g2p-en."""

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

SETTINGS: dict[str, Any] = {
    "examples": ["pronunciation", "Worcestershire", "blorft"],
    "epochs": 12,
    "batch_size": 128,
    "schedule": "linear",
    "dropout": 0.15,
    "learning_rate": 4e-3,
    "warmup": 0.02,
}

ABOUT = CardText(
    summary="Pronounces an English word in CMUdict's phonemes (ARPAbet), with stress marks.",
    terms="BSD-style",
    data=[
        DataCredit(
            name="The CMU Pronouncing Dictionary",
            makers="Carnegie Mellon University",
            terms="BSD-style",
            note="Copyright (C) 1993-2015 Carnegie Mellon University. It and its licence are at "
            "<https://github.com/cmusphinx/cmudict>. Split by word with a fixed seed: a tenth for "
            f"the test, {VALIDATION_WORDS:,} words for validation, and the rest for training.",
        )
    ],
    limits=[
        "It takes one word. Split a text into words, and spell out numbers, first.",
        "It predicts from the spelling alone, in North American English. For a word that the "
        "dictionary has, the dictionary is more reliable.",
        "It cannot choose between the readings of a word such as 'read'.",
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


@recipe("g2p-en")
@click.argument("data", type=click.Path(exists=True, path_type=Path))
def main(data: Path, out: Path, to: Path) -> None:
    """Train on CMUdict, and write the model with its test metrics."""
    train, valid, test = read(data)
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
