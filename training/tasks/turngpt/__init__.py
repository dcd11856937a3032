"""Training, scoring and explaining TurnGPT."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import keras
import numpy as np
import tensorflow as tf

from training.readers.dialogs import assemble, dialog_or_row, read_dialogs
from training.tasks import Curriculum, spread
from training.tasks.turngpt.explain import explain_data, explain_dialog
from training.tasks.turngpt.objective import TurnLosses, batches
from training.tasks.turngpt.scoring import EvaluationOptions, calibrate, evaluate
from zoo.errors import ZooError
from zoo.family import Blueprint
from zoo.model import Predictor
from zoo.models.gpt2.checkpoint import blueprint_on_base, check_length
from zoo.models.gpt2.tokens import Tokenizer
from zoo.models.turngpt import FAMILY
from zoo.models.turngpt.config import TurnConfig
from zoo.models.turngpt.dialogs import Dialog
from zoo.models.turngpt.network import Parts
from zoo.notes import counted


def check(
    dialogs: Sequence[Dialog], held: Sequence[Dialog], config: TurnConfig, source: Blueprint | None
) -> None:
    if not any(re.search(r"\w\W+\w", turn) for dialog in held for turn in dialog):
        raise ZooError("Validation needs a turn of more than one word. Give more dialogs.")


def prepare(
    dialogs: Sequence[Dialog], config: TurnConfig, source: Blueprint | None
) -> tuple[Blueprint, Callable[[keras.Model], None]]:
    if source is not None:
        check_length(config, source.assets, "window")
        return replace(source, config=config), lambda network: None
    blueprint = blueprint_on_base(FAMILY, config, "window")

    def initialise(network: keras.Model) -> None:
        parts = Parts(network)
        marks = tf.gather(Tokenizer(blueprint.assets).of_byte, list(b"?!.,"))
        parts.embedding.ts_vector.assign(tf.reduce_mean(parts.embedding.base.of_tokens(marks), 0))
        # Both heads start at about their base rates.
        turns = [turn for dialog in dialogs for turn in dialog]
        rate = len(turns) / sum(len(turn.split()) + 1 for turn in turns)
        rates = np.minimum([rate, rate * config.projection_tokens], 0.9)
        parts.heads.bias.assign(np.log(rates / (1 - rates)))

    return blueprint, initialise


def samples(model: Predictor, dialogs: Sequence[Dialog]) -> list[dict[str, str]]:
    """Openings of dialogs, with the probability after each word that passes the threshold."""
    rows = []
    for result in model.predict([dialog[:3] for dialog in spread(dialogs)]):
        ends = set(np.cumsum(result["turn_lengths"]))
        marked = (
            word + (f" [{p:.2f}]" if p >= result["threshold"] else "") + " <ts>" * (n in ends)
            for n, (word, p) in enumerate(
                zip(result["words"], result["shift_probs"], strict=True), 1
            )
        )
        rows.append({"dialog, with the shifts that the model expects": " ".join(marked)})
    return rows


CURRICULUM = Curriculum(
    read=read_dialogs,
    example=dialog_or_row,
    assemble=assemble,
    describe=lambda dialogs: counted(
        dialog=len(dialogs),
        turn=sum(map(len, dialogs)),
        character=sum(len(turn) for dialog in dialogs for turn in dialog),
    ),
    texts=lambda dialogs: map(" ".join, dialogs),
    unit="dialog",
    check=check,
    prepare=prepare,
    batches=batches,
    objective=TurnLosses,
    calibrate=calibrate,
    evaluate=evaluate,
    evaluation_options=EvaluationOptions,
    metric=lambda config: "balanced_accuracy",
    higher_is_better=True,
    method=(
        "The export gives a shift probability after every normalised word. A positive is a turn's "
        "last word. Balanced accuracy is the mean of the true positive and true negative rates at "
        "the stored threshold. Calibration error is the mean gap between probability and outcome "
        "in 15 bins of equal width."
    ),
    samples=samples,
    explain_input=explain_dialog,
    explain_data=explain_data,
)
