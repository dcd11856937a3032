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
from zoo.export.foreign import find_format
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
        """Run a task, and return one result dictionary for each input, in order.

        Args:
            inputs: A list or other iterable of inputs, or a DataFrame with one input per row.
            task: The task's name. The default is the family's first task.
            **options: The task's options. For a DataFrame, `column` names the column to read, or
                two columns for pairs.
        """
        chosen_task = self.spec.task(task)
        if is_dataframe(inputs):
            inputs = self._inputs_from_dataframe(chosen_task, inputs, options.pop("column", ()))
        return self.run(chosen_task, inputs, chosen_task.options.parse(options))

    def _inputs_from_dataframe(self, task: Task, frame: Any, column: Any) -> list[Any]:
        columns = list(map(str, column if isinstance(column, list | tuple) else [column]))
        return dataframe_inputs(task, frame, columns, self.spec.config.input_columns())

    def run(self, task: Task, inputs: Iterable[Any], options: Settings) -> list[Result]:
        """Validate the inputs and run `task` on them in batches, with already parsed `options`."""
        checked = check_inputs(task, inputs)
        with translate_graph_errors():
            return in_batches(
                task, checked, lambda batch: task.run(self.signatures, batch, options)
            )

    def stream(self, item: Any, task: str | None = None, **options: Any) -> Iterator[str]:
        """Yield the text generated for one input, piece by piece.

        The arguments are those of `Model.stream`, without `runtime`.
        """
        chosen_task = self.spec.task(task)
        if chosen_task.stream is None:
            raise ZooError("Only a task that generates text can be streamed.")
        checked = check_input(chosen_task, item, "The input")
        with translate_graph_errors():
            yield from chosen_task.stream(
                self.signatures, checked, chosen_task.options.parse(options)
            )


class Model(Predictor):
    """A trained model, as `zoo.load` returns it.

    Each of its tasks is also a method: `model.segment(texts)` is `model.predict(texts, "segment")`.
    All of them run the model's export, which is created if it is missing or out of date.

    Args:
        folder: The opened model folder.
        runtime: The default runtime for predictions, as in `zoo.load`.

    Example:
        model = zoo.load("segmenter-zh")
        model.segment(["今天天气很好"])
        model.network.summary()
    """

    def __init__(self, folder: ModelFolder, runtime: Runtime = "float32") -> None:
        check_runtime(folder.spec.family, runtime)
        self.folder, self.runtime = folder, runtime
        self.name = folder.name
        self.export_path = current_export(folder, runtime)
        self._export = load_export(folder.manifest, self.export_path, runtime)  # owns the variables
        self._other_runtimes: dict[Runtime, Model] = {}
        super().__init__(folder.spec, self._export.signatures)

    def predict(
        self, inputs: Iterable[Any], task: str | None = None, **options: Any
    ) -> list[Result]:
        """Run a task, and return one result dictionary for each input, in order.

        Args:
            inputs: A list or other iterable of inputs, or a DataFrame with one input per row.
            task: The task's name. The default is the family's first task.
            **options: The task's options. `runtime` picks another runtime for this call. For a
                DataFrame, `column` names the column to read, or two columns for pairs.

        Example:
            zoo.load("segmenter-zh").predict(["今天天气很好"])[0]["words"]
        """
        runtime, options = split_runtime(options, self.runtime)
        return Predictor.predict(self.on(runtime), inputs, task, **options)

    def stream(self, item: Any, task: str | None = None, **options: Any) -> Iterator[str]:
        """Yield the text generated for one input, piece by piece. Work stops when iteration does.

        Args:
            item: One input, such as a prompt.
            task: The name of a task that generates text. The default is the family's first task.
            **options: The task's options, and `runtime`, as in `predict`.

        Example:
            for piece in zoo.load("gpt2-imdb").stream("This film", max_new_tokens=20):
                print(piece, end="")
        """
        runtime, options = split_runtime(options, self.runtime)
        return Predictor.stream(self.on(runtime), item, task, **options)

    def on(self, runtime: Runtime) -> Model:
        """Return the same model on `runtime`. Each runtime is loaded only once."""
        if runtime != self.runtime and runtime not in self._other_runtimes:
            self._other_runtimes[runtime] = Model(self.folder, runtime)
        return self._other_runtimes.get(runtime, self)

    @functools.cached_property
    def network(self) -> keras.Model:
        """Load the trained Keras model. Changing it does not change this object's answers."""
        return self.folder.network()

    def preprocess(self, inputs: Iterable[Any]) -> Any:
        """Return the tensors that `network` takes for a list of inputs, padded on the right.

        Args:
            inputs: One or more inputs of the default task, or a DataFrame of them.

        Example:
            logits = model.network(model.preprocess(["今天天气很好"]))
        """
        task = self.spec.task()
        inputs = self._inputs_from_dataframe(task, inputs, ()) if is_dataframe(inputs) else inputs
        if not (checked := check_inputs(task, inputs)):
            raise ZooError("Give at least one input.")
        return self._preprocessor(checked)

    @functools.cached_property
    def _preprocessor(self) -> Callable[[list[Any]], Any]:
        module = self.spec.family.module("signatures")
        return module.build_preprocessor(self.spec.config, self.spec.assets)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model folder from the present weights of `network`.

        The card keeps the credits and terms of the model's data, but none of its earlier figures.

        Args:
            path: A new or empty folder, or a model folder that is not a training run.

        Example:
            model.save("runs/mine")
            reloaded = zoo.load("runs/mine")
        """
        card, own_paths = self._card_and_own_paths()
        save_network(Path(path).expanduser(), self.spec, self.network, own_paths, card)

    def to_keras_nlp(self) -> keras.Model:
        """Return a keras-nlp model with a copy of `network`'s present weights, adapters merged."""
        return find_format(self.spec.family, "keras-nlp").convert(self.spec, self.network)

    def _card_and_own_paths(self) -> tuple[CardText, Collection[str]]:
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

    def _card_and_own_paths(self) -> tuple[CardText, Collection[str]]:
        return self._card, self._own_paths

    def __getattr__(self, name: str) -> Any:
        if name in ("folder", "export_path"):
            raise ZooError("This needs a saved model. Call model.save(path), and use that folder.")
        if name != "signatures":
            return super().__getattr__(name)
        self.signatures = self.spec.graph(self.network).signatures  # tracing takes seconds
        return self.signatures


def load(model: str | os.PathLike[str] | keras.Model, *, runtime: Runtime = "float32") -> Model:
    """Load a model for prediction.

    Args:
        model: A shipped model's name, a model folder's path, or a GPT-2: a checkpoint such as
            hf://owner/name, a keras-nlp preset's name or a keras-nlp object.
        runtime: How predictions are computed: "float32", or "int8" for the quantised export of a
            family that has one.

    Example:
        zoo.load("gpt2-imdb").generate(["This film"], max_new_tokens=20)
    """
    return Model(open_folder(model), RuntimeOptions.parse({"runtime": runtime}).runtime)


def build(family: str, **settings: Any) -> keras.Model:
    """Return an untrained Keras network, with vocabularies as large as its settings allow.

    Args:
        family: A family's name, such as "segmenter".
        **settings: Settings of that family, which override its defaults.

    Example:
        zoo.build("segmenter", architecture="stacked").summary()
    """
    model_family = get_family(family)
    return ModelSpec(model_family, model_family.config.parse(settings), {}).network()


@contextmanager
def translate_graph_errors() -> Iterator[None]:
    """Report a failed `tf.Assert`, which is how a graph refuses its input, as a user's mistake."""
    import tensorflow as tf

    try:
        yield
    except tf.errors.InvalidArgumentError as error:
        if match := re.search(r"assertion failed: \[(.*)\]", error.message):
            raise ZooError(match[1]) from None
        raise
