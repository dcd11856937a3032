"""Reading and sampling the dialog corpora of TurnGPT's recipes."""

import random
from collections.abc import Iterator, Mapping
from pathlib import Path

from training.data.pauses import PausedDialog, pauses_of
from training.recipes import find, published
from training.recipes.turngpt_data.spoken_numbers import spell_numbers
from zoo.errors import ZooError
from zoo.models.turngpt.config import TurnConfig
from zoo.models.turngpt.dialogs import Dialog

TESTS = {"DailyDialog": "dailydialog", "Switchboard": "switchboard", "SGD": "sgd", "CCPE": "ccpe"}
TURNS_PER_PART = 60

LAYOUTS = (
    "- `dailydialog`: `dialogues_train.txt`, `dialogues_validation.txt` and "
    "`dialogues_test.txt`, from `train.zip`, `validation.zip` and `test.zip`. Training dialogs "
    "that recur in the other two are left out.\n"
    "- `switchboard`: the calls in `train`, `val` and `test`, under `swda_data`.\n"
    "- `sgd`: `dialogues_*.json` in `train`, `dev` and `test`.\n"
    "- `ccpe`: `data.json`.\n"
    "- `taskmaster4`: `TM-4-2024/data/data_*.json`.\n\n"
    "CCPE and Taskmaster-4 have no splits, so the recipe makes seeded ones, with a tenth for "
    "validation and a tenth for the test. A folder may instead have `train`, `valid` and `test` "
    "files in any dialog format that Text Zoo reads."
)


def read(data: Path, corpus: str, split: str) -> list[Dialog]:
    """Read one split of a corpus under `data`, in its published layout or from prepared files."""
    from training.tasks.turngpt import TASK

    folder = data / corpus
    # DailyDialog's own train.zip may still lie beside what it held.
    prepared = any(path.suffix != ".zip" for path in folder.glob("train.*"))
    if corpus in published.DIALOGS and not prepared:
        if any(folder.rglob(published.training_files(corpus))):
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
    parts = [_part(d, start) for d in dialogs for start in range(0, len(d), TURNS_PER_PART)]
    random.Random(0).shuffle(parts)
    return iter(parts)


def _part(dialog: Dialog, start: int) -> PausedDialog:
    """Return `TURNS_PER_PART` turns from `start` on, with their pauses."""
    stop = start + TURNS_PER_PART
    pauses = [p._replace(turn=p.turn - start) for p in pauses_of(dialog) if start <= p.turn < stop]
    return PausedDialog(dialog[start:stop], pauses)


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


def with_spoken_numbers(dialogs: list[Dialog], share: float) -> list[Dialog]:
    """Return the dialogs, with numbers spelled out in a seeded random share of them."""
    rng = random.Random(0)
    return [_spell_dialog(dialog, rng) if rng.random() < share else dialog for dialog in dialogs]


def _spell_dialog(dialog: Dialog, rng: random.Random) -> PausedDialog:
    """Spell out the numbers, and move each pause along with the words before it."""
    turns, pauses, done = [""] * len(dialog), [], [0] * len(dialog)
    for pause in pauses_of(dialog):
        turns[pause.turn] += spell_numbers(dialog[pause.turn][done[pause.turn] : pause.offset], rng)
        done[pause.turn] = pause.offset
        pauses.append(pause._replace(offset=len(turns[pause.turn])))
    rests = (spell_numbers(turn[offset:], rng) for turn, offset in zip(dialog, done, strict=True))
    return PausedDialog(map(str.__add__, turns, rests), pauses)
