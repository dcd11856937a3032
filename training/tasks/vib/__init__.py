"""Training the information-bottleneck classifier."""

from collections import Counter
from collections.abc import Callable, Sequence

import keras
import numpy as np

from training.readers.labelled import (
    Labelled,
    as_row,
    assemble,
    label_key,
    number,
    read_class_folders,
    read_labelled,
)
from training.tasks import Curriculum, spread
from training.tasks.vib.labels import is_regression, learn_labels, stratified_split, targets
from training.tasks.vib.objective import Bottlenecked, batches, precompute, standardize
from training.tasks.vib.scoring import EvaluationOptions, evaluate, inputs_of
from zoo.errors import ZooError
from zoo.family import Blueprint
from zoo.model import Predictor
from zoo.models.vib import FAMILY
from zoo.models.vib.bases import context_length, open_base
from zoo.models.vib.config import VibConfig
from zoo.models.vib.labels import Labels, read_labels
from zoo.notes import counted, silence
from zoo.weights import Weights


def _labels(examples: Sequence[Labelled], config: VibConfig, source: Blueprint | None) -> Labels:
    known = read_labels(source.assets) if source else None
    return learn_labels(examples, is_regression(examples, config), known)


def check(
    examples: Sequence[Labelled],
    held: Sequence[Labelled],
    config: VibConfig,
    source: Blueprint | None,
) -> None:
    if len({example.pair is None for part in (examples, held) for example in part}) > 1:
        raise ZooError("Some of the data has pairs of texts and some single ones. Use one kind.")
    with silence():  # `prepare` tells what becomes of the labels
        targets(held, _labels(examples, config, source))


def prepare(
    examples: Sequence[Labelled], config: VibConfig, source: Blueprint | None
) -> tuple[Blueprint, Callable[[keras.Model], None]]:
    labels = _labels(examples, config, source)
    assets, base = (source.assets, source.base) if source else open_base(config.base)
    most = context_length(assets)
    if config.max_length > most and config.max_length != VibConfig().max_length:
        raise ZooError(f"max_length={config.max_length} is over the encoder's {most}. Lower it.")
    settled = {
        "regression": not labels.classes,
        "pairs": examples[0].pair is not None,
        "max_length": min(config.max_length, most),
    }
    blueprint = Blueprint(
        FAMILY, config.model_copy(update=settled), {**assets, **labels.asset()}, base
    )
    return blueprint, lambda network: None


def carry_over(weights: Weights, source: Blueprint, blueprint: Blueprint) -> Weights:
    """A class that the first model knew keeps its output. A new one's starts at zero."""
    old, new = (read_labels(each.assets).classes or [""] for each in (source, blueprint))
    moved = np.array([[before == now for now in new] for before in old], np.float32)
    return {k: w @ moved if k.startswith("output/") else w for k, w in weights.items()}


def describe(examples: Sequence[Labelled]) -> str:
    names = {label_key(example.label): example.label for example in examples}
    counts = Counter(label_key(example.label) for example in examples).most_common()
    shown = [f"{names[key][:30]} {count:,}" for key, count in counts]
    values = [value for example in examples if (value := number(example.label)) is not None]
    if len(counts) <= 8:
        labels = f"the labels {', '.join(shown)}"
    elif len(values) == len(examples) and any(value % 1 for value in values):
        labels = f"values from {min(values):g} to {max(values):g}, mean {np.mean(values):.3g}"
    else:
        labels = f"{len(counts):,} labels: {', '.join([*shown[:4], '…', *shown[-4:]])}"
    noun = "text" if examples[0].pair is None else "pair"
    return f"{counted(**{noun: len(examples)})}, with {labels}"


def samples(model: Predictor, examples: Sequence[Labelled]) -> list[dict[str, str]]:
    chosen, show = spread(examples), model.blueprint.task().show
    return [
        {
            "text": " | ".join(text[:200] for text in example[:2] if text),
            "label": example.label,
            "predicted": show(result),
        }
        for example, result in zip(chosen, model.predict(inputs_of(chosen)), strict=True)
    ]


CURRICULUM = Curriculum(
    read=read_labelled,
    read_together=read_class_folders,
    example=as_row,
    assemble=assemble,
    split=stratified_split,
    describe=describe,
    texts=lambda examples: (" ".join(filter(None, example[:2])) for example in examples),
    unit="example",
    check=check,
    prepare=prepare,
    inherited=lambda config: {
        "label_map": config.label_map,
        "max_length": config.max_length,
        "regression": config.regression or None,
    },
    carry_over=carry_over,
    batches=batches,
    precompute=precompute,
    adapt_network=standardize,
    objective=Bottlenecked,
    evaluate=evaluate,
    evaluation_options=EvaluationOptions,
    metric=lambda config: "pearson" if config.regression else "accuracy",
    higher_is_better=True,
    method=(
        "The export predicts from the bottleneck's mean. Macro F1 is over the classes that occur "
        "or are predicted. Calibration error is the mean gap between the top probability and "
        "being right, in 15 bins of equal width. `texts_cut` lost their middle to fit."
    ),
    samples=samples,
)
