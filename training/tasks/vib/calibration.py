"""What is fitted after training: the probabilities, the thresholds, and the final fit."""

import numpy as np
from scipy import optimize, special

from zoo.models.vib.calibration import Calibrated
from zoo.storage.weights import Weights

KEPT = 0.95  # the share of in-scope texts that a model answers when it abstains
# Where a few rows cannot show it: the standard deviation of the distances' logarithms.
USUAL_SPREAD = 0.45
# An unrelated text lies at a distance near 1, so a guess from a few rows must stay well below it.
WIDEST_GUESS = 0.75
FINAL_STEP = 3.0  # over a class's examples: how far a held-out one moves its prototype


def fit_calibration(
    logits: np.ndarray, distances: np.ndarray, y_true: np.ndarray, has_prototypes: bool
) -> Calibrated:
    """Fit to validation rows. `y_true` is [rows] class indices or, for several, [rows, classes]."""
    logits, radius = logits.astype(float), fit_radius(distances)
    if y_true.ndim == 1:
        return Calibrated(_fit_scale(logits, y_true, has_prototypes), radius=radius)
    scale, offset = _fit_scale_and_offset(logits, y_true)
    threshold = best_f1_threshold(special.expit(scale * logits + offset))
    return Calibrated(scale, offset, threshold, radius)


def _fit_scale(logits: np.ndarray, y_true: np.ndarray, has_prototypes: bool) -> float:
    """Return the most probable inverse temperature (Guo et al. 2017), under a log-normal prior.

    Without the prior, a few dozen rows that are all right would make the model certain of anything.
    Few prototypes lie far apart, and so need a lower scale than many.
    """
    usual, spread = 1.0, 0.7
    if has_prototypes:
        usual, spread = 1.1 * min(1, logits.shape[1] / 40) ** 0.55, 0.3

    def loss(log_scale: float) -> float:
        log_chances = special.log_softmax(np.exp(log_scale) * logits, 1)
        prior = ((log_scale - np.log(usual)) / spread) ** 2 / 2
        return prior - np.take_along_axis(log_chances, y_true[:, None], 1).sum()

    return float(np.exp(optimize.minimize_scalar(loss, bounds=(-4, 4)).x))


def _fit_scale_and_offset(logits: np.ndarray, y_true: np.ndarray) -> tuple[float, float]:
    """Fit Platt's scaling to all the labels at once, with a weak prior of no change."""

    def loss(values: np.ndarray) -> float:
        scaled = np.exp(values[0]) * logits + values[1]
        return np.logaddexp(0, np.where(y_true, -scaled, scaled)).sum() + values**2 @ [1, 0.1]

    log_scale, offset = optimize.minimize(loss, np.zeros(2), bounds=[(-4, 4), (-30, 30)]).x
    return float(np.exp(log_scale)), float(offset)


def best_f1_threshold(probabilities: np.ndarray) -> float:
    """Return the threshold with the highest expected micro F1, if `probabilities` are right.

    It is half of that F1 (Lipton et al. 2014), and varies less than the best one on a few rows.
    """
    ranked = np.sort(probabilities, None)[::-1]
    f1 = 2 * np.cumsum(ranked) / (np.arange(1, len(ranked) + 1) + ranked.sum())
    return float(f1.max() / 2)


def fit_radius(distances: np.ndarray) -> float:
    """Return the distance within which `KEPT` of new texts like these will lie."""
    logs = np.log(np.maximum(distances, 1e-4))
    if len(logs) * (1 - KEPT) >= 1:
        return float(np.exp(np.quantile(logs, KEPT, method="weibull")))
    spread = max(logs.std(), USUAL_SPREAD) * (1 + 1 / len(logs)) ** 0.5
    return min(float(np.exp(logs.mean() + special.ndtri(KEPT) * spread)), WIDEST_GUESS)


def move_prototypes(
    weights: Weights, embeddings: np.ndarray, errors: np.ndarray, class_sizes: np.ndarray
) -> Weights:
    """Return `weights` after one gradient step of the prototypes on rows that were held out.

    `embeddings` is [rows, size], and `errors` [rows, classes] is targets minus probabilities.
    """
    kernel = weights["output/kernel"]
    steps = FINAL_STEP / np.maximum(class_sizes, 10) * np.linalg.norm(kernel, axis=0)
    return {
        **weights,
        "output/kernel": (kernel + steps * (embeddings.T @ errors)).astype("float32"),
    }
