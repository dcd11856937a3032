"""Rebuild turngpt-en."""

import logging
import random
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import click

import training
from training.recipes import FOLDER, find, recipe
from training.recipes.shipping import ship
from training.recipes.turngpt_data import scenes
from training.recipes.turngpt_data.corpora import (
    LAYOUTS,
    read,
    shuffled,
    take,
    with_spoken_numbers,
)
from training.recipes.turngpt_data.pauses import (
    final_particles,
    paused_requests,
    read_requests,
    with_hesitations,
    with_interruptions,
    with_sentence_holds,
    with_silent_holds_only,
)
from training.tasks.turngpt.credits import GOOGLE_CREDITS
from training.tasks.turngpt.vocabulary import words_of
from zoo.io.files import read_lines
from zoo.io.json_values import by_line
from zoo.models.turngpt.dialogs import Dialog, as_dialog
from zoo.storage.manifest import CardText, DataCredit

log = logging.getLogger("training.recipes")  # __name__ is __main__

MEETINGS, REQUESTS = ("ami", "icsi"), ("clinc150", "hwu64")
TYPED = ("sgd", "star", "topical-chat")
# Each stage takes this many words from each corpus, and goes on where the stage before stopped.
FIRST = {
    "sgd": 1_000_000,
    "topical-chat": 200_000,
    "ami": 170_000,
    "icsi": 100_000,
    "ccpe": 130_000,
    "star": 110_000,
    "taskmaster4": 40_000,
    "clinc150": 50_000,
    "hwu64": 25_000,
}
SECOND = {
    "sgd": 700_000,
    "topical-chat": 60_000,
    "ami": 50_000,
    "icsi": 20_000,
    "ccpe": 80_000,
    "star": 40_000,
    "taskmaster4": 15_000,
    "clinc150": 35_000,
    "hwu64": 15_000,
}
THIRD = {"sgd": 60_000, "ccpe": 15_000, "ami": 5_000, "topical-chat": 5_000, "clinc150": 5_000}
FOURTH = {"sgd": 40_000, "ccpe": 10_000, "clinc150": 8_000, "hwu64": 3_000}
VALIDATION = {"sgd": 6_000, "ccpe": 6_000, "ami": 3_000, "topical-chat": 3_000, "star": 2_000}
SPOKEN_NUMBERS_SHARE = 0.2
HELD_OUT_EVERY = 5  # every fifth of PriMock57's consultations sets the calibration and the waits
TIMED_COPIES = 4  # timed pauses are scarce, so the other consultations are read several times
SETTINGS: dict[str, Any] = {"epochs": 1, "window": 128, "known_words_only": True}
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
        "cut off 7 holds for every 100 turns, and not the 5 that they were fitted for. To fit them "
        "to your callers, train it further with timed calls of your own as validation data.",
        "A speaker who pauses after a whole sentence and then goes on is often called finished.",
        "Its transcripts were typed by people. DSTC10 is its only test on a recogniser's output.",
        "A turn that seems to be in another language gets a `finished_prob` of 0.45 and a long "
        "wait. Some foreign turns of a few words pass for English, and may be called finished.",
    ],
    recipe=(
        "```sh\npython -m training.recipes.turngpt_en DATA "
        "benchmarks/turngpt_cases*.jsonl tests/data/turns.jsonl\n```\n\n"
        "The model learns in four stages, from seeded samples of the corpora and from exchanges "
        "that a model-labelled grammar generates, `training/recipes/turngpt_data/scenes.toml`. "
        "The last two stages add PriMock57. Near copies of the cases in the given files are left "
        "out, and so are CLINC150's test requests. "
        "DailyDialog, Switchboard and DSTC10 are only tested on.\n\n"
        "`DATA` has a folder for each corpus. Clone or unpack these five into theirs. These files "
        f"are read, at any depth:\n\n{LAYOUTS} `ami`, `icsi`, `star`, `topical-chat`, `primock57` "
        "and `dstc10-asr` (<https://github.com/alexa/alexa-with-dstc10-track2-dataset>) must have "
        "such files, and PriMock57's entries their `start` and `end`, in order of start. "
        "`clinc150` and `hwu64` have a `train.csv` with a `text` column, and `clinc150` also "
        "a `test.csv`.\n\n"
        "The seeded splits are not the very ones that the figures above were measured on. The SGD "
        "figure is for 2,921 of its test dialogs, and the recipe measures on all. Switchboard's "
        "text differs a little between revisions. The terms of AMI and ICSI are as commonly stated."
    ),
)


def corpus_dialogs(data: Path, corpus: str, split: str) -> Iterator[Dialog]:
    """Return a split's dialogs in a seeded order, with their pauses labelled."""
    if corpus in REQUESTS:
        tested = {tuple(words_of(t)) for t in read_requests(find(data / "clinc150", "test.csv"))}
        requests = paused_requests(data / corpus, split)
        return (request for request in requests if tuple(words_of(request[0])) not in tested)
    dialogs = shuffled(data, corpus, split)
    return map(with_interruptions, dialogs) if corpus in MEETINGS else dialogs


def generated_dialogs(rule: str, count: int, seed: int, case_files: Sequence[Path]) -> list[Dialog]:
    """Generate the model-labelled dialogs, without near copies of the given cases."""
    cases = [as_dialog(case) for path in case_files for _, case in by_line(path, read_lines(path))]
    dialogs = list(islice(scenes.generate(rule, seed), count))
    kept = scenes.without_near_copies(dialogs, cases)
    log.info("Left out %d generated dialogs that are near a case.", len(dialogs) - len(kept))
    return kept


@recipe("turngpt-en")
@click.argument("data", type=FOLDER)
@click.argument("cases", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(data: Path, cases: Sequence[Path], out: Path, to: Path) -> None:
    """Train in four stages, and write the model with its metrics on the test sets."""
    unused = {corpus: cycle(corpus_dialogs(data, corpus, "train")) for corpus in FIRST}
    valid = take({name: corpus_dialogs(data, name, "valid") for name in VALIDATION}, VALIDATION)
    rng = random.Random(0)

    def sample(words: dict[str, int]) -> list[Dialog]:
        return with_spoken_numbers(take(unused, words), SPOKEN_NUMBERS_SHARE)

    def generated(seed: int, **counts: int) -> list[Dialog]:
        return [d for rule, n in counts.items() for d in generated_dialogs(rule, n, seed, cases)]

    def hesitant(words: dict[str, int]) -> list[Dialog]:
        return [with_hesitations(dialog, rng) for dialog in sample(words)]

    fit = partial(training.fit, "turngpt", resume=True, export=False, **SETTINGS)
    first = fit(
        train=[*sample(FIRST), *generated(0, scene=11_000, particle_scene=2_000)],
        valid=valid,
        out=out / "first",
        schedule="constant",
        batch_size=8,
        learning_rate=7e-4,
        lora_rank=32,
    )

    particles = [d for name in TYPED for d in final_particles(read(data, name, "train"))]
    second = fit(
        train=[
            *hesitant(SECOND),
            *particles,
            *generated(1, hard_scene=22_000, particle_scene=3_000),
        ],
        valid=valid,
        out=out / "second",
        from_model=first.folder.path,
        batch_size=6,
        learning_rate=6e-4,
    )

    timed = read(data, "primock57", "train")
    fit_timed = partial(fit, valid=[*valid, *timed[::HELD_OUT_EVERY]], learning_rate=3e-4)
    del timed[::HELD_OUT_EVERY]
    third = fit_timed(
        train=[
            *(copy for dialog in timed for copy in with_sentence_holds(dialog, TIMED_COPIES)),
            *hesitant(THIRD),
            *generated(2, hard_scene=4_000, particle_scene=600),
        ],
        out=out / "third",
        from_model=second.folder.path,
        batch_size=6,
    )

    # The third stage has too many holds. Calibration alone would correct that for all dialogs, and
    # not only for consultations, so this stage shows their silences in the true proportions.
    model = fit_timed(
        train=[
            *map(with_silent_holds_only, timed),
            *hesitant(FOURTH),
            *generated(3, hard_scene=8_000, scene=1_000, particle_scene=600),
        ],
        out=out / "fourth",
        from_model=third.folder.path,
        batch_size=4,
    )
    ship(model, to, ABOUT, {name: {"data": read(data, *at)} for name, at in TESTS.items()})


if __name__ == "__main__":
    main()
