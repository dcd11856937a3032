"""Rebuild turngpt-en."""

import logging
import random
from collections.abc import Iterator, Mapping
from pathlib import Path

import click

import training
from training.recipes import FOLDER, find, published, recipe
from training.recipes.shipping import ship
from training.recipes.spoken_numbers import spell_numbers
from zoo.errors import ZooError
from zoo.models.turngpt.config import TurnConfig
from zoo.models.turngpt.dialogs import Dialog
from zoo.storage.manifest import CardText, DataCredit

log = logging.getLogger("training.recipes")  # __name__ is __main__

TESTS = {"DailyDialog": "dailydialog", "Switchboard": "switchboard", "SGD": "sgd", "CCPE": "ccpe"}
# Each stage takes this many words from each corpus. The first leaves CCPE out, to show how the
# model does on new speech.
FIRST = {"dailydialog": 130_000, "switchboard": 90_000, "sgd": 80_000, "taskmaster4": 10_000}
SECOND = {"dailydialog": 170_000, "switchboard": 100_000, "sgd": 100_000, "ccpe": 80_000}
THIRD = {"dailydialog": 220_000, "switchboard": 140_000, "sgd": 1_100_000, "ccpe": 40_000}
SPOKEN_NUMBERS_SHARE = 0.4
TURNS_PER_PART = 60

GOOGLE = "https://github.com/google-research-datasets"
ABOUT = CardText(
    summary="Tells from an English transcript whether the speaker has finished their turn.",
    terms="CC BY-NC-SA: non-commercial",
    data=[
        DataCredit(
            name="DailyDialog",
            makers="Li et al. (2017)",
            terms="CC BY-NC-SA",
            note="Published at <http://yanran.li/dailydialog>, which is reported to be down. The "
            "Hugging Face data set `roskoN/dailydialog` is a copy.",
        ),
        DataCredit(
            name="Switchboard Dialog Act corpus",
            makers="Godfrey et al. (1992), Jurafsky et al. (1997); prepared by N. Duran",
            terms="CC BY-NC-SA",
            note="From <https://github.com/NathanDuran/Switchboard-Corpus>.",
        ),
        DataCredit(
            name="Schema-Guided Dialogue (SGD)",
            makers="Google",
            terms="CC BY-SA 4.0",
            note=f"A subset of <{GOOGLE}/dstc8-schema-guided-dialogue>.",
        ),
        DataCredit(
            name="CCPE",
            makers="Google",
            terms="CC BY 4.0",
            note=f"Our own split of <{GOOGLE}/ccpe>.",
        ),
        DataCredit(
            name="Taskmaster-4",
            makers="Google",
            terms="CC BY 4.0",
            note=f"Our own split of `TM-4-2024` in <{GOOGLE}/Taskmaster>.",
        ),
    ],
    limits=[
        "It reads words only. Pauses and intonation tell what it cannot: combine it with silence.",
        "The threshold weighs a missed end and a false one by their rates, so most words above it "
        "end no turn. Raise it to interrupt less.",
        "Its transcripts were typed by people. It has not been measured on a recogniser's errors.",
    ],
    recipe=(
        "```sh\npython -m training.recipes.turngpt_en DATA\n```\n\n"
        "`DATA` has a folder for each corpus. Clone or unpack the corpus into it. These files are "
        "read, at any depth:\n\n"
        "- `dailydialog`: `dialogues_train.txt`, `dialogues_validation.txt` and "
        "`dialogues_test.txt`, from `train.zip`, `validation.zip` and `test.zip`. Training dialogs "
        "that recur in the other two are left out.\n"
        "- `switchboard`: the calls in `train`, `val` and `test`, under `swda_data`.\n"
        "- `sgd`: `dialogues_*.json` in `train`, `dev` and `test`.\n"
        "- `ccpe`: `data.json`.\n"
        "- `taskmaster4`: `TM-4-2024/data/data_*.json`.\n\n"
        "CCPE and Taskmaster-4 have no splits, so the recipe makes seeded ones, with a tenth for "
        "validation and a tenth for the test. These are not the very splits that the figures above "
        "were measured on. The SGD figure is for 2,921 of its test dialogs, and the recipe "
        "measures on all. Switchboard's text differs a little between revisions.\n\n"
        "A folder may instead have `train`, `valid` and `test` files in any dialog format that "
        "Text Zoo reads. The model learns from a seeded sample of each corpus, once through, in "
        "three stages."
    ),
)


def read(data: Path, corpus: str, split: str) -> list[Dialog]:
    """Read one split of a corpus under `data`, in its published layout or from prepared files."""
    from training.tasks.turngpt import TASK

    folder = data / corpus
    # DailyDialog's own train.zip may still lie beside what it held.
    prepared = any(path.suffix != ".zip" for path in folder.glob("train.*"))
    if not prepared and any(folder.rglob(published.training_files(corpus))):
        return published.dialogs(folder, corpus, split)
    if not any(path.suffix != ".zip" for path in folder.rglob(f"{split}.*")):
        raise ZooError(
            f"{folder} has neither {published.training_files(corpus)} nor a {split} file. "
            "Unpack the corpus there, with any archives inside it."
        )
    return list(TASK().load(find(folder, f"{split}.*"), "utf-8", TurnConfig())[0])


def shuffled(data: Path, corpus: str, split: str) -> Iterator[Dialog]:
    """Return a split's dialogs in a seeded order, cutting long ones so samples vary in speaker."""
    dialogs = read(data, corpus, split)
    parts = [d[i : i + TURNS_PER_PART] for d in dialogs for i in range(0, len(d), TURNS_PER_PART)]
    random.Random(0).shuffle(parts)
    return iter(parts)


def take(sources: Mapping[str, Iterator[Dialog]], words: Mapping[str, int]) -> list[Dialog]:
    """Draw dialogs from each corpus's iterator until its quota in `words` is reached."""
    taken = []
    for corpus, left in words.items():
        for dialog in sources[corpus]:
            taken.append(dialog)
            left -= sum(any(map(str.isalnum, word)) for turn in dialog for word in turn.split())
            if left <= 0:
                break
    return taken


def with_spoken_numbers(dialogs: list[Dialog]) -> list[Dialog]:
    """Return the dialogs, with numbers spelled out in a seeded random share of them."""
    rng = random.Random(0)
    return [
        tuple(spell_numbers(turn, rng) for turn in dialog)
        if rng.random() < SPOKEN_NUMBERS_SHARE
        else dialog
        for dialog in dialogs
    ]


@recipe("turngpt-en")
@click.argument("data", type=FOLDER)
def main(data: Path, out: Path, to: Path) -> None:
    """Train in three stages, and write the model with its metrics on the four test sets."""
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
