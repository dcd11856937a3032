"""The Python interface: lists of inputs in, lists of results out."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zoo.decoding.stream import TextStream
from zoo.errors import ZooError
from zoo.export.foreign import find_format
from zoo.export.homes import is_shipped
from zoo.export.onnx_export import ExportedGraphs
from zoo.export.onnx_graphs import FolderGraphs
from zoo.export.saved_model import matching_exports
from zoo.family import ModelSpec, Result, Task, get_family
from zoo.inputs import check_input, check_inputs, dataframe_inputs, is_dataframe
from zoo.runtime.batching import in_batches
from zoo.runtime.engine import Engine, require_tensorflow
from zoo.runtime.options import Runtime, split_runtime
from zoo.settings import Settings
from zoo.storage.folder import ModelFolder, OnnxManifest, open_folder
from zoo.storage.manifest import CardText
from zoo.storage.saving import save_network
from zoo.storage.weights import own_weights

if TYPE_CHECKING:
    import keras

MAX_THREADS = 1024


class Predictor:
    """Runs a family's tasks on an engine, which holds a saved model or a network in training."""

    def __init__(self, spec: ModelSpec, signatures: Engine) -> None:
        self.spec = spec
        self.signatures = signatures

    @staticmethod
    def on_network(spec: ModelSpec, network: keras.Model) -> Predictor:
        """Return a predictor that answers from the present weights of `network`."""
        return Predictor(spec, spec.trace(network))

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
        return in_batches(task, checked, lambda batch: task.run(self.signatures, batch, options))

    def stream(self, item: Any, task: str | None = None, **options: Any) -> TextStream:
        """Yield the text generated for one input, piece by piece.

        The arguments are those of `Model.stream`, without `runtime`.
        """
        chosen_task = self.spec.task(task)
        if chosen_task.stream is None:
            raise ZooError("Only a task that generates text can be streamed.")
        checked = check_input(chosen_task, item, "The input")
        parsed = chosen_task.options.parse(options)
        return TextStream(chosen_task.stream(self.signatures, checked, parsed))


class Model(Predictor):
    """A trained model, as `zoo.load` returns it.

    Each of its tasks is also a method: `model.segment(texts)` is `model.predict(texts, "segment")`.
    A model can be pickled, and used from threads and in a forked child.

    Args:
        folder: The opened model folder.
        runtime: The default runtime for predictions, as in `zoo.load`.
        threads: The most threads that one call may use.
        defaults: Default values for its tasks' options, as in `zoo.load`.

    Example:
        model = zoo.load("segmenter-zh")
        model.segment(["今天天气很好"])
        model.network.summary()
    """

    def __init__(
        self,
        folder: ModelFolder,
        runtime: Runtime | None = None,
        threads: int | None = None,
        defaults: Mapping[str, Any] | None = None,
    ) -> None:
        runtime, spec = folder.choose_runtime(runtime), folder.spec.with_defaults(defaults or {})
        self.folder, self.name, self.runtime, self.threads = folder, folder.name, runtime, threads
        self._weights_stamp = folder.weights_stamp()
        self._other_runtimes: dict[Runtime, Model] = {}
        super().__init__(spec, self._load_engine())

    def _load_engine(self) -> Engine:
        if self.runtime == "savedmodel":
            require_tensorflow("A SavedModel")
            from zoo.runtime.tensorflow_engine import check_not_forked, load_saved_model

            check_not_forked()  # before building an export, which would hang too
            return load_saved_model(self.export_path, self.folder.manifest.needs_tensorflow_text)
        from zoo.runtime.onnx_engine import OnnxEngine

        folder = self.folder
        if isinstance(folder.manifest, OnnxManifest):
            return OnnxEngine(
                folder.spec, ExportedGraphs(folder.path, folder.manifest), self.threads
            )
        return OnnxEngine(folder.spec, FolderGraphs(folder, self.runtime), self.threads)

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
        runtime, options = split_runtime(options)
        return Predictor.predict(self.on(runtime or self.runtime), inputs, task, **options)

    def stream(self, item: Any, task: str | None = None, **options: Any) -> TextStream:
        """Yield the text generated for one input, piece by piece. Work stops when iteration does.

        Afterwards, the iterator's `finish_reasons` says why the text ended.

        Args:
            item: One input, such as a prompt.
            task: The name of a task that generates text. The default is the family's first task.
            **options: The task's options, and `runtime`, as in `predict`.

        Example:
            for piece in zoo.load("gpt2-imdb").stream("This film", max_new_tokens=20):
                print(piece, end="")
        """
        runtime, options = split_runtime(options)
        return Predictor.stream(self.on(runtime or self.runtime), item, task, **options)

    def on(self, runtime: Runtime) -> Model:
        """Return the same model on `runtime`. Each runtime is loaded only once."""
        if runtime != self.runtime and runtime not in self._other_runtimes:
            folder, defaults = self._unchanged_folder(), self.spec.defaults
            self._other_runtimes[runtime] = Model(folder, runtime, self.threads, defaults)
        return self._other_runtimes.get(runtime, self)

    def without_defaults(self) -> Model:
        """Return the model on the same engine, without the options that it was loaded with."""
        if not self.spec.defaults:
            return self
        plain = object.__new__(Model)  # `copy` would load it again
        vars(plain).update(vars(self), spec=replace(self.spec, defaults={}), _other_runtimes={})
        return plain

    def _unchanged_folder(self) -> ModelFolder:
        """Return the folder, unless its weights may no longer match the vocabularies in memory."""
        folder = self.folder
        if folder.weights_stamp() != self._weights_stamp:
            raise ZooError(f"{folder.path} has changed since the model was loaded. Load it again.")
        return folder

    @functools.cached_property
    def export_path(self) -> Path:
        """Return the path of the model's SavedModel, which is built if none is current."""
        return matching_exports(self._unchanged_folder())[0]

    @functools.cached_property
    def network(self) -> keras.Model:
        """Load the trained Keras model. Changing it does not change this object's answers."""
        return self._unchanged_folder().network()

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
        require_tensorflow("Preprocessing for the Keras network")
        from zoo.runtime.tensorflow_engine import TensorFlowBackend

        module = self.spec.family.module("signatures")
        return module.build_preprocessor(self.spec.config, self.spec.assets, TensorFlowBackend())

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

    def __reduce__(self) -> tuple[Any, ...]:
        # A shipped model goes by its name, which another install of Text Zoo knows too.
        model = self.name if is_shipped(self.folder) else self.folder.path
        return _unpickle, (model, self.runtime, self.threads, self.spec.defaults)

    def __repr__(self) -> str:
        return f"<zoo.Model {self.name}: {', '.join(self.spec.family.tasks)}>"


class UnsavedModel(Model):
    """A model from `training.create`. It answers from its network's present weights."""

    def __init__(self, spec: ModelSpec, network: keras.Model, card: CardText) -> None:
        self.spec, self.network, self.name = spec, network, spec.family.name
        self.runtime, self.threads = "float32", None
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
        self.signatures = self.spec.trace(self.network)  # tracing takes seconds
        return self.signatures


def load(
    model: str | os.PathLike[str] | keras.Model,
    *,
    runtime: Runtime | None = None,
    threads: int | None = None,
    **options: Any,
) -> Model:
    """Load a model for prediction.

    Args:
        model: A shipped model's name, a model folder's path, or a GPT-2: a checkpoint such as
            hf://owner/name, a keras-nlp preset's name or a keras-nlp object.
        runtime: "float32" or, for a transformer, "int8", which both run on ONNX Runtime, or
            "savedmodel", which runs on TensorFlow. The default is "float32", except in an int8
            export.
        threads: The most threads that one call may use on ONNX Runtime. The default is one for
            each core, up to eight.
        **options: Task options, which become the defaults of each task that has them. A call's own
            options override them. A file that one names is read now, and not again.

    Example:
        zoo.load("segmenter-zh", mode="search", user_words=["燕麦拿铁"]).segment(["来杯燕麦拿铁"])
        zoo.load("gpt2-imdb").generate(["This film"], max_new_tokens=20)
    """
    runtime, _ = split_runtime({"runtime": runtime})
    if threads is not None and not (type(threads) is int and 1 <= threads <= MAX_THREADS):
        raise ZooError(f"threads must be a whole number from 1 to {MAX_THREADS}.")
    if threads and runtime == "savedmodel":
        raise ZooError(
            "TensorFlow's threads belong to the process. Set them with tf.config.threading."
        )
    return Model(open_folder(model), runtime, threads, options)


def _unpickle(model: str | Path, *arguments: Any) -> Model:
    return Model(open_folder(model), *arguments)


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
