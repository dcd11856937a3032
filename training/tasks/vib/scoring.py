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
    text_column: str | None = default("text_column", None, VibConfig)
    pair_column: str | None = default("pair_column", None, VibConfig)
    label_column: str | None = default("label_column", None, VibConfig)
    label_map: dict[Label, Label] = default("label_map", {}, VibConfig)


def inputs_of(examples: Sequence[Labelled]) -> list[Any]:
    return [e.text if e.pair is None else {"text": e.text, "text_pair": e.pair} for e in examples]


def evaluate(model: Predictor, examples: Sequence[Labelled], options: Settings) -> Report:
    labels = read_labels(model.spec.assets)
    wanted = targets(examples, labels)
    results = model.predict(inputs_of(examples))
    counts = {"examples": len(examples), "texts_cut": sum("tokens_cut" in r for r in results)}
    if labels.classes:
        chances = np.array([list(result["probabilities"].values()) for result in results])
        report = score_classes(wanted, chances, labels.classes)
    else:
        report = score_values(wanted, np.array([result["value"] for result in results]))
    report.values.update(counts)
    return report


def score_values(wanted: np.ndarray, given: np.ndarray) -> Report:
    """A correlation with a constant is undefined."""
    both, defined = pd.DataFrame({"a": wanted, "b": given}), np.ptp(wanted) and np.ptp(given)
    values = {
        k: float(both.corr(k).iloc[0, 1]) if defined else None for k in ("pearson", "spearman")
    }
    return Report({**values, "mean_absolute_error": float(np.abs(wanted - given).mean())})


def score_classes(wanted: np.ndarray, chances: np.ndarray, classes: Sequence[str]) -> Report:
    given = chances.argmax(1)
    right = given == wanted
    met = np.union1d(wanted, given)
    scores = precision_recall_fscore_support(wanted, given, labels=met, zero_division=0)
    rows: list[dict[str, Any]] = [
        {"label": classes[index], "precision": p, "recall": r, "f1": f1, "examples": int(count)}
        for index, p, r, f1, count in zip(met, *(score.tolist() for score in scores), strict=True)
    ]
    values: dict[str, Any] = {
        "accuracy": float(right.mean()),
        "macro_f1": float(np.mean([row["f1"] for row in rows])),
        "calibration_error": calibration_error(chances.max(1), right),
    }
    return Report(values, rows, {"confusion.png": lambda: draw_confusion(wanted, given, classes)})


def draw_confusion(wanted: np.ndarray, given: np.ndarray, classes: Sequence[str]) -> bytes:
    from matplotlib.figure import Figure

    from training.callbacks.plots import fonts_for, png

    met = pd.Series(np.r_[wanted, given]).value_counts().index
    shown = sorted(met[:DRAWN_CLASSES])
    counts = confusion_matrix(wanted, given, labels=shown)
    shares = counts / np.maximum(np.bincount(wanted, minlength=len(classes))[shown, None], 1)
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
    part = f", in the commonest {len(shown)} of {len(met)} classes" if len(met) > len(shown) else ""
    axes.set(xlabel="predicted", ylabel="true", title=f"{counts.sum():,} examples{part}")
    return png(figure)
