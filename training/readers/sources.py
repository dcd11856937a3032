"""Whatever a user passes as data, as a list of examples."""

import os
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import tensorflow as tf

from training.readers.catalogue import PREFIX, read_catalogue
from zoo.errors import ZooError
from zoo.settings import Config

T = TypeVar("T", bound=Hashable)

# A path or a tfds: name, several of them, or examples in a list, a DataFrame or a tf.data.Dataset.
Data = str | os.PathLike[str] | Iterable[Any]
_FILE_NAME = re.compile(r"\S*\w\.[A-Za-z]\w{1,6}")


def read_examples(
    data: Data,
    read: Callable[[Path], Iterable[Any]],
    convert: Callable[[Any], Any],
    assemble: Callable[[Sequence[Any]], Sequence[T]] = list,
    splits: Sequence[str] = ("train",),
) -> tuple[list[T], list[str]]:
    """The examples, and a name for each source of them."""

    def collect(source: object, found: Iterable[Any]) -> list[T]:
        if not (examples := assemble(list(found))):
            raise ZooError(f"{source} holds no examples.")
        return list(examples)

    items = _items(data)
    # One real file among the strings makes the rest misspelt paths, and not examples.
    named = items and all(isinstance(item, str) and _FILE_NAME.fullmatch(item) for item in items)
    if not (isinstance(data, str) or named or any(map(_is_source, items))):
        return collect("The data", _convert(items, convert)), ["examples given in Python"]
    examples, names = [], []
    for item in items:
        if str(item).startswith(PREFIX):
            name, rows = read_catalogue(str(item), splits)
            plain = (tf.nest.map_structure(_plain, row) for row in rows)
            examples += collect(name, _convert(plain, convert))
        else:
            path = Path(item).expanduser()
            examples += collect(path, read(path))
            name = path.name
        names.append(name)
    return examples, names


def _convert(items: Iterable[Any], convert: Callable[[Any], Any]) -> Iterator[Any]:
    for index, item in enumerate(items):
        try:
            yield convert(item)
        except ZooError as error:
            raise ZooError(f"Example {index}: {error}") from None


def _is_source(item: Any) -> bool:
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    return item.startswith(PREFIX) or os.path.isfile(os.path.expanduser(item))


def _items(data: Data) -> list[Any]:
    if isinstance(data, str | os.PathLike):
        return [data]
    if isinstance(data, pd.DataFrame | Mapping):  # a mapping has columns by name
        return list(pd.DataFrame(data).to_dict("records"))
    if isinstance(data, tf.data.Dataset):
        if data.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise ZooError("The tf.data.Dataset never ends. Pass it without .repeat().")
        return [tf.nest.map_structure(_plain, item) for item in data.as_numpy_iterator()]
    return list(data)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value


def text_of(item: Any, names: Sequence[str]) -> Any:
    """From a table's row, the one value that is so named or is alone. Other items as they are."""
    if not isinstance(item, dict):
        return item
    values = [item[name] for name in names if name in item] or list(item.values())
    return values[0] if len(values) == 1 else None


def hold_out(examples: Sequence[T], config: Config) -> tuple[list[T], list[T]]:
    """A seeded split into training and validation. Copies of an example stay on one side."""
    distinct = list(dict.fromkeys(examples))
    if len(distinct) < 2:
        raise ZooError("One example cannot be split for validation. Add more, or give --valid.")
    count = min(max(1, round(config.valid_share * len(distinct))), len(distinct) - 1)
    order = np.random.default_rng(config.seed).permutation(len(distinct))
    held = {distinct[index] for index in order[:count]}
    return [e for e in examples if e not in held], [e for e in examples if e in held]
