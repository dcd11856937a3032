"""The measures that several families share, and Platt's calibration."""

import math

import numpy as np

CALIBRATION_BINS = 15


def perplexity(loss: float) -> float:
    """Convert a mean cross-entropy in nats to perplexity, without overflowing if it is huge."""
    return math.exp(min(loss, 700))


def calibration_error(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Return the expected calibration error, over bins of equal width.

    scikit-learn's `calibration_curve` does not give the bins' sizes, which weigh their gaps.
    """
    bins = np.minimum(probabilities * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, probabilities - labels)).sum() / len(labels))


def logit(probabilities: np.ndarray) -> np.ndarray:
    """Invert the sigmoid, keeping the result finite at 0 and 1."""
    from scipy import special

    return special.logit(np.clip(probabilities, 1e-30, 1 - 1e-7))


def fit_platt(logits: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Return the scale and offset with which sigmoid(scale * logits + offset) fits `labels` best.

    Platt's softened targets keep the scale finite where the classes do not overlap. Each row
    enters the regression twice, as a positive and as a negative, weighted by its target.
    """
    from sklearn.linear_model import LogisticRegression

    positives, negatives = labels.sum(), (~labels).sum()
    targets = np.where(labels, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    regression = LogisticRegression(C=np.inf, tol=1e-10, max_iter=1000).fit(
        np.tile(logits, 2)[:, None], np.repeat([1, 0], len(logits)), np.r_[targets, 1 - targets]
    )
    return float(regression.coef_[0, 0]), float(regression.intercept_[0])
