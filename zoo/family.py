"""What a family declares, and the table of families."""

from __future__ import annotations

import functools
import importlib
import math
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple

from typing_extensions import TypeVar

from zoo.errors import unknown_name
from zoo.runtime.backend import Backend, Function, Signature
from zoo.runtime.engine import require_tensorflow
from zoo.settings import Config, Settings
from zoo.storage.manifest import Base, Manifest
from zoo.storage.notices import Notice
from zoo.storage.weights import Weights, set_base_weights, set_weights

if TYPE_CHECKING:
    import keras

    from zoo.runtime.tensorflow_engine import TensorFlowEngine

# Each family's module name, in zoo/models/ and in training/tasks/.
FAMILIES = {
    "segmenter": "segmenter",
    "seq2seq": "seq2seq",
    "lstm-lm": "lstm_lm",
    "gpt2": "gpt2",
    "turngpt": "turngpt",
    "vib": "vib",
}
CHECKPOINT_FAMILY = "gpt2"  # the family that opens a bare pretrained checkpoint

# Assets are vocabularies and similar files, by name. Only the family knows what is in them.
Assets = Mapping[str, bytes]
Signatures = Mapping[str, Signature]
Result = dict[str, Any]
Prompt = str | list[int]  # a text or, for a family that has `token_bytes`, token ids
ConfigT = TypeVar("ConfigT", bound=Config, default=Any, covariant=True)


class Completion(NamedTuple):
    """The texts generated for one prompt. Each list has an entry for each text, best first."""

    texts: list[str]
    scores: list[float]
    new_tokens: list[int]
    finish_reasons: list[str]  # "eos_token", "stop_sequence" or "length"
    prompt_tokens: int
    # These two are sure to be there only if the prompt was given as ids.
    ids_read: Sequence[int] = ()  # the prompt, after token healing
    new_ids: Sequence[Sequence[int]] = ()


@dataclass(frozen=True, kw_only=True)
class Task:
    """One thing that a model does: how to call the export for it and how to read the answer.

    Attributes:
        summary: A one-line description for help texts.
        input: The type of one input, which pydantic validates.
        structured: Whether an input can be more than a text, so that a typed one may be JSON.
        options: The class that declares the task's options.
        run: Takes the signatures, a batch of inputs and the options, and returns their results.
        complete: For a task that generates text, does what `run` does but also counts tokens.
        stream: For such a task, yields one input's text in pieces, then returns its `Completion`.
        show: Formats a result as plain text.
        note: Returns what a reader of that text should be told about a result, if anything.
        cells: Turns a result into a table's new columns, which are always the same ones.
        examples: Sample inputs.
        length: Returns an input's length in characters.
        max_length: The greatest length of one input.
        text_size: Measures a text for the HTTP limits. A byte-level tokenizer's task counts bytes,
            because its work grows with them.
        max_request: Returns the greatest total size of the texts in one HTTP request, given the
            options, some of which lower it.
        batch_rows: The most rows in one call to the export.
        batch_cells: The limit on rows times the longest row's length in one call.
        batch_tokens: Over HTTP, the most tokens, read or generated, in all of a call's sequences.
        caches_new_tokens: Whether generated tokens take memory, and so count in `batch_tokens`.
    """

    summary: str
    input: Any
    structured: bool = False
    options: type[Settings]
    run: Callable[[Signatures, list[Any], Any], list[Result]]
    complete: Callable[[Signatures, list[Any], Any], list[Completion]] | None = None
    stream: Callable[[Signatures, Any, Any], Generator[str, None, Completion]] | None = None
    show: Callable[[Result], str]
    note: Callable[[Result], str | None] = lambda result: None
    cells: Callable[[Result], dict[str, Any]]
    examples: Sequence[Any]
    length: Callable[[Any], int] = len
    max_length: int
    text_size: Callable[[str], int] = len
    max_request: Callable[[Any], float] = lambda options: math.inf
    batch_rows: int
    batch_cells: int
    batch_tokens: int | None = None
    caches_new_tokens: bool = True


class ForeignFormat(NamedTuple):
    """How a family's models are converted for another library, and how the result is saved."""

    convert: Callable[[ModelSpec, keras.Model], Any]
    save: Callable[[Any, Path], None]  # into an empty folder


@dataclass(frozen=True, kw_only=True)
class Family:
    """The declaration of a model family: its settings, its tasks and a few hooks.

    Attributes:
        name: The family's key in `FAMILIES`.
        summary: A one-line description for help texts.
        config: The subclass of `Config` that declares the family's settings.
        tasks: The tasks by name. The first is the default.
        adapt: Adjusts a task to a model's config, for a family whose inputs depend on it.
        unsupported_options: Names the task options that a model refuses, from its manifest.
        headline: The metric that `zoo list` shows, or a function from the config to it.
        needs_tensorflow_text: Tells from a config whether the export uses TensorFlow Text's ops.
        has_int8: Whether a model with a `base` gains from running in int8, as a transformer does.
        read_base: Returns the pretrained base's weights, for the layers named base_….
        notices: Returns the notices for other people's data in a model's assets.
        token_bytes: For a generator with the signature `logprobs`, returns each token's bytes from
            the assets. A special token has its name instead, as a string.
    """

    name: str
    summary: str
    config: type[Any]
    tasks: Mapping[str, Task]
    adapt: Callable[[Task, Any], Task] = lambda task, config: task
    unsupported_options: Callable[[Manifest], list[str]] = lambda manifest: []
    headline: str | Callable[[Any], str]
    needs_tensorflow_text: Callable[[Any], bool] = lambda config: False
    has_int8: bool = False
    read_base: Callable[[ModelSpec], Weights] = lambda spec: {}
    notices: Callable[[ModelSpec], Iterable[Notice]] = lambda spec: ()
    token_bytes: Callable[[Assets], Sequence[bytes | str]] = lambda assets: ()
    formats: Mapping[str, ForeignFormat] = field(default_factory=dict)  # by `--format` name

    @property
    def option_names(self) -> list[str]:
        """Return the names of all its tasks' options."""
        fields = (task.options.model_fields for task in self.tasks.values())
        return list(dict.fromkeys(name for each in fields for name in each))

    def module(self, name: str) -> Any:
        """Import and return one of the family's modules, such as "network" or "signatures"."""
        return importlib.import_module(f"zoo.models.{FAMILIES[self.name]}.{name}")


@dataclass(frozen=True)
class ModelSpec(Generic[ConfigT]):
    """Everything that defines a model except its own weights: family, config, assets and base.

    TensorFlow is imported only when a network or a graph is built from it.
    """

    family: Family
    config: ConfigT
    assets: Assets
    base: Base | None = None
    defaults: Mapping[str, Any] = field(default_factory=dict)  # from `with_defaults`, never saved

    @functools.cached_property
    def tasks(self) -> Mapping[str, Task]:
        """Return the family's tasks, adapted to this model's config and option defaults."""
        return {
            name: replace(
                self.family.adapt(task, self.config),
                options=task.options.with_defaults(self.config.task_defaults(name)).with_defaults(
                    task.options.pick(self.defaults)
                ),
            )
            for name, task in self.family.tasks.items()
        }

    @property
    def has_int8(self) -> bool:
        """Say whether the model can run in int8, in which only a base's matrices are quantised."""
        return self.family.has_int8 and bool(getattr(self.config, "base", None))

    @functools.cached_property
    def token_bytes(self) -> Sequence[bytes | str]:
        """Return the family's `token_bytes` for this model, which are none if it takes no ids."""
        return self.family.token_bytes(self.assets)

    def with_defaults(self, options: Mapping[str, Any]) -> ModelSpec[ConfigT]:
        """Return a spec in which `options` are the defaults of each task that has them.

        They are validated now, so a file that one names is read only once.
        """
        parsed = dict(self.defaults)
        for name in options:
            if name not in self.family.option_names:
                raise unknown_name("option", name, self.family.option_names)
        for task in self.tasks.values():
            if given := task.options.pick(options):
                values = task.options.parse(given)
                parsed |= {name: getattr(values, name) for name in given}
        return replace(self, defaults=parsed) if options else self

    def task(self, name: str | None = None) -> Task:
        """Return the task called `name`, or the default task."""
        if name is None:
            return next(iter(self.tasks.values()))
        if name not in self.tasks:
            raise unknown_name("task", name, self.tasks)
        return self.tasks[name]

    def network(self, weights: Weights | None = None) -> keras.Model:
        """Build the Keras network with `weights`, or untrained if there are none.

        Weights that are not given come from the pretrained base, which is fetched only if needed.
        """
        require_tensorflow("A Keras network")
        network = self.family.module("network").build_network(self.config, self.assets)
        if weights is not None:
            set_weights(network, weights)
        if len(weights or {}) < len(network.weights) and (base := self.family.read_base(self)):
            set_base_weights(network, base, skip=weights or {})
        return network

    def functions(self, network: keras.Model) -> dict[str, Function]:
        """Return the model's arithmetic by name, as TensorFlow code that calls `network`."""
        return self.family.module("functions").build_functions(self.config, self.assets, network)

    def signatures(self, backend: Backend) -> dict[str, Signature]:
        """Return the model's signatures by name, which go from strings to answers on `backend`."""
        return self.family.module("signatures").build_signatures(self.config, self.assets, backend)

    def trace(self, network: keras.Model) -> TensorFlowEngine:
        """Trace the signatures into TensorFlow graphs that share the variables of `network`."""
        from zoo.runtime.tensorflow_engine import TensorFlowBackend, TensorFlowEngine

        backend = TensorFlowBackend(self.functions(network))
        return TensorFlowEngine(self.signatures(backend), backend)


def get_family(name: str) -> Family:
    """Import and return the family called `name`, or raise a `ZooError` if there is none."""
    if name not in FAMILIES:
        raise unknown_name("family", name, FAMILIES)
    return importlib.import_module(f"zoo.models.{FAMILIES[name]}").FAMILY
