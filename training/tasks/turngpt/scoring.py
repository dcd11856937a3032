"""Measuring and calibrating turn-shift probabilities, word by word."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit
from sklearn.metrics import recall_score, roc_auc_score

from training.evaluation import metrics
from training.evaluation.report import Report
from zoo.errors import ZooError
from zoo.family import Result
from zoo.model import Predictor
from zoo.models.turngpt.config import TurnConfig
from zoo.models.turngpt.dialogs import Dialog
from zoo.settings import Settings, TableOptions, default
from zoo.storage.manifest import MetricValue

if TYPE_CHECKING:
    import keras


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
    """Score the shift probability after every word, at the model's stored threshold."""
    results = model.predict(dialogs)
    labels = turn_end_labels(_concatenate(results, "turn_lengths").astype(int).tolist())
    return Report(
        shift_metrics(_concatenate(results, "shift_probs"), labels, results[0]["threshold"])
    )


def calibrate(
    network: keras.Model, model: Predictor, dialogs: Sequence[Dialog]
) -> dict[str, MetricValue]:
    """Fit both heads' Platt scaling and the threshold to `dialogs`, and store them in `network`.

    Return the calibrated metrics on the same dialogs. `model` must run on the network's variables.
    """
    from training.tasks.turngpt.objective import encode_dialogs
    from zoo.models.turngpt.network import TurnLayers
    from zoo.tokenizers.bpe import BytePairTokenizer

    layer = TurnLayers(network).calibration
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
    return shift_metrics(expit(scale * logits + offset), labels, threshold)
