"""What a family tells the runner. Each module or folder here defines a `CURRICULUM`."""

import importlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras

from training.objective import Objective
from training.pipelines import Batches
from training.readers.sources import Data, hold_out, read_examples
from zoo.columns import by_position
from zoo.family import FAMILIES, Blueprint, Family
from zoo.files import write_atomically
from zoo.manifest import Figure
from zoo.model import Model, Predictor
from zoo.settings import Config, Settings
from zoo.weights import Weights

Example = Any  # a family's own hashable value, with a repr that says all it holds
Examples = Sequence[Example]


@dataclass(frozen=True)
class Report:
    values: dict[str, Figure]
    details: list[dict[str, Any]] = field(default_factory=list)  # errors, per-class rows and such
    pictures: Mapping[str, Callable[[], bytes]] = field(default_factory=dict)  # by file name

    def draw(self, folder: Path) -> list[Path]:
        for name, draw in self.pictures.items():
            folder.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / name, draw())
        return [folder / name for name in self.pictures]


@dataclass(frozen=True)
class Explanation:
    values: dict[str, Any]
    pictures: dict[str, bytes]  # by file name


@dataclass(frozen=True, kw_only=True)
class Curriculum:
    # Data. These take the config as their last argument; `read` takes the encoding before it.
    read: Callable[[Path, str, Any], Iterable[Example]]
    example: Callable[[Any, Any], Example]  # from an item of a list, DataFrame or tf.data.Dataset
    assemble: Callable[[Sequence[Any]], Examples] = list  # if an example can span several rows
    split: Callable[[Examples, Any], tuple[Examples, Examples]] = hold_out
    # The examples in a folder's files, if they are not simply each file's own.
    read_together: Callable[[Path, list[Path], str, Any], Examples | None] = lambda *_: None
    describe: Callable[[Examples], str]
    # The `unit`s whose lengths are reported, and that validation should not share with training.
    texts: Callable[[Examples], Iterable[str]]
    unit: str
    # Refuses training and validation examples, before anything is downloaded.
    check: Callable[[Examples, Examples, Any, Blueprint | None], None] = lambda *_: None

    # Training. `prepare` learns the vocabularies, or adapts those of the model given as --from,
    # and returns the blueprint with a function that puts pretrained values into its network.
    prepare: Callable[
        [Examples, Any, Blueprint | None], tuple[Blueprint, Callable[[keras.Model], None]]
    ]
    # `prepare` as release 0.3.0 did it, with sensitive words kept, to resume that release's runs.
    prepare_unredacted: Callable[[Examples, Any, Blueprint | None], Any] | None = None
    fine_tuning: Mapping[str, Any] = field(default_factory=dict)  # other defaults under --from
    inherited: Callable[[Any], Mapping[str, Any]] = lambda config: {}  # and those from its config
    # The weights of --from, with its blueprint, to weights that fit the new blueprint.
    carry_over: Callable[[Weights, Blueprint, Blueprint], Weights] = lambda weights, *_: weights
    batches: Callable[[Examples, Blueprint, bool], Batches]  # True for training, not validation
    # These take the network, the config and batches. `precompute` does once what no step changes,
    # and `adapt_network` fits a new network to the training batches before the first step.
    precompute: Callable[[keras.Model, Any, Any], Batches] = lambda network, config, data: data
    adapt_network: Callable[[keras.Model, Any, Any], None] = lambda network, config, data: None
    objective: Callable[[keras.Model, Any, Any], Objective]  # of the config and training batches

    # Measuring. `metric` gives, for a config, the key of the report that picks the best epoch.
    evaluate: Callable[[Predictor, Examples, Any], Report]
    evaluation_options: type[Settings]
    metric: Callable[[Any], str]
    higher_is_better: bool
    # If the metric follows from the validation loss, epochs need no second pass to measure it.
    from_loss: Callable[[float], float] | None = None
    # Sets what the network takes from validation data, such as a threshold, and gives the figures.
    calibrate: Callable[[keras.Model, Predictor, Examples], dict[str, Figure]] | None = None
    method: str  # how the report's figures are taken, for the card
    samples: Callable[[Predictor, Examples], list[dict[str, str]]]

    # For `zoo explain`: of one input of the default task, and of a data set.
    explain_input: Callable[[Model, Any], Explanation] | None = None
    explain_data: Callable[[Model, Examples], Explanation] | None = None

    def load(
        self, data: Data, encoding: str, config: Config, splits: Sequence[str] = ("train",)
    ) -> tuple[Examples, list[str]]:
        """The examples in `data`, and its sources' names. `splits` suit a bare tfds: name."""
        return read_examples(
            data,
            lambda path: self.read(path, encoding, config),
            lambda item: self.example(item if config.header else by_position(item), config),
            self.assemble,
            splits,
            lambda folder, files: self.read_together(folder, files, encoding, config),
        )

    def validate(
        self, network: keras.Model, model: Predictor, examples: Examples, logs: Mapping[str, float]
    ) -> dict[str, Figure]:
        """An epoch's validation figures. `model` runs on `network`'s own variables."""
        metric = self.metric(model.blueprint.config)
        if f"val_{metric}" in logs:  # the objective has measured it
            return {}
        if self.calibrate:
            return self.calibrate(network, model, examples)
        if self.from_loss:
            return {metric: self.from_loss(logs["val_loss"])}
        return self.evaluate(model, examples, self.evaluation_options()).values


def spread(examples: Examples) -> Examples:
    """A handful of examples from all over, to show as samples."""
    return examples[:: -(-len(examples) // 6)]


def get_curriculum(family: Family) -> Curriculum:
    return importlib.import_module(f"training.tasks.{FAMILIES[family.name]}").CURRICULUM
