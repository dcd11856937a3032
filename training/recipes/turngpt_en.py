"""Rebuild turngpt-en."""

import logging
import random
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import click

import training
from training.recipes import FOLDER, recipe, turngpt_scenes
from training.recipes.dialog_corpora import (
    LAYOUTS,
    read,
    shuffled,
    take,
    with_spoken_numbers,
)
from training.recipes.shipping import ship
from training.recipes.turngpt_pauses import (
    paused_requests,
    with_hesitations,
    with_interruptions,
    with_silent_holds_only,
)
from training.tasks.turngpt.credits import GOOGLE_CREDITS
from zoo.io.files import read_lines
from zoo.io.json_values import by_line
from zoo.models.turngpt.dialogs import Dialog, as_dialog
from zoo.storage.manifest import CardText, DataCredit

log = logging.getLogger("training.recipes")  # __name__ is __main__

MEETINGS, REQUESTS = ("ami", "icsi"), ("clinc150", "hwu64")
# Each stage takes this many words from each corpus. Only CCPE is read more than once.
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
SECOND = {
    "sgd": 400_000,
    "topical-chat": 50_000,
    "ami": 40_000,
    "icsi": 20_000,
    "ccpe": 60_000,
    "star": 30_000,
    "clinc150": 25_000,
    "hwu64": 10_000,
}
THIRD = {"sgd": 90_000, "star": 25_000, "taskmaster4": 15_000, "clinc150": 20_000, "hwu64": 8_000}
THIRD_CHAT = {"ccpe": 20_000, "ami": 20_000, "topical-chat": 20_000}
VALIDATION = {"sgd": 6_000, "ccpe": 6_000, "ami": 3_000, "topical-chat": 3_000, "star": 2_000}
SPOKEN_NUMBERS_SHARE = 0.2
HELD_OUT_EVERY = 5  # every fifth of PriMock57's consultations sets the calibration and the waits
SETTINGS: dict[str, Any] = {"epochs": 1, "window": 128, "known_words_only": True, "resume": True}
TESTS = {
    "SGD test": ("sgd", "test"),
    "CCPE test": ("ccpe", "test"),
    "DailyDialog test": ("dailydialog", "test"),
    "Switchboard test": ("switchboard", "test"),
    "DSTC10 test": ("dstc10-asr", "test"),
    "PriMock57 day 3": ("primock57", "valid"),
}

QMSUM = "As prepared in <https://github.com/Yale-LILY/QMSum> (MIT), without the marks for noises."
ABOUT = CardText(
    summary="Tells from an English transcript whether the speaker has finished, and how long to "
    "wait before answering.",
    terms="CC BY-SA 4.0, CC BY and others: commercial use allowed",
    data=[
        *GOOGLE_CREDITS,
        DataCredit(
            name="PriMock57",
            makers="Papadopoulos Korfiatis et al. (2022)",
            terms="CC BY 4.0",
            note="Days 1 and 2 of <https://github.com/babylonhealth/primock57>. Day 3 is the test.",
        ),
        DataCredit(name="AMI", makers="The AMI project", terms="CC BY 4.0", note=QMSUM),
        DataCredit(name="ICSI", makers="The ICSI project", terms="CC BY 4.0", note=QMSUM),
        DataCredit(
            name="STAR",
            makers="Rasa",
            terms="MIT",
            note="Our own split of <https://github.com/RasaHQ/STAR>.",
        ),
        DataCredit(
            name="Topical-Chat",
            makers="Amazon",
            terms="CDLA-Sharing 1.0",
            note="Our own split of the validation and test files of "
            "<https://github.com/alexa/Topical-Chat>.",
        ),
        DataCredit(
            name="CLINC150",
            makers="Larson et al. (2019)",
            terms="CC BY 3.0",
            note="As split in <https://github.com/jianguoz/Few-Shot-Intent-Detection>.",
        ),
        DataCredit(
            name="HWU64",
            makers="Liu et al. (2019)",
            terms="CC BY 4.0",
            note="As split in <https://github.com/jianguoz/Few-Shot-Intent-Detection>.",
        ),
    ],
    limits=[
        "It reads words only, and hears no intonation.",
        "Its calibration and its waits come from five medical consultations. On others, the waits "
        "cut off 9 holds for every 100 turns, and not the 5 that they were fitted for. To fit them "
        "to your callers, train it further with timed calls of your own as validation data.",
        "Its transcripts were typed by people. DSTC10 is its only test on a recogniser's output.",
        'A whole request that ends in a word such as "in" is often called unfinished, and gets a '
        'long wait. Examples are "I\'d like to check in" and "Is the doctor in?". The recipe '
        "labels every pause after a preposition inside a request as a hold.",
        "A turn that seems to be in another language gets a `finished_prob` of 0.45 and a long "
        "wait. Some foreign turns of a few words pass for English, and may be called finished.",
        'English with several rare words in a row, such as "warfarin bisoprolol and furosemide", '
        "is taken for another language.",
    ],
    recipe=(
        "```sh\npython -m training.recipes.turngpt_en DATA "
        "benchmarks/turngpt_cases_development.jsonl tests/data/turns.jsonl\n```\n\n"
        "The model learns from a seeded sample of each corpus, in three stages. The last two add "
        "PriMock57 and exchanges that are generated from a model-labelled grammar, "
        "`training/recipes/turngpt_scenes.toml`. Near copies of the cases in the given files "
        "are left out. DailyDialog, Switchboard and DSTC10 are only tested on.\n\n"
        "`DATA` has a folder for each corpus. Clone or unpack these five into theirs. These files "
        f"are read, at any depth:\n\n{LAYOUTS} `ami`, `icsi`, `star`, `topical-chat`, `primock57` "
        "and `dstc10-asr` (<https://github.com/alexa/alexa-with-dstc10-track2-dataset>) must have "
        "such files, and PriMock57's entries their `start` and `end`, in order of start. "
        "`clinc150` and `hwu64` have a `train.csv` with a `text` column.\n\n"
        "The seeded splits are not the very ones that the figures above were measured on. The SGD "
        "figure is for 2,921 of its test dialogs, and the recipe measures on all. Switchboard's "
        "text differs a little between revisions. The terms of AMI and ICSI are as commonly stated."
    ),
)


def corpus_dialogs(data: Path, corpus: str, split: str) -> Iterator[Dialog]:
    """Return a split's dialogs in a seeded order, with their pauses labelled."""
    if corpus in REQUESTS:
        return paused_requests(data / corpus, split)
    dialogs = shuffled(data, corpus, split)
    return map(with_interruptions, dialogs) if corpus in MEETINGS else dialogs


def generated_dialogs(rule: str, count: int, seed: int, case_files: Sequence[Path]) -> list[Dialog]:
    """Generate the model-labelled dialogs, without near copies of the given cases."""
    cases = [as_dialog(case) for path in case_files for _, case in by_line(path, read_lines(path))]
    dialogs = list(islice(turngpt_scenes.generate(rule, seed), count))
    kept = turngpt_scenes.without_near_copies(dialogs, cases)
    log.info("Left out %d generated dialogs that are near a case.", len(dialogs) - len(kept))
    return kept


@recipe("turngpt-en")
@click.argument("data", type=FOLDER)
@click.argument("cases", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(data: Path, cases: Sequence[Path], out: Path, to: Path) -> None:
    """Train in three stages, and write the model with its metrics on the test sets."""
    unused = {corpus: corpus_dialogs(data, corpus, "train") for corpus in FIRST}
    valid = take({name: corpus_dialogs(data, name, "valid") for name in VALIDATION}, VALIDATION)
    first = training.fit(
        "turngpt",
        train=with_spoken_numbers(take(unused, FIRST), SPOKEN_NUMBERS_SHARE),
        valid=valid,
        out=out / "first",
        schedule="constant",
        batch_size=8,
        learning_rate=7e-4,
        **SETTINGS,
    )

    unused["ccpe"] = corpus_dialogs(data, "ccpe", "train")
    timed = read(data, "primock57", "train")
    held_out = timed[::HELD_OUT_EVERY]
    del timed[::HELD_OUT_EVERY]
    # Timed pauses are scarce, so they are read four times in all. Holds of no length count once.
    silent = list(map(with_silent_holds_only, timed))
    corpora = with_spoken_numbers(take(unused, SECOND), SPOKEN_NUMBERS_SHARE)
    second = training.fit(
        "turngpt",
        train=[*corpora, *timed, *silent, *silent, *generated_dialogs("scene", 14_000, 0, cases)],
        valid=[*valid, *held_out],
        out=out / "second",
        from_model=first.folder.path,
        batch_size=6,
        learning_rate=6e-4,
        **SETTINGS,
    )

    rng = random.Random(0)
    corpora = [with_hesitations(dialog, rng) for dialog in take(unused, THIRD)]
    corpora += take(unused, THIRD_CHAT)
    model = training.fit(
        "turngpt",
        train=[*corpora, *silent, *generated_dialogs("hard_scene", 24_000, 1, cases)],
        valid=[*valid, *held_out],
        out=out / "third",
        from_model=second.folder.path,
        batch_size=4,
        learning_rate=4e-4,
        **SETTINGS,
    )
    ship(model, to, ABOUT, {name: {"data": read(data, *at)} for name, at in TESTS.items()})


if __name__ == "__main__":
    main()
