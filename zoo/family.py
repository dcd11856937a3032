"""What a family declares, and the table of families."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from zoo.errors import unknown
from zoo.settings import Config, Settings

if TYPE_CHECKING:
    import keras
    import tensorflow as tf

# Each family's module name, in zoo/models/ and in training/tasks/.
FAMILIES = {
    "segmenter": "segmenter",
    "seq2seq": "seq2seq",
    "lstm-lm": "lstm_lm",
}

# Vocabularies and the like, by file name. Only the family knows what is in them.
Assets = Mapping[str, bytes]
Signatures = Mapping[str, Callable[..., dict[str, Any]]]
Result = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Task:
    """One thing a model does: how to call the export for it and how to read the answer."""

    summary: str
    input: Any  # one input's type, for pydantic
    options: type[Settings]
    run: Callable[[Signatures, list[Any], Any], list[Result]]
    stream: Callable[[Signatures, Any, Any], Iterator[str]] | None = None
    show: Callable[[Result], str]  # a result as plain text
    example: Any
    length: Callable[[Any], int] = len  # in characters
    max_length: int
    # A call to the export holds at most this many rows, and rows times the longest row.
    batch_rows: int
    batch_cells: int


@dataclass(frozen=True)
class Graph:
    """A model as TensorFlow functions from strings to answers."""

    signatures: Mapping[str, Any]  # tf.functions, each with one input signature
    resources: tf.Module  # the tables they use, apart from the network's weights


@dataclass(frozen=True, kw_only=True)
class Family:
    name: str
    summary: str
    config: type[Config]
    tasks: Mapping[str, Task]  # the first is the default
    headline: str  # the metric that `zoo list` shows
    needs_tensorflow_text: Callable[[Any], bool] = lambda config: False

    def task(self, name: str | None = None) -> Task:
        if name is None:
            return next(iter(self.tasks.values()))
        if name not in self.tasks:
            raise unknown("task", name, self.tasks)
        return self.tasks[name]

    def module(self, name: str) -> Any:
        return importlib.import_module(f"zoo.models.{FAMILIES[self.name]}.{name}")


@dataclass(frozen=True)
class Blueprint:
    """A model without its weights. Only building from it imports TensorFlow."""

    family: Family
    config: Config
    assets: Assets

    def network(self) -> keras.Model:
        return self.family.module("network").build_network(self.config, self.assets)

    def graph(self, network: keras.Model) -> Graph:
        return self.family.module("signatures").build_graph(self.config, self.assets, network)


def get_family(name: str) -> Family:
    if name not in FAMILIES:
        raise unknown("family", name, FAMILIES)
    return importlib.import_module(f"zoo.models.{FAMILIES[name]}").FAMILY
