"""Reading the shipped models' data sets in the layouts in which they are published."""

import random
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import TypeVar

from zoo.errors import ZooError
from zoo.io.files import read_lines
from zoo.models.turngpt.config import TurnConfig
from zoo.models.turngpt.dialogs import Dialog, merge_turns

T = TypeVar("T", bound=Hashable)

SPLITS = ("train", "valid", "test")
# Each corpus has a file pattern and a name for its validation split, or None if it has no splits.
DIALOGS = {
    "dailydialog": ("dialogues_{}.txt", "validation"),
    "switchboard": ("{}/[0-9][0-9][0-9][0-9].txt", "val"),
    "sgd": ("{}/dialogues_*.json", "dev"),
    "ccpe": ("data.json", None),
    "taskmaster4": ("TM-4-2024/data/data_*.json", None),
}


def files(folder: Path, pattern: str) -> list[Path]:
    """List the shallowest matches of `pattern`. Deeper ones are copies or variants, like SGD-X."""
    if not (found := sorted(folder.rglob(pattern))):
        raise ZooError(f"There is no {pattern} in {folder}.")
    top = min(len(path.parts) for path in found)
    return [path for path in found if len(path.parts) == top]


def seeded_order(items: Iterable[T]) -> list[T]:
    """Shuffle with a fixed seed, dropping duplicates so that no item is in two slices."""
    distinct = list(dict.fromkeys(items))
    random.Random(0).shuffle(distinct)
    return distinct


def seeded_split(items: Iterable[T]) -> dict[str, list[T]]:
    """Split the distinct items into "train" (80%), "valid" and "test" (10% each), seeded."""
    order = seeded_order(items)
    if not (tenth := len(order) // 10):
        raise ZooError(f"A split needs 10 different examples or more, but got {len(order)}.")
    return {"train": order[2 * tenth :], "valid": order[:tenth], "test": order[tenth : 2 * tenth]}


def imdb_reviews(folder: Path, split: str, *labels: str) -> list[tuple[str, str]]:
    """Return aclImdb's (text, label) pairs in a seeded order. Each review is a file."""
    return seeded_order(
        (" ".join(read_lines(path)).strip(), label)
        for label in labels
        for path in files(folder, f"{split}/{label}/[0-9]*.txt")
    )


def training_files(corpus: str) -> str:
    """Return the glob pattern of a dialog corpus's training files."""
    return DIALOGS[corpus][0].format("train")


def dialogs(folder: Path, corpus: str, split: str) -> list[Dialog]:
    """Read the "train", "valid" or "test" dialogs of one of the corpora in `DIALOGS`."""
    from training.tasks.turngpt import TASK

    pattern, valid = DIALOGS[corpus]
    paths = files(folder, pattern.format(valid if split == "valid" else split))
    if corpus == "switchboard":
        return [_read_switchboard_call(path) for path in paths]
    found = list(TASK().load(paths, "utf-8", TurnConfig())[0])
    if valid is None:
        return seeded_split(found)[split]
    if (corpus, split) == ("dailydialog", "train"):  # it repeats some of the held-out dialogs
        held_out = {*dialogs(folder, corpus, "valid"), *dialogs(folder, corpus, "test")}
        return [dialog for dialog in found if dialog not in held_out]
    return found


def _read_switchboard_call(path: Path) -> Dialog:
    """Read a Switchboard call, whose lines are speaker|text|dialog act."""
    lines = (line.partition("|") for line in read_lines(path))
    return merge_turns((speaker, rest.rsplit("|", 1)[0]) for speaker, _, rest in lines)
