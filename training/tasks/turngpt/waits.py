"""Measuring and fitting `finished_prob` and `wait_seconds` at the pauses of timed dialogs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from training.data.pauses import heard_before, pauses_of
from training.evaluation import metrics
from zoo.model import Predictor
from zoo.models.turngpt.decision import MIN_WAIT
from zoo.models.turngpt.dialogs import Dialog
from zoo.storage.manifest import MetricValue

CUT_OFF_RATE = 0.05
# The power is fixed: in cross-validation, a fitted one gave longer waits on unseen dialogs.
POWER = 1.5
CONTEXT_TURNS = 64  # `last_only` reads no more, because a turn has two tokens or more


class TimedPauses(NamedTuple):
    """What happened at each pause, and a model's answers there. Each array is [pauses]."""

    finished: np.ndarray
    seconds: np.ndarray
    probabilities: np.ndarray
    waits: np.ndarray


def answer_pauses(model: Predictor, dialogs: Sequence[Dialog]) -> TimedPauses:
    """Ask the model, as an agent would, at each pause that is known to have lasted some time."""
    timed = [(dialog, pause) for dialog in dialogs for pause in pauses_of(dialog) if pause.seconds]
    heard = [heard_before(dialog, pause)[-CONTEXT_TURNS:] for dialog, pause in timed]
    results = model.predict(heard, last_only=True)
    return TimedPauses(
        np.array([pause.finished for _, pause in timed], bool),
        np.array([pause.seconds for _, pause in timed]),
        np.array([result["finished_prob"] for result in results]),
        np.array([result["wait_seconds"] for result in results]),
    )


def pause_metrics(pauses: TimedPauses) -> dict[str, MetricValue]:
    """Compute the figures at pauses, or none unless there are both holds and ends of turns."""
    finished, seconds, probabilities, waits = pauses
    if finished.all() or not finished.any():
        return {}
    return {
        "pause_auc": float(roc_auc_score(finished, probabilities)),
        "pause_calibration_error": metrics.calibration_error(probabilities, finished),
        "mean_wait": float(waits[finished].mean()),
        "cut_off_rate": float((seconds > waits)[~finished].sum() / finished.sum()),
        "wait_at_5_percent": float(
            _least_factor(seconds / waits, finished) * waits[finished].mean()
        ),
        "silence_wait_at_5_percent": _least_factor(seconds, finished),
        "pauses": len(finished),
        "holds": int((~finished).sum()),
    }


def fit_waits(pauses: TimedPauses) -> tuple[float, float]:
    """Return the least scale of the waits at `CUT_OFF_RATE`, and their power."""
    finished, seconds, probabilities, _ = pauses
    goes_on = np.maximum(1 - probabilities, 1e-4)
    return _least_factor((seconds - MIN_WAIT) / goes_on**POWER, finished), POWER


def _least_factor(needed: np.ndarray, finished: np.ndarray) -> float:
    """Return the least factor at `CUT_OFF_RATE`, if a hold is cut off below its `needed` factor."""
    allowed, descending = int(CUT_OFF_RATE * finished.sum()), np.sort(needed[~finished])[::-1]
    return max(float(descending[allowed]), 0.0) if allowed < len(descending) else 0.0
