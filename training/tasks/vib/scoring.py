"""Measuring a classifier or a regressor through its export."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, count
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score, precision_recall_fscore_support

from training.data.readers.labelled import Labelled, label_key
from training.evaluation.metrics import calibration_error
from training.evaluation.report import Report
from training.tasks.vib.calibration import KEPT
from training.tasks.vib.labels import name_words, targets
from training.tasks.vib.plots import draw_confusion
from zoo.errors import ZooError
from zoo.family import Result
from zoo.model import Predictor
from zoo.models.vib.config import Label, VibConfig
from zoo.models.vib.labels import read_labels
from zoo.models.vib.tasks import IN_SCOPE, SEPARATOR
from zoo.settings import TableOptions, default, setting

log = logging.getLogger(__name__)

LIKELY = 0.05  # the probability from which one of several labels counts in the calibration error


class EvaluationOptions(TableOptions):
    """The options of `zoo evaluate` for the classifier."""

    text_column: str | None = default("text_column", None, VibConfig)
    pair_column: str | None = default("pair_column", None, VibConfig)
    label_column: str | None = default("label_column", None, VibConfig)
    label_map: dict[Label, Label] = default("label_map", {}, VibConfig)
    out_of_scope_labels: list[Label] = setting(
        ["out_of_scope", "oos"], "Labels that mark a row as out of scope, unless they are classes."
    )
    errors: bool = setting(False, "List the mistakes, most confident first, and not the classes.")


def to_inputs(examples: Sequence[Labelled]) -> list[Any]:
    """Convert the examples to inputs for `predict`: a string, or a dict for a pair of texts."""
    return [e.text if e.pair is None else {"text": e.text, "text_pair": e.pair} for e in examples]


def show_text(example: Labelled) -> str:
    """Return an example's text, or the two of a pair with a bar between them."""
    return example.text if example.pair is None else f"{example.text} | {example.pair}"


def probabilities_of(results: Sequence[Result]) -> np.ndarray:
    """Return the results' probabilities as [examples, classes]."""
    return np.array([list(result["probabilities"].values()) for result in results])


def evaluate(model: Predictor, examples: Sequence[Labelled], options: EvaluationOptions) -> Report:
    """Report classification or regression metrics, and how many texts were truncated.

    Rows that are marked as out of scope count only in the figures on rejection.
    """
    labels, multi_label = read_labels(model.spec.assets), model.spec.config.multi_label
    outside = _out_of_scope(examples, labels.classes, options.out_of_scope_labels)
    inside = list(compress(examples, ~outside))
    y_true = targets(inside, labels, multi_label)
    every_result = model.predict(to_inputs(examples))
    results = list(compress(every_result, ~outside))
    if not inside:
        report = Report({})
    elif not labels.classes:
        # A text that gets no value counts as if it had got the training data's mean.
        results = [{"value": labels.mean} if r["value"] is None else r for r in results]
        report = score_values(y_true, np.array([result["value"] for result in results]))
    elif multi_label:
        chosen = [[name in result["labels"] for name in labels.classes] for result in results]
        report = score_label_sets(
            y_true, probabilities_of(results), np.array(chosen), labels.classes
        )
    else:
        answered = np.array([result["label"] is not None for result in results])
        report = score_classes(y_true, probabilities_of(results), labels.classes, answered)
    if outside.any():
        scores = np.array([result["in_scope"] for result in every_result])
        report.values.update(score_rejection(scores[~outside], scores[outside]))
    cut = sum("tokens_cut" in result for result in every_result)
    report.values.update(examples=len(inside), texts_cut=cut)
    if not options.errors:
        return report
    if not labels.classes:
        return replace(report, details=_largest_errors(inside, y_true, results))
    return replace(report, details=_mistakes(examples, outside, every_result))


def _out_of_scope(
    examples: Sequence[Labelled], classes: Sequence[str], marks: Sequence[str]
) -> np.ndarray:
    """Tell which examples have one of `marks` as their only label, unless it is a class."""
    names = set(map(name_words, marks)) - set(map(name_words, classes)) if classes else set()
    return np.array([len(e.labels) == 1 and name_words(e.labels[0]) in names for e in examples])


def without_out_of_scope(examples: Sequence[Labelled], classes: Sequence[str]) -> list[Labelled]:
    """Leave out the examples that have a usual label for out-of-scope rows, and say so."""
    outside = _out_of_scope(examples, classes, EvaluationOptions().out_of_scope_labels)
    if outside.all():
        raise ZooError("Every row is out of scope. Add rows of the model's classes.")
    if outside.any():
        log.info(
            "Left out %d rows that are out of scope. `zoo evaluate` measures them.", outside.sum()
        )
    return list(compress(examples, ~outside))


def _mistakes(
    examples: Sequence[Labelled], outside: np.ndarray, results: Sequence[Result]
) -> list[dict[str, Any]]:
    """List the wrong answers, most confident first. Answering an out-of-scope text is one."""
    rows = []
    for index, (example, result) in enumerate(zip(examples, results, strict=True)):
        chances = {label_key(name): chance for name, chance in result["probabilities"].items()}
        predicted = result["labels"] if "labels" in result else [*filter(None, [result["label"]])]
        wanted, given = (set(map(label_key, each)) for each in (example.labels, predicted))
        if result["in_scope"] < IN_SCOPE if outside[index] else wanted == given:
            continue
        missed = wanted - given if "labels" in result and not outside[index] else ()
        sure = [*(chances[key] for key in given - wanted), *(1 - chances[key] for key in missed)]
        rows.append(
            {
                "example": index + 1,
                "text": show_text(example),
                "label": SEPARATOR.join(example.labels),
                "predicted": SEPARATOR.join(predicted),
                "confidence": max(sure, default=0.0),
            }
        )
    return sorted(rows, key=lambda row: -row["confidence"])


def _largest_errors(
    examples: Sequence[Labelled], y_true: np.ndarray, results: Sequence[Result]
) -> list[dict[str, Any]]:
    """List a regressor's answers, farthest from the label first."""
    rows: list[dict[str, Any]] = [
        {"example": n, "text": show_text(example), "label": label, "predicted": result["value"]}
        for n, example, label, result in zip(count(1), examples, y_true.tolist(), results)
    ]
    return sorted(rows, key=lambda row: -abs(row["label"] - row["predicted"]))


def score_rejection(inside: np.ndarray, outside: np.ndarray) -> dict[str, Any]:
    """Report what abstaining does, from the `in_scope` of the rows in and out of scope."""
    values: dict[str, Any] = {"out_of_scope_rejected": float(np.mean(outside < IN_SCOPE))}
    if len(inside):
        values["in_scope_kept"] = float(np.mean(inside >= IN_SCOPE))
        lowest_kept = np.quantile(inside, 1 - KEPT, method="lower")
        values["rejected_keeping_95"] = float(np.mean(outside < lowest_kept))
    return {**values, "out_of_scope_examples": len(outside)}


def score_values(y_true: np.ndarray, y_pred: np.ndarray) -> Report:
    """Report the Pearson and Spearman correlations and the mean absolute error.

    A correlation with a constant is undefined, so it is reported as None.
    """
    frame, defined = pd.DataFrame({"a": y_true, "b": y_pred}), np.ptp(y_true) and np.ptp(y_pred)
    values = {
        k: float(frame.corr(k).iloc[0, 1]) if defined else None for k in ("pearson", "spearman")
    }
    return Report({**values, "mean_absolute_error": float(np.abs(y_true - y_pred).mean())})


def _class_rows(
    y_true: np.ndarray, y_pred: np.ndarray, present: np.ndarray, classes: Sequence[str]
) -> list[dict[str, Any]]:
    """Return the precision, recall and F1 of each class whose index is in `present`."""
    scores = precision_recall_fscore_support(y_true, y_pred, labels=present, zero_division=0)
    return [
        {"label": classes[index], "precision": p, "recall": r, "f1": f1, "examples": int(size)}
        for index, p, r, f1, size in zip(present, *(s.tolist() for s in scores), strict=True)
    ]


def score_classes(
    y_true: np.ndarray, probabilities: np.ndarray, classes: Sequence[str], answered: Any = True
) -> Report:
    """Report accuracy, macro F1, calibration error, each class's scores and a confusion matrix.

    `y_true` holds class indices [examples], and `probabilities` is [examples, classes]. An example
    that was not `answered` counts as a mistake.
    """
    y_pred = np.where(answered, probabilities.argmax(1), -1)
    correct = y_pred == y_true
    rows = _class_rows(y_true, y_pred, np.union1d(y_true, y_pred[y_pred >= 0]), classes)
    values: dict[str, Any] = {
        "accuracy": float(correct.mean()),
        "macro_f1": float(np.mean([row["f1"] for row in rows])),
        "calibration_error": calibration_error(probabilities.max(1) * answered, correct),
    }
    return Report(values, rows, {"confusion.png": lambda: draw_confusion(y_true, y_pred, classes)})


def score_label_sets(
    y_true: np.ndarray, probabilities: np.ndarray, chosen: np.ndarray, classes: Sequence[str]
) -> Report:
    """Report micro and macro F1, exact match and calibration. Each array is [examples, classes]."""
    y_true = y_true > 0
    in_play = y_true | chosen
    present = np.flatnonzero(in_play.any(0))
    rows = _class_rows(y_true, chosen, present, classes) if len(present) else []
    # Nearly all labels are absent and improbable, and would make any model look well calibrated.
    likely = probabilities >= LIKELY
    values: dict[str, Any] = {
        "micro_f1": float(f1_score(y_true, chosen, average="micro", zero_division=1)),
        "macro_f1": float(np.mean([row["f1"] for row in rows] or 1)),
        "exact_match": float((y_true == chosen).all(1).mean()),
        "calibration_error": (
            calibration_error(probabilities[likely], y_true[likely]) if likely.any() else None
        ),
    }
    return Report(values, rows)
