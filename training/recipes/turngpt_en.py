"""Rebuild turngpt-en."""

import logging
import random
from collections.abc import Iterator, Mapping
from pathlib import Path

import click

import training
from training.recipes import FOLDER, find, recipe
from training.recipes.spoken_numbers import spell_numbers
from training.shipping import ship
from zoo.manifest import About, DataCredit
from zoo.models.turngpt.config import TurnConfig
from zoo.models.turngpt.dialogs import Dialog

log = logging.getLogger("training.recipes")  # __name__ is __main__

TESTS = {"DailyDialog": "dailydialog", "Switchboard": "switchboard", "SGD": "sgd", "CCPE": "ccpe"}
# Words of each corpus. The first stage leaves CCPE out, to show how the model does on new speech.
FIRST = {"dailydialog": 130_000, "switchboard": 90_000, "sgd": 80_000, "taskmaster4": 10_000}
SECOND = {"dailydialog": 170_000, "switchboard": 100_000, "sgd": 100_000, "ccpe": 80_000}
THIRD = {"dailydialog": 220_000, "switchboard": 140_000, "sgd": 1_100_000, "ccpe": 40_000}
SPELT_SHARE = 0.4
TURNS_A_PART = 60

ABOUT = About(
    summary="Tells from an English transcript whether the speaker has finished their turn.",
    terms="CC BY-NC-SA: non-commercial",
    data=[
        DataCredit(name="DailyDialog", makers="Li et al. (2017)", terms="CC BY-NC-SA"),
        DataCredit(
            name="Switchboard Dialog Act corpus",
            makers="Godfrey et al. (1992), Jurafsky et al. (1997); prepared by N. Duran",
            terms="CC BY-NC-SA",
        ),
        DataCredit(name="Schema-Guided Dialogue (SGD)", makers="Google", terms="CC BY-SA 4.0"),
        DataCredit(name="CCPE", makers="Google", terms="CC BY 4.0", note="our own split"),
        DataCredit(name="Taskmaster-4", makers="Google", terms="CC BY 4.0", note="our own split"),
    ],
    limits=[
        "It reads words only. Pauses and intonation tell what it cannot: combine it with silence.",
        "The threshold weighs a missed end and a false one by their rates, so most words above it "
        "end no turn. Raise it to interrupt less.",
        "Its transcripts were typed by people. It has not been measured on a recogniser's errors.",
    ],
    recipe=(
        "```sh\npython -m training.recipes.turngpt_en DATA\n```\n\n"
        "`DATA` has the folders `dailydialog`, `switchboard`, `sgd`, `ccpe` and `taskmaster4`, "
        "each with `train`, `valid` and `test` files in any dialog format that Text Zoo reads. It "
        "learns from a seeded sample of each, once through, in three stages."
    ),
)


def read(data: Path, corpus: str, split: str) -> list[Dialog]:
    from training.tasks.turngpt import CURRICULUM

    return list(CURRICULUM.load(find(data / corpus, f"{split}.*"), "utf-8", TurnConfig())[0])


def shuffled(data: Path, corpus: str, split: str) -> Iterator[Dialog]:
    """Long calls are cut into parts, so that a sample has many speakers."""
    dialogs = read(data, corpus, split)
    parts = [d[i : i + TURNS_A_PART] for d in dialogs for i in range(0, len(d), TURNS_A_PART)]
    random.Random(0).shuffle(parts)
    return iter(parts)


def take(sources: Mapping[str, Iterator[Dialog]], words: Mapping[str, int]) -> list[Dialog]:
    taken = []
    for corpus, left in words.items():
        for dialog in sources[corpus]:
            taken.append(dialog)
            left -= sum(any(map(str.isalnum, word)) for turn in dialog for word in turn.split())
            if left <= 0:
                break
    return taken


def with_spoken_numbers(dialogs: list[Dialog]) -> list[Dialog]:
    chance = random.Random(0)
    return [
        tuple(spell_numbers(turn, chance) for turn in dialog)
        if chance.random() < SPELT_SHARE
        else dialog
        for dialog in dialogs
    ]


@recipe("turngpt-en")
@click.argument("data", type=FOLDER)
def main(data: Path, out: Path, to: Path) -> None:
    unused = {corpus: shuffled(data, corpus, "train") for corpus in FIRST | SECOND}

    def validation(corpora: list[str], words: int) -> list[Dialog]:
        sources = {corpus: shuffled(data, corpus, "valid") for corpus in corpora}
        return take(sources, dict.fromkeys(corpora, words))

    first = training.fit(
        "turngpt",
        train=with_spoken_numbers(take(unused, FIRST)),
        valid=validation(["dailydialog", "switchboard", "sgd"], 4_000),
        out=out / "without-ccpe",
        resume=True,
        epochs=1,
        schedule="constant",
    )
    log.info("On CCPE, unseen: %s", training.evaluate(first, read(data, "ccpe", "test")).values)
    model = first
    for name, words in {"second": SECOND, "third": THIRD}.items():
        model = training.fit(
            "turngpt",
            train=with_spoken_numbers(take(unused, words)),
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
