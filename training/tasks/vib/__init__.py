"""Training the information-bottleneck classifier."""

from collections import Counter
from collections.abc import Callable, Sequence

import keras
import numpy as np

from training.readers.labelled import Labelled, as_row, assemble, label_key, read_labelled
from training.tasks import Curriculum, spread
from training.tasks.vib.labels import is_regression, learn_labels, stratified_split
from training.tasks.vib.objective import Bottlenecked, batches, precompute, standardize
from training.tasks.vib.scoring import EvaluationOptions, evaluate, inputs_of
from zoo.errors import ZooError
from zoo.family import Blueprint
from zoo.model import Predictor
from zoo.models.vib import FAMILY
from zoo.models.vib.bases import context_length, open_base
from zoo.models.vib.config import VibConfig
from zoo.models.vib.labels import read_labels
from zoo.weights import Weights


def prepare(
    examples: Sequence[Labelled], config: VibConfig, source: Blueprint | None
) -> tuple[Blueprint, Callable[[keras.Model], None]]:
    regression = is_regression(examples, config)
    labels = learn_labels(examples, regression, read_labels(source.assets) if source else None)
    assets, base = (source.assets, source.base) if source else open_base(config.base)
    most = context_length(assets)
    if config.max_length > most and config.max_length != VibConfig().max_length:
        raise ZooError(f"max_length={config.max_length} is over the encoder's {most}. Lower it.")
    settled = {
        "regression": regression,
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
    counts = Counter(label_key(example.label) for example in examples)
    names = {label_key(example.label): example.label for example in examples}
    kind = "texts" if examples[0].pair is None else "pairs"
    shown = ", ".join(f"{names[key][:30]} {count:,}" for key, count in counts.most_common(8))
    labels = f"{len(counts):,} different labels" if len(counts) > 8 else f"the labels {shown}"
    return f"{len(examples):,} {kind}, with {labels}"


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
    example=as_row,
    assemble=assemble,
    split=stratified_split,
    describe=describe,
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
