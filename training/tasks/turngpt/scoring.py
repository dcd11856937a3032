"""Measuring and calibrating turn-shift probabilities, word by word."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit
from sklearn.metrics import recall_score, roc_auc_score

from training.evaluation import metrics
from training.evaluation.report import Report
from training.tasks.turngpt import waits
from zoo.errors import ZooError
from zoo.family import Result
from zoo.model import Predictor
from zoo.models.turngpt.config import TurnConfig
from zoo.models.turngpt.decision import wait_seconds
from zoo.models.turngpt.dialogs import Dialog
from zoo.settings import Settings, TableOptions, default
from zoo.storage.manifest import MetricValue

if TYPE_CHECKING:
    import keras

    from zoo.models.turngpt.network import PauseHead

MIN_PAUSES = 20  # of each kind, below which a fit would be mostly noise


class EvaluationOptions(TableOptions):
    """The options of `zoo evaluate` for TurnGPT."""

    dialog_column: str | None = default("dialog_column", None, TurnConfig)
    speaker_column: str | None = default("speaker_column", None, TurnConfig)
    text_column: str | None = default("text_column", None, TurnConfig)


def turn_end_labels(turn_lengths: Sequence[int]) -> np.ndarray:
    """Return a boolean for each word of the turns, which is true at each turn's last word."""
    labels = np.zeros(sum(turn_lengths), bool)
    labels[np.cumsum(turn_lengths, dtype=int) - 1] = True
    return labels


def shift_metrics(
    probabilities: np.ndarray, labels: np.ndarray, threshold: float
) -> dict[str, MetricValue]:
    """Compute balanced accuracy at `threshold`, AUC and calibration error, with the counts.

    `probabilities` and `labels` are both [words]. A label is true if the turn ends after that word.
    """
    if labels.all() or not labels.any():
        raise ZooError("Balanced accuracy needs a turn of more than one word. Give more dialogs.")
    rates = recall_score(labels, probabilities >= threshold, average=None)
    true_negative_rate, true_positive_rate = rates.tolist()
    return {
        "balanced_accuracy": (true_positive_rate + true_negative_rate) / 2,
        "true_positive_rate": true_positive_rate,
        "true_negative_rate": true_negative_rate,
        "auc": float(roc_auc_score(labels, probabilities)),
        "calibration_error": metrics.calibration_error(probabilities, labels),
        "threshold": threshold,
        "words": len(labels),
        "shifts": int(labels.sum()),
    }


def _concatenate(results: Sequence[Result], key: str) -> np.ndarray:
    return np.concatenate([result[key] for result in results])


def evaluate(model: Predictor, dialogs: Sequence[Dialog], options: Settings) -> Report:
    """Score the shift probability after every word, and the decision at every timed pause."""
    results = model.predict(dialogs)
    labels = turn_end_labels(_concatenate(results, "turn_lengths").astype(int).tolist())
    at_words = shift_metrics(_concatenate(results, "shift_probs"), labels, results[0]["threshold"])
    return Report(at_words | waits.pause_metrics(waits.answer_pauses(model, dialogs)))


def calibrate(
    network: keras.Model, model: Predictor, dialogs: Sequence[Dialog]
) -> dict[str, MetricValue]:
    """Fit the heads' Platt scaling and the threshold to `dialogs`, and store them in `network`.

    Return the calibrated metrics on the same dialogs. `model` must run on the network's variables.
    """
    from training.tasks.turngpt.objective import encode_dialogs
    from zoo.models.turngpt.network import TurnLayers
    from zoo.tokenizers.bpe import BytePairTokenizer

    layers = TurnLayers(network)
    layer = layers.calibration
    layer.values.assign(layer.NEUTRAL)
    results = model.predict(dialogs)
    config = model.spec.config
    tokenizer = BytePairTokenizer(model.spec.assets)
    tokens, _ = encode_dialogs(dialogs, tokenizer, config.projection_tokens)
    labels, soon = (
        x[tokens["word_ends"]] for x in (tokens["target"] == tokenizer.size, tokens["soon"])
    )
    logits = metrics.logit(_concatenate(results, "shift_probs"))
    scale, offset = metrics.fit_platt(logits, labels)
    soon_scale, soon_offset = metrics.fit_platt(
        metrics.logit(_concatenate(results, "shift_soon")), soon
    )
    # For calibrated probabilities, balanced accuracy peaks at the share of positives. That is far
    # steadier than the peak of a small sample's own curve.
    threshold = float(labels.mean())
    layer.values.assign([scale, soon_scale, offset, soon_offset, threshold])
    at_words = shift_metrics(expit(scale * logits + offset), labels, threshold)
    if layers.pause_head is None:
        return at_words
    return at_words | _calibrate_pauses(layers.pause_head, model, dialogs)


def _calibrate_pauses(
    head: PauseHead, model: Predictor, dialogs: Sequence[Dialog]
) -> dict[str, MetricValue]:
    """Fit the pause head's Platt scaling and the waits, if there are enough timed pauses."""
    before = head.calibration.numpy()
    head.calibration.assign(head.NEUTRAL)
    pauses = waits.answer_pauses(model, dialogs)
    enough = min(pauses.finished.sum(), (~pauses.finished).sum()) >= MIN_PAUSES
    logits = metrics.logit(pauses.probabilities)
    scale, offset = metrics.fit_platt(logits, pauses.finished) if enough else before
    head.calibration.assign([scale, offset])
    pauses = pauses._replace(probabilities=expit(scale * logits + offset))
    if enough:
        head.wait.assign(waits.fit_waits(pauses))
    fitted_waits = wait_seconds(np, pauses.probabilities, *head.wait.numpy())
    return waits.pause_metrics(pauses._replace(waits=fitted_waits))
