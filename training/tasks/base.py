"""`TrainingTask`, the class through which a family tells the runner how it learns."""

from __future__ import annotations

import importlib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic

from typing_extensions import TypeVar

from training.data.sources import Data, random_split, read_examples
from training.evaluation.report import Explanation, Report
from zoo.family import FAMILIES, Family, ModelSpec, Result
from zoo.io.columns import by_position
from zoo.model import Model, Predictor
from zoo.notes import format_counts
from zoo.settings import Config, Settings, TableOptions
from zoo.storage.manifest import CardText, MetricValue
from zoo.storage.weights import Weights
from zoo.tokenizers.settings import TOKENIZER_SETTINGS

if TYPE_CHECKING:
    import keras

    from training.data.pipelines import Batches
    from training.engine.objective import Objective

# A saved run records a hash of each example's repr. So the repr must show all that the example
# holds, and renaming an example's class or fields would stop saved runs from resuming.
Example = TypeVar("Example", bound=Hashable, default=Any)
ConfigT = TypeVar("ConfigT", bound=Config, default=Any)
BatchesT = TypeVar("BatchesT", bound="Batches", default=Any)
T = TypeVar("T")


class TrainingTask(ABC, Generic[Example, ConfigT, BatchesT]):
    """How one family learns. The methods are in the order in which the runner calls them.

    A family's module in `training/tasks/` subclasses this, and names the subclass `TASK`.
    """

    unit = "example"  # what the data report calls each of `texts`
    fine_tuning_defaults: Mapping[str, Any] = {}  # settings whose defaults differ under --from
    custom_defaults: Mapping[str, Any] = {}  # those that differ in `training.create`
    # The earlier credits and terms of shipped models, for the runs that began --from those.
    replaced_models: Mapping[str, CardText] = {}
    evaluation_options: type[Settings] = TableOptions
    evaluation_defaults: Mapping[str, Any] = {}  # override how the model's own data was read
    evaluation_method: str  # how `evaluate` computes its metrics, for the model card
    higher_is_better = True  # whether a higher value of `metric` is better

    # From files to examples

    @abstractmethod
    def read_file(self, path: Path, encoding: str, config: ConfigT) -> Sequence[Example]:
        """Read the examples in one file."""

    @abstractmethod
    def read_items(self, items: Sequence[Any], config: ConfigT) -> Sequence[Example]:
        """Convert the items of a list, or the rows of a DataFrame or a tf.data.Dataset."""

    def read_folder(
        self, folder: Path, files: Sequence[Path], encoding: str, config: ConfigT
    ) -> Sequence[Example] | None:
        """Read a folder whose layout has a meaning. None means that each file is read alone."""
        return None

    def load(
        self, data: Data, encoding: str, config: ConfigT, splits: Sequence[str] = ("train",)
    ) -> tuple[list[Example], list[str]]:
        """Return the examples in `data`, and the names of their sources.

        A tfds: name without a split takes the first of `splits` that the data set has.
        """
        return read_examples(
            data,
            lambda path: self.read_file(path, encoding, config),
            lambda items: self.read_items(
                items if config.header else list(map(by_position, items)), config
            ),
            lambda folder, files: self.read_folder(folder, files, encoding, config),
            splits,
        )

    def validation_config(self, examples: Sequence[Example], config: ConfigT) -> ConfigT:
        """Return the settings by which other data is read in the same way as `examples` were."""
        return config

    def prepare_validation(
        self, examples: Sequence[Example], validation: Sequence[Example]
    ) -> Sequence[Example]:
        """Return those of the given `validation` examples that training can be measured on."""
        return validation

    def split(
        self, examples: Sequence[Example], config: ConfigT
    ) -> tuple[list[Example], list[Example]]:
        """Divide the examples into training and validation data."""
        return random_split(examples, config)

    def check(
        self,
        examples: Sequence[Example],
        validation: Sequence[Example],
        config: ConfigT,
        source: ModelSpec[ConfigT] | None,
    ) -> None:
        """Raise a `ZooError` if the data cannot be learnt from. Nothing has been downloaded yet."""

    def describe(self, examples: Sequence[Example]) -> str:
        """Summarise the examples for the data report, as in "20 sentences, 310 words"."""
        return format_counts(**{self.unit: len(examples)})

    def texts(self, examples: Sequence[Example]) -> Iterable[str]:
        """Yield the texts whose lengths and overlap the data report shows."""
        return map(str, examples)

    # From a teacher's answers to examples. A family that can be a student defines the first.

    def examples_from_teacher(
        self, inputs: Sequence[Any], results: Sequence[Result]
    ) -> Sequence[Example]:
        """Turn inputs and a teacher's results for them into examples."""
        raise NotImplementedError

    def teacher_options(self, teacher: ModelSpec[ConfigT], config: ConfigT) -> Mapping[str, Any]:
        """Return the task options with which the teacher labels for a student of `config`."""
        return {}

    def condense_answer(self, result: Result) -> Result:
        """Return as much of a teacher's result as is saved and given to `examples_from_teacher`."""
        return result

    def student_defaults(
        self, teacher: ModelSpec[ConfigT], given: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        """Return the settings whose defaults differ under --teacher, beside those `given`."""
        return {}

    # From examples to a model

    def inherited_settings(self, source: ConfigT) -> Mapping[str, Any]:
        """Return the settings of the --from model that become defaults, beyond structural ones."""
        return {}

    @abstractmethod
    def create_spec(self, examples: Sequence[Example], config: ConfigT) -> ModelSpec[ConfigT]:
        """Learn a new model's vocabularies, and fill in the settings that the data decides."""

    def extend_spec(
        self, examples: Sequence[Example], config: ConfigT, source: ModelSpec[ConfigT]
    ) -> ModelSpec[ConfigT]:
        """Adapt the spec of the --from model to this run. By default it keeps its vocabularies."""
        return replace(source, config=config)

    def legacy_spec(
        self,
        spec: ModelSpec[ConfigT],
        examples: Sequence[Example],
        source: ModelSpec[ConfigT] | None,
    ) -> ModelSpec[ConfigT]:
        """Return `spec` with the assets that release 0.3.0 made, to resume one of its runs."""
        return replace(
            spec, assets={k: v for k, v in spec.assets.items() if k != TOKENIZER_SETTINGS}
        )

    def transfer_weights(
        self, weights: Weights, source: ModelSpec[ConfigT], spec: ModelSpec[ConfigT]
    ) -> Weights:
        """Make the weights of the --from model fit `spec`."""
        return weights

    # From examples to the loss

    @abstractmethod
    def batches(
        self, examples: Sequence[Example], spec: ModelSpec[ConfigT], training: bool
    ) -> BatchesT:
        """Encode the examples, with any augmentation if they are for `training`."""

    def precompute(self, network: keras.Model, config: ConfigT, batches: BatchesT) -> BatchesT:
        """Return batches in which any frozen part of the forward pass is already computed."""
        return batches

    def initialize(
        self,
        network: keras.Model,
        spec: ModelSpec[ConfigT],
        examples: Sequence[Example],
        batches: BatchesT,
    ) -> None:
        """Set those of a new network's weights that come from the data or pretrained vectors."""

    def initialize_additions(
        self, network: keras.Model, spec: ModelSpec[ConfigT], batches: BatchesT
    ) -> None:
        """Set from the data those weights for which the --from model had no values."""

    @abstractmethod
    def objective(self, network: keras.Model, config: ConfigT, batches: BatchesT) -> Objective:
        """Wrap the network with its losses. `batches` are the training batches."""

    # Evaluation

    @abstractmethod
    def metric(self, config: ConfigT) -> str:
        """Name the value of `evaluate`'s report that picks the best epoch."""

    @abstractmethod
    def evaluate(self, model: Predictor, examples: Sequence[Example], options: Any) -> Report:
        """Score a model through its signatures. `options` are of the type `evaluation_options`."""

    def metric_from_loss(self, loss: float, config: ConfigT) -> float | None:
        """Return the metric if it follows from the validation loss, which saves a second pass."""
        return None

    def validate(
        self, network: keras.Model, model: Predictor, examples: Sequence[Example]
    ) -> dict[str, MetricValue]:
        """Measure the network after an epoch. `model` runs on the network's own variables.

        A family may also fit here what it takes from validation data, such as a threshold.
        """
        return self.evaluate(model, examples, self.evaluation_options()).values

    def calibrate(
        self, network: keras.Model, model: Predictor, examples: Sequence[Example]
    ) -> None:
        """Fit on validation data what needs fitting only once, to the epoch that is kept."""

    def final_fit(
        self, model: Model, examples: Sequence[Example], held_out: Sequence[Example]
    ) -> Weights | None:
        """Return weights that have also learnt from the held-out examples, or None to do without.

        This comes after the model has been measured on them.
        """
        return None

    def samples(self, model: Predictor, examples: Sequence[Example]) -> list[dict[str, str]]:
        """Return a few predictions, as the rows of a table for TensorBoard."""
        texts = pick_samples(list(self.texts(examples)))
        answers = map(model.spec.task().show, model.predict(texts))
        return [{"text": t, "predicted": a} for t, a in zip(texts, answers, strict=True)]

    def explain_input(self, model: Model, item: Any) -> Explanation:
        """Analyse the model's answer to one input of its default task, for `zoo explain`."""
        raise NotImplementedError

    def explain_data(self, model: Model, examples: Sequence[Example]) -> Explanation:
        """Analyse the model on a data set, for `zoo explain --data`."""
        raise NotImplementedError


def supports(task: TrainingTask, method: str) -> bool:
    """Tell whether the task defines one of the methods that a family may leave out."""
    return getattr(type(task), method) is not getattr(TrainingTask, method)


def pick_samples(examples: Sequence[T]) -> Sequence[T]:
    """Return up to six examples, evenly spaced."""
    return examples[:: -(-len(examples) // 6)]


def get_training_task(family: Family) -> TrainingTask:
    """Return a new instance of the family's task."""
    return importlib.import_module(f"training.tasks.{FAMILIES[family.name]}").TASK()
