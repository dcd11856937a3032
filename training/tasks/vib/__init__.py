"""Training the information-bottleneck classifier."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from training.data.readers.labelled import (
    Labelled,
    label_key,
    labelled_from_items,
    parse_number,
    read_class_folders,
    read_labelled,
)
from training.evaluation.report import Report
from training.tasks.base import TrainingTask, pick_samples
from training.tasks.vib import scoring
from training.tasks.vib.labels import is_regression, learn_labels, stratified_split, targets
from zoo.errors import ZooError
from zoo.family import Assets, ModelSpec
from zoo.model import Predictor
from zoo.models.vib import FAMILY
from zoo.models.vib.config import VibConfig
from zoo.models.vib.encoders import context_length, open_base
from zoo.models.vib.labels import Labels, read_labels
from zoo.notes import format_counts, suppress_notes
from zoo.storage.manifest import Base
from zoo.storage.weights import Weights

if TYPE_CHECKING:
    import keras

    from training.data.pipelines import BucketedBatches
    from training.engine.objective import Objective

Spec = ModelSpec[VibConfig]


def _learn_labels(
    examples: Sequence[Labelled], config: VibConfig, source: ModelSpec | None
) -> Labels:
    known = read_labels(source.assets) if source else None
    return learn_labels(examples, is_regression(examples, config), known)


def _build_spec(
    examples: Sequence[Labelled],
    config: VibConfig,
    labels: Labels,
    assets: Assets,
    base: Base | None,
) -> Spec:
    """Add the labels to the encoder's assets, and fill in the settings that the data decides."""
    limit = context_length(assets)
    if config.max_length > limit and config.max_length != VibConfig().max_length:
        raise ZooError(f"max_length={config.max_length} is over the encoder's {limit}. Lower it.")
    decided = {
        "regression": not labels.classes,
        "pairs": examples[0].pair is not None,
        "max_length": min(config.max_length, limit),
    }
    return ModelSpec(FAMILY, config.model_copy(update=decided), {**assets, **labels.asset()}, base)


class ClassifierTask(TrainingTask[Labelled, VibConfig, "BucketedBatches"]):
    """Trains a classifier or regressor. An example is a text, or a pair, with its label."""

    evaluation_options = scoring.EvaluationOptions
    evaluation_method = (
        "The export predicts from the bottleneck's mean. Macro F1 is over the classes that occur "
        "or are predicted. Calibration error is the mean gap between the top probability and "
        "being right, in 15 bins of equal width. `texts_cut` lost their middle to fit."
    )

    def read_file(self, path: Path, encoding: str, config: VibConfig) -> list[Labelled]:
        """Read a file's labelled texts or pairs."""
        return read_labelled(path, encoding, config)

    def read_items(self, items: Sequence[Any], config: VibConfig) -> list[Labelled]:
        """Convert the items to labelled texts or pairs."""
        return labelled_from_items(items, config)

    def read_folder(
        self, folder: Path, files: Sequence[Path], encoding: str, config: VibConfig
    ) -> list[Labelled] | None:
        """Read a folder that has a subfolder for each class. Return None for any other layout."""
        return read_class_folders(folder, files, encoding, config)

    def split(
        self, examples: Sequence[Labelled], config: VibConfig
    ) -> tuple[list[Labelled], list[Labelled]]:
        """Hold out validation data that keeps the labels' proportions."""
        return stratified_split(examples, config)

    def check(
        self,
        examples: Sequence[Labelled],
        validation: Sequence[Labelled],
        config: VibConfig,
        source: ModelSpec | None,
    ) -> None:
        """Refuse a mix of pairs and single texts, and labels that the model cannot predict."""
        if len({example.pair is None for part in (examples, validation) for example in part}) > 1:
            raise ZooError(
                "Some of the data has pairs of texts and some single ones. Use one kind."
            )
        with suppress_notes():  # `create_spec` says what becomes of the labels
            targets(validation, _learn_labels(examples, config, source))

    def describe(self, examples: Sequence[Labelled]) -> str:
        """Count the examples, and summarise their classes or their range of values."""
        names = {label_key(example.label): example.label for example in examples}
        counts = Counter(label_key(example.label) for example in examples).most_common()
        shown = [f"{names[key][:30]} {count:,}" for key, count in counts]
        values = [
            value for example in examples if (value := parse_number(example.label)) is not None
        ]
        if len(counts) <= 8:
            labels = f"the labels {', '.join(shown)}"
        elif len(values) == len(examples) and any(value % 1 for value in values):
            labels = f"values from {min(values):g} to {max(values):g}, mean {np.mean(values):.3g}"
        else:
            labels = f"{len(counts):,} labels: {', '.join([*shown[:4], '…', *shown[-4:]])}"
        noun = "text" if examples[0].pair is None else "pair"
        return f"{format_counts(**{noun: len(examples)})}, with {labels}"

    def texts(self, examples: Sequence[Labelled]) -> Iterable[str]:
        """Yield each example's text, with a pair's two texts joined by a space."""
        return (" ".join(filter(None, example[:2])) for example in examples)

    def inherited_settings(self, source: VibConfig) -> Mapping[str, Any]:
        """Keep the --from model's `label_map` and `max_length`, and `regression` if it is true."""
        kept = {"label_map": source.label_map, "max_length": source.max_length}
        return {**kept, "regression": source.regression or None}

    def create_spec(self, examples: Sequence[Labelled], config: VibConfig) -> Spec:
        """Combine the pretrained encoder's assets with the labels in the data."""
        return _build_spec(
            examples, config, _learn_labels(examples, config, None), *open_base(config.base)
        )

    def extend_spec(self, examples: Sequence[Labelled], config: VibConfig, source: Spec) -> Spec:
        """Keep the --from model's encoder, and adapt its labels to the data."""
        return _build_spec(
            examples, config, _learn_labels(examples, config, source), source.assets, source.base
        )

    def transfer_weights(self, weights: Weights, source: ModelSpec, spec: ModelSpec) -> Weights:
        """Keep the output weights of the --from model's classes. A new class's start at zero."""
        old, new = (read_labels(each.assets).classes or [""] for each in (source, spec))
        old_to_new = np.array([[before == now for now in new] for before in old], np.float32)
        return {k: w @ old_to_new if k.startswith("output/") else w for k, w in weights.items()}

    def batches(self, examples: Sequence[Labelled], spec: Spec, training: bool) -> BucketedBatches:
        """Tokenise the examples, and batch them by length with their targets."""
        from training.tasks.vib.objective import labelled_batches

        return labelled_batches(examples, spec, training)

    def precompute(
        self, network: keras.Model, config: VibConfig, batches: BucketedBatches
    ) -> BucketedBatches:
        """Replace the tokens with the encoder's features if the encoder is frozen."""
        from training.tasks.vib.objective import precompute_features

        return precompute_features(network, config, batches)

    def initialize(
        self,
        network: keras.Model,
        spec: Spec,
        examples: Sequence[Labelled],
        batches: BucketedBatches,
    ) -> None:
        """Set the mean and the standard deviation that standardise the encoder's features."""
        from training.tasks.vib.objective import standardize

        standardize(network, spec.config, batches)

    def objective(
        self, network: keras.Model, config: VibConfig, batches: BucketedBatches
    ) -> Objective:
        """Wrap the network with the task loss and any KL term."""
        from training.tasks.vib.objective import ClassifierLosses

        return ClassifierLosses(network, config, batches)

    def metric(self, config: VibConfig) -> str:
        """Pick the best epoch by Pearson correlation for regression, and otherwise by accuracy."""
        return "pearson" if config.regression else "accuracy"

    def evaluate(self, model: Predictor, examples: Sequence[Labelled], options: Any) -> Report:
        """Report classification or regression metrics, whichever suit the model."""
        return scoring.evaluate(model, examples, options)

    def samples(self, model: Predictor, examples: Sequence[Labelled]) -> list[dict[str, str]]:
        """Return a few texts, each with its true and its predicted label."""
        chosen, show = pick_samples(examples), model.spec.task().show
        return [
            {
                "text": " | ".join(text[:200] for text in example[:2] if text),
                "label": example.label,
                "predicted": show(result),
            }
            for example, result in zip(
                chosen, model.predict(scoring.to_inputs(chosen)), strict=True
            )
        ]


TASK = ClassifierTask
