"""Measures of probabilities against true or false outcomes, and Platt's calibration."""

import numpy as np
import pandas as pd

CALIBRATION_BINS = 15


def share(outcomes: np.ndarray) -> float | None:
    return float(outcomes.mean()) if len(outcomes) else None


def area_under_curve(scores: np.ndarray, labels: np.ndarray) -> float | None:
    """The chance that a positive outranks a negative. A tie counts half."""
    positives, negatives = int(labels.sum()), int((~labels).sum())
    if not positives or not negatives:
        return None
    ranks = pd.Series(scores).rank().to_numpy()
    return float((ranks[labels].mean() - (positives + 1) / 2) / negatives)


def calibration_error(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The mean gap between probability and outcome, over bins of equal width."""
    bins = np.minimum(probabilities * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, probabilities - labels)).sum() / len(labels))


def logit(probabilities: np.ndarray) -> np.ndarray:
    clipped = np.clip(probabilities, 1e-30, 1 - 1e-7)
    return np.log(clipped) - np.log1p(-clipped)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def fit_platt(logits: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The scale and offset that make `logits` most likely, by Newton's method.

    Platt's softened targets keep the scale finite where the classes do not overlap.
    """
    positives, negatives = labels.sum(), (~labels).sum()
    targets = np.where(labels, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    inputs = np.stack([logits, np.ones_like(logits)], 1)
    # From a flat line, where the curvature is greatest, no step overshoots far.
    fitted = np.zeros(2)
    for _ in range(50):
        p = sigmoid(inputs @ fitted)
        curvature = (inputs.T * (p * (1 - p))) @ inputs + 1e-6 * np.eye(2)
        fitted -= np.linalg.solve(curvature, inputs.T @ (p - targets))
    return float(fitted[0]), float(fitted[1])
