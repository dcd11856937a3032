"""What a family declares, and the table of families."""

from __future__ import annotations

import functools
import importlib
import math
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple

from typing_extensions import TypeVar

from zoo.errors import unknown_name
from zoo.settings import Config, Settings
from zoo.storage.manifest import Base
from zoo.storage.notices import Notice
from zoo.storage.weights import Weights, set_base_weights, set_weights

if TYPE_CHECKING:
    import keras
    import tensorflow as tf

# Each family's module name, in zoo/models/ and in training/tasks/.
FAMILIES = {
    "segmenter": "segmenter",
    "seq2seq": "seq2seq",
    "lstm-lm": "lstm_lm",
    "gpt2": "gpt2",
    "turngpt": "turngpt",
    "vib": "vib",
}
CHECKPOINT_FAMILY = "gpt2"  # which opens a checkpoint that no one here has trained

# Vocabularies and the like, by file name. Only the family knows what is in them.
Assets = Mapping[str, bytes]
Signatures = Mapping[str, Callable[..., dict[str, Any]]]
Result = dict[str, Any]
ConfigT = TypeVar("ConfigT", bound=Config, default=Any, covariant=True)


class Completion(NamedTuple):
    """What was written for one prompt. Each list has an entry for each text, best first."""

    texts: list[str]
    scores: list[float]
    new_tokens: list[int]
    ended: list[bool]  # by the model's own end token
    prompt_tokens: int


@dataclass(frozen=True, kw_only=True)
class Task:
    """One thing a model does: how to call the export for it and how to read the answer."""

    summary: str
    input: Any  # one input's type, for pydantic
    structured: bool = False  # an input can be more than a text, so a typed one may be JSON
    options: type[Settings]
    run: Callable[[Signatures, list[Any], Any], list[Result]]
    # Of a task that writes text: `run` with token counts, and one text in pieces, then the same.
    complete: Callable[[Signatures, list[Any], Any], list[Completion]] | None = None
    stream: Callable[[Signatures, Any, Any], Generator[str, None, Completion]] | None = None
    show: Callable[[Result], str]  # a result as plain text
    cells: Callable[[Result], dict[str, Any]]  # and as a table's new columns, always the same ones
    examples: Sequence[Any]
    length: Callable[[Any], int] = len  # in characters
    max_length: int
    # Over HTTP, a text is measured by this. A byte-level tokenizer's work follows the bytes.
    text_size: Callable[[str], int] = len
    # The size of all the texts in one HTTP request, which some options lower.
    max_request: Callable[[Any], float] = lambda options: math.inf
    # A call to the export holds at most this many rows, and rows times the longest row.
    batch_rows: int
    batch_cells: int
    # Over HTTP, a call also holds at most this many tokens, read or written, in all its sequences.
    batch_tokens: int | None = None
    caches_new_tokens: bool = True  # if not, those that it writes take no room


@dataclass(frozen=True)
class Graph:
    """A model as TensorFlow functions from strings to answers."""

    signatures: Mapping[str, Any]  # tf.functions, each with one input signature
    resources: tf.Module  # the tables they use, apart from the network's weights

    def save(self, path: Path, weights: Sequence[tf.Variable]) -> None:
        """The bare variables, and not the Keras model, which would store each a second time."""
        import tensorflow as tf

        root = tf.Module()
        root.weights, root.resources = list(weights), self.resources
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(root, str(path), signatures=dict(self.signatures), options=options)


@dataclass(frozen=True, kw_only=True)
class Family:
    name: str
    summary: str
    config: type[Any]  # a subclass of Config
    tasks: Mapping[str, Task]  # the first is the default
    adapt: Callable[[Task, Any], Task] = lambda task, config: task  # if inputs follow the config
    headline: str  # the metric that `zoo list` shows
    needs_tensorflow_text: Callable[[Any], bool] = lambda config: False
    has_cores: bool = False  # its signatures call `run_core`, so it can run in int8
    read_base: Callable[[ModelSpec], Weights] = lambda spec: {}  # of layers named base_…
    # The notices for other people's data in a model's assets.
    notices: Callable[[ModelSpec], Iterable[Notice]] = lambda spec: ()

    def module(self, name: str) -> Any:
        return importlib.import_module(f"zoo.models.{FAMILIES[self.name]}.{name}")


@dataclass(frozen=True)
class ModelSpec(Generic[ConfigT]):
    """A model without weights of its own. Only building from it imports TensorFlow."""

    family: Family
    config: ConfigT
    assets: Assets
    base: Base | None = None

    @functools.cached_property
    def tasks(self) -> Mapping[str, Task]:
        """The family's tasks, with this model's own defaults."""
        return {
            name: replace(
                self.family.adapt(task, self.config),
                options=task.options.with_defaults(self.config.task_defaults(name)),
            )
            for name, task in self.family.tasks.items()
        }

    def task(self, name: str | None = None) -> Task:
        if name is None:
            return next(iter(self.tasks.values()))
        if name not in self.tasks:
            raise unknown_name("task", name, self.tasks)
        return self.tasks[name]

    def network(self, weights: Weights | None = None) -> keras.Model:
        """With `weights`, or else untrained. The base is fetched only if it has any to add."""
        network = self.family.module("network").build_network(self.config, self.assets)
        if weights is not None:
            set_weights(network, weights)
        if len(weights or {}) < len(network.weights) and (base := self.family.read_base(self)):
            set_base_weights(network, base, skip=weights or {})
        return network

    def graph(self, network: keras.Model) -> Graph:
        return self.family.module("signatures").build_graph(self.config, self.assets, network)


def get_family(name: str) -> Family:
    if name not in FAMILIES:
        raise unknown_name("family", name, FAMILIES)
    return importlib.import_module(f"zoo.models.{FAMILIES[name]}").FAMILY
