"""Train TurnGPT on the paper's kinds of corpora, two of which are for non-commercial use only."""

import logging
from pathlib import Path

import click

import training
from training.recipes import FOLDER, recipe
from training.recipes.shipping import ship
from training.recipes.turngpt_data.corpora import (
    LAYOUTS,
    TESTS,
    read,
    shuffled,
    take,
    with_spoken_numbers,
)
from training.tasks.turngpt.credits import RESEARCH_CARD
from zoo.models.turngpt.dialogs import Dialog
from zoo.storage.manifest import CardText

log = logging.getLogger("training.recipes")  # __name__ is __main__

# Each stage takes this many words from each corpus. The first leaves CCPE out, to show how the
# model does on new speech.
FIRST = {"dailydialog": 130_000, "switchboard": 90_000, "sgd": 80_000, "taskmaster4": 10_000}
SECOND = {"dailydialog": 170_000, "switchboard": 100_000, "sgd": 100_000, "ccpe": 80_000}
THIRD = {"dailydialog": 220_000, "switchboard": 140_000, "sgd": 1_100_000, "ccpe": 40_000}
SPOKEN_NUMBERS_SHARE = 0.4

ABOUT = CardText(
    summary="Gives the probability of a turn shift after each word of an English transcript.",
    terms=RESEARCH_CARD.terms,
    data=RESEARCH_CARD.data,
    limits=["It has no pause head, and is for comparison. A voice agent should use turngpt-en."],
    recipe=(
        "```sh\npython -m training.recipes.turngpt_research DATA --to runs/research\n```\n\n"
        "`DATA` has a folder for each corpus. Clone or unpack the corpus into it. These files are "
        f"read, at any depth:\n\n{LAYOUTS}"
    ),
)


@recipe("turngpt-research")
@click.argument("data", type=FOLDER)
def main(data: Path, out: Path, to: Path) -> None:
    """Train in three stages, and write the model with its metrics on the four test sets."""
    unused = {corpus: shuffled(data, corpus, "train") for corpus in FIRST | SECOND}

    def validation(corpora: list[str], words: int) -> list[Dialog]:
        sources = {corpus: shuffled(data, corpus, "valid") for corpus in corpora}
        return take(sources, dict.fromkeys(corpora, words))

    first = training.fit(
        "turngpt",
        train=with_spoken_numbers(take(unused, FIRST), SPOKEN_NUMBERS_SHARE),
        valid=validation(["dailydialog", "switchboard", "sgd"], 4_000),
        out=out / "without-ccpe",
        resume=True,
        epochs=1,
        schedule="constant",
        pause_head=False,
    )
    log.info("On CCPE, unseen: %s", training.evaluate(first, read(data, "ccpe", "test")).values)
    model = first
    for name, words in {"second": SECOND, "third": THIRD}.items():
        model = training.fit(
            "turngpt",
            train=with_spoken_numbers(take(unused, words), SPOKEN_NUMBERS_SHARE),
            valid=validation(list(words), 6_000),
            out=out / name,
            from_model=model.folder.path,
            resume=True,
            epochs=1,
        )
    tests = {f"{name} test": {"data": read(data, corpus, "test")} for name, corpus in TESTS.items()}
    ship(model, to, ABOUT, tests)


if __name__ == "__main__":
    main()
