"""Reading whatever a user passes as data into a list of examples, and splitting it."""

import os
import re
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from training.data.folders import files_in
from zoo.errors import ZooError
from zoo.inputs import is_dataframe
from zoo.io.cells import to_python
from zoo.io.columns import find_column
from zoo.io.tfds import PREFIX, read_tfds
from zoo.notes import merge_notes, note
from zoo.settings import Config

T = TypeVar("T", bound=Hashable)
R = TypeVar("R")

# A path or a tfds: name, several of them, or examples in a list, a DataFrame or a tf.data.Dataset.
Data = str | os.PathLike[str] | Iterable[Any]
UNBATCH = "If it is a batch of a tf.data.Dataset, add .unbatch()."
_FILE_NAME = re.compile(r"\S*\w\.[A-Za-z]\w{1,6}")


def read_examples(
    data: Data,
    read_file: Callable[[Path], Sequence[T]],
    read_items: Callable[[Sequence[Any]], Sequence[T]],
    read_folder: Callable[[Path, list[Path]], Sequence[T] | None] = lambda folder, files: None,
    splits: Sequence[str] = ("train",),
) -> tuple[list[T], list[str]]:
    """Return the examples in `data`, and a name for each of their sources.

    The three readers are the `TrainingTask` methods of the same names.
    """

    def read_files(folder: Path) -> Sequence[T]:
        files, examples = files_in(folder), list[T]()
        with merge_notes():
            if (together := read_folder(folder, files)) is not None:
                return together
            for path in files:
                examples += (found := read_file(path))
                if not found:
                    note(path.name, "no examples.")
        return examples

    def read_source(item: Any) -> tuple[str, Sequence[T]]:
        if str(item).startswith(PREFIX):
            name, rows = read_tfds(str(item), splits)
            return name, read_items(list(rows))
        path = Path(item).expanduser()
        if path.is_dir():
            return path.resolve().name, read_files(path)
        return path.name, read_file(path)

    items = _as_list(data)
    if not (isinstance(data, str) or _are_sources(items)):
        if not (items and (given := read_items(items))):
            raise ZooError("The data holds no examples.")
        return list(given), ["examples given in Python"]
    examples, names = list[T](), []
    for item in items:
        name, found = read_source(item)
        if not found:
            raise ZooError(f"{item} holds no examples.")
        examples += found
        names.append(name)
    return examples, names


def rereadable(data: Data) -> Data:
    """Return `data` in a form that can be read twice: list a generator, and refuse a pipe."""
    items = _as_list(data)
    for item in items if _are_sources(items) else ():
        if Path(item).is_fifo():
            raise ZooError(f"{item} is read more than once, so it must be a file, and not a pipe.")
    return data if isinstance(data, str) else items


def convert_items(items: Iterable[Any], convert: Callable[[Any], R]) -> list[R]:
    """Convert each item, and name the item's index in any error."""
    converted = []
    for index, item in enumerate(items):
        try:
            converted.append(convert(item))
        except ZooError as error:
            raise ZooError(f"Example {index}: {error}") from None
    return converted


def _are_sources(items: Sequence[Any]) -> bool:
    """Tell whether `items` are paths or tfds: names, rather than examples."""
    # One real file among the strings makes the rest misspelt paths, and not examples.
    if any(isinstance(item, os.PathLike) for item in items):
        return True
    texts = [os.path.expanduser(item) for item in items if isinstance(item, str)]
    if any(text.startswith(PREFIX) or os.path.isfile(text) for text in texts):
        return True
    named = (_FILE_NAME.fullmatch(text) or os.path.isdir(text) for text in texts)
    return 0 < len(texts) == len(items) and all(named)


def _as_list(data: Data) -> list[Any]:
    """Return `data` as a list of paths, table rows or examples."""
    if isinstance(data, str | os.PathLike):
        return [data]
    if is_dataframe(data) or isinstance(data, Mapping):  # a mapping has columns by name
        import pandas as pd

        return list(pd.DataFrame(data).to_dict("records"))
    tf = sys.modules.get("tensorflow")  # without it, the data cannot be a tf.data.Dataset
    if tf and isinstance(data, tf.data.Dataset):
        if data.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise ZooError("The tf.data.Dataset never ends. Pass it without .repeat().")
        return list(map(to_python, data.as_numpy_iterator()))
    return list(data)


def refuse_batch(cells: Iterable[Any]) -> None:
    """Raise `ZooError` if every cell is a list, which suggests a batch and not one example."""
    if all(isinstance(value, list) for value in cells):
        raise ZooError(f"it has a list in every column. {UNBATCH}")


def text_of(item: Any, names: Sequence[str]) -> Any:
    """Return a dict row's only value, or the one under any of `names`, or else None.

    An item that is not a dict is returned unchanged.
    """
    if not isinstance(item, dict):
        return item
    row = {str(name): value for name, value in item.items()}
    name = next(iter(row)) if len(row) == 1 else find_column(list(row), names)
    return None if name is None else row[name]


def random_split(examples: Sequence[T], config: Config) -> tuple[list[T], list[T]]:
    """Split into (training, validation) by the config's seed and `valid_share`.

    Duplicate examples all go to the same split.
    """
    distinct = list(dict.fromkeys(examples))
    if len(distinct) < 2:
        raise ZooError("One example cannot be split for validation. Add more, or give --valid.")
    count = min(max(1, round(config.valid_share * len(distinct))), len(distinct) - 1)
    order = np.random.default_rng(config.seed).permutation(len(distinct))
    validation = {distinct[index] for index in order[:count]}
    return [e for e in examples if e not in validation], [e for e in examples if e in validation]
