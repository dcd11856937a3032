"""Training the information-bottleneck classifier."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
from training.data.sources import Data, rereadable
from training.evaluation.report import Explanation, Report
from training.tasks.base import TrainingTask, pick_samples
from training.tasks.vib import choices, scoring, students
from training.tasks.vib.calibration import fit_calibration, move_prototypes
from training.tasks.vib.labels import (
    as_matrix,
    is_multi_label,
    is_regression,
    learn_labels,
    stratified_split,
    targets,
)
from zoo.errors import ZooError
from zoo.family import ModelSpec, Result
from zoo.model import Model, Predictor
from zoo.models.vib import FAMILY
from zoo.models.vib.calibration import CALIBRATION, Calibrated
from zoo.models.vib.config import VibConfig
from zoo.models.vib.labels import Labels, read_labels
from zoo.models.vib.tasks import SEPARATOR
from zoo.notes import format_counts, suppress_notes
from zoo.storage.manifest import MetricValue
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
    return learn_labels(
        [*examples, *students.rare_classes(examples)], is_regression(examples, config), known
    )


def _embed(model: Predictor, examples: Sequence[Labelled]) -> np.ndarray:
    results = model.predict(scoring.to_inputs(examples), "embed")
    return np.array([result["embedding"] for result in results], np.float32)


class ClassifierTask(TrainingTask[Labelled, VibConfig, "BucketedBatches"]):
    """Trains a classifier or regressor. An example is a text, or a pair, with its label."""

    evaluation_options = scoring.EvaluationOptions
    evaluation_method = (
        "The export predicts from the bottleneck's mean. Macro F1 is over the classes that occur "
        "or are predicted. Calibration error is the mean gap between the top probability and "
        "being right, in 15 bins of equal width. With several labels a text, it is over the labels "
        f"of probability {scoring.LIKELY} or more. `texts_cut` lost their middle to fit."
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

    def load(
        self, data: Data, encoding: str, config: VibConfig, splits: Sequence[str] = ("train",)
    ) -> tuple[list[Labelled], list[str]]:
        """Read the examples. If any file is multi-label, read all the files as multi-label."""
        data = list(data) if isinstance(data, Iterator) else data  # it may be read twice
        examples, names = super().load(data, encoding, config, splits)
        if is_multi_label(examples) and not all(isinstance(e.label, tuple) for e in examples):
            several = config.model_copy(update={"multi_label": True})
            return super().load(rereadable(data), encoding, several, splits)
        return examples, names

    def prepare_validation(
        self, examples: Sequence[Labelled], validation: Sequence[Labelled]
    ) -> Sequence[Labelled]:
        """Leave out the rows that are marked as out of scope, which `zoo evaluate` measures."""
        classes = list({label for example in examples for label in example.labels})
        return scoring.without_out_of_scope(validation, classes)

    def validation_config(self, examples: Sequence[Labelled], config: VibConfig) -> VibConfig:
        """Read label cells as one label or several, as those of `examples` were."""
        if not examples:
            return config
        return config.model_copy(update={"multi_label": is_multi_label(examples)})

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
            targets(validation, _learn_labels(examples, config, source), is_multi_label(examples))

    def describe(self, examples: Sequence[Labelled]) -> str:
        """Count the examples, and summarise their classes or their range of values."""
        used = [label for example in examples for label in example.labels]
        keys = list(map(label_key, used))
        names, counts = dict(zip(keys, used, strict=True)), Counter(keys).most_common()
        shown = [f"{names[key][:30]} {count:,}" for key, count in counts]
        values = [value for label in used if (value := parse_number(label)) is not None]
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
        return map(choices.joined_text, examples)

    def condense_answer(self, result: Result) -> Result:
        """Keep only the probabilities of the likeliest classes, softened."""
        return students.condense(result)

    def examples_from_teacher(
        self, inputs: Sequence[Any], results: Sequence[Result]
    ) -> list[Labelled]:
        """Give each text the teacher's answer, unless it is clearly out of scope."""
        return list(students.examples_from_teacher(inputs, results))

    def student_defaults(self, teacher: Spec, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return a student's defaults: a few encoder blocks, and the teacher's kind of task."""
        return students.student_defaults(teacher, given)

    def inherited_settings(self, source: VibConfig) -> Mapping[str, Any]:
        """Keep the --from model's `label_map` and `max_length`, and its kind of task."""
        kinds = ("regression", "multi_label")
        kept = {"label_map": source.label_map, "max_length": source.max_length}
        return {**kept, **{name: getattr(source, name) or None for name in kinds}}

    def create_spec(self, examples: Sequence[Labelled], config: VibConfig) -> Spec:
        """Combine the pretrained encoder's assets with the labels in the data."""
        labels = _learn_labels(examples, config, None)
        config = choices.settle_task(config, examples, labels)
        config, assets, base = choices.open_encoder(config, list(self.texts(examples)))
        config = choices.fit_max_length(config, assets)
        return ModelSpec(FAMILY, config, {**assets, **labels.asset()}, base)

    def extend_spec(self, examples: Sequence[Labelled], config: VibConfig, source: Spec) -> Spec:
        """Keep the --from model's encoder, and adapt its labels to the data."""
        labels = _learn_labels(examples, config, source)
        config = choices.settle_task(config, examples, labels)
        config = choices.fit_max_length(config, source.assets)
        choices.warn_if_unreadable(source.assets, list(self.texts(examples)))
        return ModelSpec(FAMILY, config, {**source.assets, **labels.asset()}, source.base)

    def transfer_weights(self, weights: Weights, source: ModelSpec, spec: ModelSpec) -> Weights:
        """Keep the output weights of the --from model's classes. A new class's start at zero."""
        old, new = (read_labels(each.assets).classes or [""] for each in (source, spec))
        old_to_new = np.array([[before == now for now in new] for before in old], np.float32)
        kept = {k: w @ old_to_new if k.startswith("output/") else w for k, w in weights.items()}
        kept.pop(CALIBRATION, None)  # it is fitted anew
        is_calibrated = spec.config.calibrate and not spec.config.regression
        return kept | ({CALIBRATION: np.array(Calibrated(), np.float32)} if is_calibrated else {})

    def batches(self, examples: Sequence[Labelled], spec: Spec, training: bool) -> BucketedBatches:
        """Tokenise the examples, and batch them by length with their targets."""
        from training.tasks.vib.batches import labelled_batches

        return labelled_batches(examples, spec, training)

    def precompute(
        self, network: keras.Model, config: VibConfig, batches: BucketedBatches
    ) -> BucketedBatches:
        """Replace the tokens with the encoder's features if the encoder is frozen."""
        from training.tasks.vib.batches import precompute_features

        return precompute_features(network, config, batches)

    def initialize(
        self,
        network: keras.Model,
        spec: Spec,
        examples: Sequence[Labelled],
        batches: BucketedBatches,
    ) -> None:
        """Standardise the encoder's features, and start each prototype at its class's mean."""
        from training.tasks.vib.batches import initialize_head

        initialize_head(network, spec.config, batches)

    def initialize_additions(
        self, network: keras.Model, spec: Spec, batches: BucketedBatches
    ) -> None:
        """Start the prototypes of the classes that the --from model lacked."""
        from training.tasks.vib.batches import initialize_new_classes

        initialize_new_classes(network, spec.config, batches)

    def objective(
        self, network: keras.Model, config: VibConfig, batches: BucketedBatches
    ) -> Objective:
        """Wrap the network with the task loss and any KL term."""
        from training.tasks.vib.objective import ClassifierLosses

        return ClassifierLosses(network, config, batches)

    def metric(self, config: VibConfig) -> str:
        """Judge an epoch by Pearson correlation, by micro F1 for several labels, or by accuracy."""
        return "pearson" if config.regression else "micro_f1" if config.multi_label else "accuracy"

    def evaluate(self, model: Predictor, examples: Sequence[Labelled], options: Any) -> Report:
        """Report classification or regression metrics, whichever suit the model."""
        return scoring.evaluate(model, examples, options)

    def validate(
        self, network: keras.Model, model: Predictor, examples: Sequence[Labelled]
    ) -> dict[str, MetricValue]:
        """Calibrate the network on `examples`, and measure it on them."""
        self.calibrate(network, model, examples)
        return super().validate(network, model, examples)

    def calibrate(
        self, network: keras.Model, model: Predictor, examples: Sequence[Labelled]
    ) -> None:
        """Fit the temperature, the radius of `in_scope` and a multi-label model's threshold."""
        from zoo.models.vib.network import ClassifierLayers

        config, layers = model.spec.config, ClassifierLayers.of(network)
        if layers.calibration:
            logits = layers.logits(_embed(model, examples))
            y_true = targets(examples, read_labels(model.spec.assets), config.multi_label)
            distances = layers.distance(logits, config.multi_label).numpy()
            fitted = fit_calibration(logits.numpy(), distances, y_true, config.has_prototypes)
            layers.calibration.values.assign(np.array(fitted, np.float32))

    def final_fit(
        self, model: Model, examples: Sequence[Labelled], held_out: Sequence[Labelled]
    ) -> Weights | None:
        """Take one gradient step of the prototypes on the held-out examples."""
        config, labels = model.spec.config, read_labels(model.spec.assets)
        if not (config.final_fit and config.has_prototypes and labels.classes):
            return None
        chances = scoring.probabilities_of(model.predict(scoring.to_inputs(held_out)))
        errors = as_matrix(targets(held_out, labels, config.multi_label), labels.outputs) - chances
        counts = Counter(label_key(name) for e in (*examples, *held_out) for name in e.labels)
        sizes = np.array([counts[label_key(name)] for name in labels.classes])
        return move_prototypes(model.folder.weights(), _embed(model, held_out), errors, sizes)

    def explain_data(self, model: Model, examples: Sequence[Labelled]) -> Explanation:
        """List the rows that are probably mislabelled, and the classes that are confused."""
        from training.tasks.vib.explain import explain_data

        return explain_data(model, examples)

    def samples(self, model: Predictor, examples: Sequence[Labelled]) -> list[dict[str, str]]:
        """Return a few texts, each with its true and its predicted label."""
        chosen, show = pick_samples(examples), model.spec.task().show
        return [
            {
                "text": " | ".join(text[:200] for text in example[:2] if text),
                "label": SEPARATOR.join(example.labels),
                "predicted": show(result),
            }
            for example, result in zip(
                chosen, model.predict(scoring.to_inputs(chosen)), strict=True
            )
        ]


TASK = ClassifierTask
