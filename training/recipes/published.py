"""The shipped models' data, in the layouts that its makers publish."""

import random
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import TypeVar

from zoo.errors import ZooError
from zoo.io.files import read_lines
from zoo.models.turngpt.config import TurnConfig
from zoo.models.turngpt.dialogs import Dialog, merge

T = TypeVar("T", bound=Hashable)

SPLITS = ("train", "valid", "test")
# A corpus's files, and its name for the validation split. None where it has no splits.
DIALOGS = {
    "dailydialog": ("dialogues_{}.txt", "validation"),
    "switchboard": ("{}/[0-9][0-9][0-9][0-9].txt", "val"),
    "sgd": ("{}/dialogues_*.json", "dev"),
    "ccpe": ("data.json", None),
    "taskmaster4": ("TM-4-2024/data/data_*.json", None),
}


def files(folder: Path, pattern: str) -> list[Path]:
    """The matches nearest the top. Deeper ones are copies or variants, such as SGD-X."""
    if not (found := sorted(folder.rglob(pattern))):
        raise ZooError(f"There is no {pattern} in {folder}.")
    top = min(len(path.parts) for path in found)
    return [path for path in found if len(path.parts) == top]


def seeded_order(items: Iterable[T]) -> list[T]:
    """Without repeats, so that no item is in two slices."""
    distinct = list(dict.fromkeys(items))
    random.Random(0).shuffle(distinct)
    return distinct


def seeded_split(items: Iterable[T]) -> dict[str, list[T]]:
    """A tenth for validation, a tenth for the test and the rest for training."""
    order = seeded_order(items)
    if not (tenth := len(order) // 10):
        raise ZooError(f"A split needs 10 different examples or more, but got {len(order)}.")
    return {"train": order[2 * tenth :], "valid": order[:tenth], "test": order[tenth : 2 * tenth]}


def imdb_reviews(folder: Path, split: str, *labels: str) -> list[tuple[str, str]]:
    """aclImdb's texts with their labels, in a seeded order. Each review is a file."""
    return seeded_order(
        (" ".join(read_lines(path)).strip(), label)
        for label in labels
        for path in files(folder, f"{split}/{label}/[0-9]*.txt")
    )


def training_files(corpus: str) -> str:
    return DIALOGS[corpus][0].format("train")


def dialogs(folder: Path, corpus: str, split: str) -> list[Dialog]:
    from training.tasks.turngpt import TASK

    pattern, valid = DIALOGS[corpus]
    paths = files(folder, pattern.format(valid if split == "valid" else split))
    if corpus == "switchboard":
        return [_call(path) for path in paths]
    found = list(TASK().load(paths, "utf-8", TurnConfig())[0])
    if valid is None:
        return seeded_split(found)[split]
    if (corpus, split) == ("dailydialog", "train"):  # it repeats some of the held-out dialogs
        validation = {*dialogs(folder, corpus, "valid"), *dialogs(folder, corpus, "test")}
        return [dialog for dialog in found if dialog not in validation]
    return found


def _call(path: Path) -> Dialog:
    """A Switchboard call, whose lines are speaker|text|dialog act."""
    lines = (line.partition("|") for line in read_lines(path))
    return merge((speaker, rest.rsplit("|", 1)[0]) for speaker, _, rest in lines)
