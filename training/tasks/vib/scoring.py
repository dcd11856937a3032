"""Measuring a classifier or a regressor through its export."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from training.data.readers.labelled import Labelled
from training.evaluation.metrics import calibration_error
from training.evaluation.report import Report
from training.tasks.vib.labels import targets
from zoo.model import Predictor
from zoo.models.vib.config import Label, VibConfig
from zoo.models.vib.labels import read_labels
from zoo.settings import Settings, TableOptions, default

DRAWN_CLASSES = 60  # the commonest


class EvaluationOptions(TableOptions):
    """The options of `zoo evaluate` for the classifier."""

    text_column: str | None = default("text_column", None, VibConfig)
    pair_column: str | None = default("pair_column", None, VibConfig)
    label_column: str | None = default("label_column", None, VibConfig)
    label_map: dict[Label, Label] = default("label_map", {}, VibConfig)


def to_inputs(examples: Sequence[Labelled]) -> list[Any]:
    """Convert the examples to inputs for `predict`: a string, or a dict for a pair of texts."""
    return [e.text if e.pair is None else {"text": e.text, "text_pair": e.pair} for e in examples]


def evaluate(model: Predictor, examples: Sequence[Labelled], options: Settings) -> Report:
    """Report classification or regression metrics, and how many texts were truncated."""
    labels = read_labels(model.spec.assets)
    y_true = targets(examples, labels)
    results = model.predict(to_inputs(examples))
    counts = {"examples": len(examples), "texts_cut": sum("tokens_cut" in r for r in results)}
    if labels.classes:
        probabilities = np.array([list(result["probabilities"].values()) for result in results])
        report = score_classes(y_true, probabilities, labels.classes)
    else:
        report = score_values(y_true, np.array([result["value"] for result in results]))
    report.values.update(counts)
    return report


def score_values(y_true: np.ndarray, y_pred: np.ndarray) -> Report:
    """Report the Pearson and Spearman correlations and the mean absolute error.

    A correlation with a constant is undefined, so it is reported as None.
    """
    frame, defined = pd.DataFrame({"a": y_true, "b": y_pred}), np.ptp(y_true) and np.ptp(y_pred)
    values = {
        k: float(frame.corr(k).iloc[0, 1]) if defined else None for k in ("pearson", "spearman")
    }
    return Report({**values, "mean_absolute_error": float(np.abs(y_true - y_pred).mean())})


def score_classes(y_true: np.ndarray, probabilities: np.ndarray, classes: Sequence[str]) -> Report:
    """Report accuracy, macro F1, calibration error, each class's scores and a confusion matrix.

    `y_true` holds class indices [examples], and `probabilities` is [examples, classes].
    """
    y_pred = probabilities.argmax(1)
    correct = y_pred == y_true
    present = np.union1d(y_true, y_pred)
    scores = precision_recall_fscore_support(y_true, y_pred, labels=present, zero_division=0)
    rows: list[dict[str, Any]] = [
        {"label": classes[index], "precision": p, "recall": r, "f1": f1, "examples": int(count)}
        for index, p, r, f1, count in zip(
            present, *(score.tolist() for score in scores), strict=True
        )
    ]
    values: dict[str, Any] = {
        "accuracy": float(correct.mean()),
        "macro_f1": float(np.mean([row["f1"] for row in rows])),
        "calibration_error": calibration_error(probabilities.max(1), correct),
    }
    return Report(values, rows, {"confusion.png": lambda: draw_confusion(y_true, y_pred, classes)})


def draw_confusion(y_true: np.ndarray, y_pred: np.ndarray, classes: Sequence[str]) -> bytes:
    """Return a PNG of the confusion matrix of the `DRAWN_CLASSES` most frequent classes."""
    from matplotlib.figure import Figure

    from training.callbacks.plots import fonts_for, png

    present = pd.Series(np.r_[y_true, y_pred]).value_counts().index
    shown = sorted(present[:DRAWN_CLASSES])
    counts = confusion_matrix(y_true, y_pred, labels=shown)
    shares = counts / np.maximum(np.bincount(y_true, minlength=len(classes))[shown, None], 1)
    side = 3.5 + 0.3 * len(shown)
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(image, label="share of the true label", shrink=0.8)
    for row, column in zip(*counts.nonzero(), strict=True):
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=9)
    names = [classes[i] if len(classes[i]) <= 24 else classes[i][:23] + "…" for i in shown]
    families, missing = fonts_for([*names, "#0"])
    names = [
        f"#{i + 1}" if missing & set(name) else name for i, name in zip(shown, names, strict=True)
    ]
    plain: dict[str, Any] = {"parse_math": False, "family": families}
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(shown)), names, **plain, **slanted)
    axes.set_yticks(range(len(shown)), names, **plain)
    part = (
        f", in the commonest {len(shown)} of {len(present)} classes"
        if len(present) > len(shown)
        else ""
    )
    axes.set(xlabel="predicted", ylabel="true", title=f"{counts.sum():,} examples{part}")
    return png(figure)
