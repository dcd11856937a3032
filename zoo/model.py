"""The Python interface: lists of inputs in, lists of results out."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zoo.errors import ZooError
from zoo.export.saved_model import current_export, load_export
from zoo.family import ModelSpec, Result, Signatures, Task, get_family
from zoo.inputs import check_input, check_inputs, dataframe_inputs, is_dataframe
from zoo.runtime.batching import in_batches
from zoo.runtime.options import Runtime, RuntimeOptions, check_runtime, split_runtime
from zoo.settings import Settings
from zoo.storage.folder import ModelFolder, open_folder
from zoo.storage.manifest import CardText
from zoo.storage.saving import save_network
from zoo.storage.weights import own_weights

if TYPE_CHECKING:
    import keras


class Predictor:
    """Runs a family's tasks on a set of signatures: an export's, or a network's in training."""

    def __init__(self, spec: ModelSpec, signatures: Signatures) -> None:
        self.spec = spec
        self.signatures = signatures

    @staticmethod
    def on_network(spec: ModelSpec, network: keras.Model) -> Predictor:
        """Return a predictor that answers from the present weights of `network`."""
        return Predictor(spec, spec.graph(network).signatures)

    def predict(
        self, inputs: Iterable[Any], task: str | None = None, **options: Any
    ) -> list[Result]:
        """One result for each input, in order. Options are the task's settings.

        A DataFrame's inputs are its rows. `column` names the column to read, or two for pairs.
        """
        declared = self.spec.task(task)
        if is_dataframe(inputs):
            inputs = self._rows(declared, inputs, options.pop("column", ()))
        return self.run(declared, inputs, declared.options.parse(options))

    def _rows(self, task: Task, frame: Any, column: Any) -> list[Any]:
        named = list(map(str, column if isinstance(column, list | tuple) else [column]))
        return dataframe_inputs(task, frame, named, self.spec.config.input_columns())

    def run(self, task: Task, inputs: Iterable[Any], options: Settings) -> list[Result]:
        checked = check_inputs(task, inputs)
        with translate_graph_errors():
            return in_batches(
                task, checked, lambda batch: task.run(self.signatures, batch, options)
            )

    def stream(self, item: Any, task: str | None = None, **options: Any) -> Iterator[str]:
        """A generated text for one input, piece by piece. Work stops when iteration does."""
        declared = self.spec.task(task)
        if declared.stream is None:
            raise ZooError("Only a task that generates text can be streamed.")
        checked = check_input(declared, item, "The input")
        with translate_graph_errors():
            yield from declared.stream(self.signatures, checked, declared.options.parse(options))


class Model(Predictor):
    """A trained model. Each of its tasks is a method, and all of them call its export."""

    def __init__(self, folder: ModelFolder, runtime: Runtime = "float32") -> None:
        check_runtime(folder.spec.family, runtime)
        self.folder, self.runtime = folder, runtime
        self.name = folder.name
        self.export_path = current_export(folder, runtime)
        self._export = load_export(folder.manifest, self.export_path, runtime)  # owns the variables
        self._others: dict[Runtime, Model] = {}
        super().__init__(folder.spec, self._export.signatures)

    def predict(
        self, inputs: Iterable[Any], task: str | None = None, **options: Any
    ) -> list[Result]:
        runtime, options = split_runtime(options, self.runtime)
        return Predictor.predict(self.on(runtime), inputs, task, **options)

    def stream(self, item: Any, task: str | None = None, **options: Any) -> Iterator[str]:
        runtime, options = split_runtime(options, self.runtime)
        return Predictor.stream(self.on(runtime), item, task, **options)

    def on(self, runtime: Runtime) -> Model:
        """The same model on `runtime`, which is loaded once."""
        if runtime != self.runtime and runtime not in self._others:
            self._others[runtime] = Model(self.folder, runtime)
        return self._others.get(runtime, self)

    @functools.cached_property
    def network(self) -> keras.Model:
        """The trained Keras model. Changing it does not change this object's answers."""
        return self.folder.network()

    def preprocess(self, inputs: Iterable[Any]) -> Any:
        """Return the tensors that `network` takes for a list of inputs, padded on the right."""
        task = self.spec.task()
        inputs = self._rows(task, inputs, ()) if is_dataframe(inputs) else inputs
        if not (checked := check_inputs(task, inputs)):
            raise ZooError("Give at least one input.")
        return self._preprocessor(checked)

    @functools.cached_property
    def _preprocessor(self) -> Callable[[list[Any]], Any]:
        module = self.spec.family.module("signatures")
        return module.build_preprocessor(self.spec.config, self.spec.assets)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model folder from the present weights of `network`.

        `path` must be new, empty, or a model folder that is not a training run. The card keeps
        the credits and terms of the model's data, but none of its earlier figures.
        """
        card, own_paths = self._origin()
        save_network(Path(path).expanduser(), self.spec, self.network, own_paths, card)

    def _origin(self) -> tuple[CardText, Collection[str]]:
        """Return the text for the card, and the paths of the weights that the base lacks."""
        manifest = self.folder.manifest
        recipe = f"Saved from the network of `{self.name}`."
        card = CardText(data=manifest.data, terms=manifest.terms, recipe=recipe)
        return card, self.folder.weights().keys()

    def __getattr__(self, name: str) -> Callable[..., list[Result]]:
        tasks = self.spec.family.tasks if "spec" in vars(self) else {}
        if name not in tasks:
            raise AttributeError(f"The model has no {name!r}. Its tasks: {', '.join(tasks)}.")
        return functools.partial(self.predict, task=name)

    def __repr__(self) -> str:
        return f"<zoo.Model {self.name}: {', '.join(self.spec.family.tasks)}>"


class UnsavedModel(Model):
    """A model from `training.create`. It answers from its network's present weights."""

    def __init__(self, spec: ModelSpec, network: keras.Model, card: CardText) -> None:
        self.spec, self.network, self.name, self.runtime = (
            spec,
            network,
            spec.family.name,
            "float32",
        )
        self._card, self._own_paths = card, [weight.path for weight in own_weights(network)]

    def on(self, runtime: Runtime) -> Model:
        return self if runtime == self.runtime else Model(self.folder, runtime)

    def _origin(self) -> tuple[CardText, Collection[str]]:
        return self._card, self._own_paths

    def __getattr__(self, name: str) -> Any:
        if name in ("folder", "export_path"):
            raise ZooError("This needs a saved model. Call model.save(path), and use that folder.")
        if name != "signatures":
            return super().__getattr__(name)
        self.signatures = self.spec.graph(self.network).signatures  # tracing takes seconds
        return self.signatures


def load(model: str | os.PathLike[str], *, runtime: Runtime = "float32") -> Model:
    """Load a shipped model by name, a model folder by path, or hf://owner/name for GPT-2."""
    return Model(open_folder(model), RuntimeOptions.parse({"runtime": runtime}).runtime)


def build(family: str, **settings: Any) -> keras.Model:
    """An untrained network, with vocabularies as large as its settings allow."""
    declared = get_family(family)
    return ModelSpec(declared, declared.config.parse(settings), {}).network()


@contextmanager
def translate_graph_errors() -> Iterator[None]:
    """Report a failed `tf.Assert`, which is how a graph refuses its input, as a user's mistake."""
    import tensorflow as tf

    try:
        yield
    except tf.errors.InvalidArgumentError as error:
        if found := re.search(r"assertion failed: \[(.*)\]", error.message):
            raise ZooError(found[1]) from None
        raise
