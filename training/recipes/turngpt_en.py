"""Rebuild turngpt-en."""

from collections.abc import Iterator
from pathlib import Path

import click

import training
import zoo
from training.recipes import FOLDER, recipe
from training.recipes.dialog_corpora import shuffled, take, with_spoken_numbers
from training.recipes.turngpt_pauses import paused_requests, with_interruptions
from zoo.models.turngpt.dialogs import Dialog

MEETINGS, REQUESTS = ("ami", "icsi"), ("clinc150", "hwu64")
# Each stage takes this many words from each corpus, and none twice.
FIRST = {
    "sgd": 950_000,
    "topical-chat": 230_000,
    "ami": 200_000,
    "icsi": 130_000,
    "ccpe": 130_000,
    "star": 120_000,
    "taskmaster4": 40_000,
    "clinc150": 50_000,
    "hwu64": 25_000,
}
VALIDATION = {"sgd": 6_000, "ccpe": 6_000, "ami": 3_000, "topical-chat": 3_000, "star": 2_000}
SPOKEN_NUMBERS_SHARE = 0.2
SETTINGS = {"epochs": 1, "window": 128, "batch_size": 8, "known_words_only": True}


def corpus_dialogs(data: Path, corpus: str, split: str) -> Iterator[Dialog]:
    """Return a split's dialogs in a seeded order, with their pauses labelled."""
    if corpus in REQUESTS:
        return paused_requests(data / corpus, split)
    dialogs = shuffled(data, corpus, split)
    return map(with_interruptions, dialogs) if corpus in MEETINGS else dialogs


@recipe("turngpt-en")
@click.argument("data", type=FOLDER)
def main(data: Path, out: Path, to: Path) -> None:
    """Train in two stages, and write the model with its metrics on the test sets."""
    unused = {corpus: corpus_dialogs(data, corpus, "train") for corpus in FIRST}
    valid = take({name: corpus_dialogs(data, name, "valid") for name in VALIDATION}, VALIDATION)
    first: zoo.Model = training.fit(
        "turngpt",
        train=with_spoken_numbers(take(unused, FIRST), SPOKEN_NUMBERS_SHARE),
        valid=valid,
        out=out / "first",
        resume=True,
        schedule="constant",
        learning_rate=7e-4,
        **SETTINGS,
    )


if __name__ == "__main__":
    main()
