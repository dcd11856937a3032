"""Finding the rows of a data set that are probably mislabelled, and the classes that are confused.

A model has learnt its training rows by heart, mistakes included. So each row is also judged by a
linear classifier that has not seen it, on the features of the encoder as it was before training.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special
from sklearn.linear_model import LogisticRegression

from training.data.readers.labelled import Labelled
from training.evaluation.report import Explanation
from training.tasks.vib.labels import as_matrix, targets
from training.tasks.vib.plots import draw_confused_pairs
from training.tasks.vib.scoring import probabilities_of, show_text, to_inputs, without_out_of_scope
from zoo.errors import ZooError
from zoo.model import Model
from zoo.models.vib.labels import read_labels
from zoo.models.vib.tasks import SEPARATOR

FOLDS = 5
LISTED_SHARE = 0.1  # of the rows, or more if more are in doubt
MODEL_WEIGHT = 0.25  # of the model's own opinion


def explain_data(model: Model, examples: Sequence[Labelled]) -> Explanation:
    """Rank the rows by how doubtful their labels are, and count the pairs of confused classes."""
    labels = read_labels(model.spec.assets)
    classes, multi_label = labels.classes, bool(model.spec.config.multi_label)
    if not classes:
        raise ZooError(
            "A regressor has no classes to analyse. Use `zoo evaluate --set errors=true`."
        )
    inside = set(without_out_of_scope(examples, classes))
    numbers = [number for number, example in enumerate(examples, 1) if example in inside]
    examples = [examples[number - 1] for number in numbers]
    if len(examples) < 2 * FOLDS:
        raise ZooError(f"Give at least {2 * FOLDS} rows, so that they can be compared.")
    given = as_matrix(targets(examples, labels, multi_label), len(classes))
    own = probabilities_of(model.predict(to_inputs(examples)))
    others = cross_validate(_pretrained_features(model, examples), given, multi_label)
    # A row cannot be judged by others if no other has its label.
    unique = (given[:, given.sum(0) == 1] > 0).any(1, keepdims=True)
    chances = np.where(unique, own, _combine(own, others, multi_label))

    if multi_label:
        suggested, doubt = chances >= 0.5, np.abs(given - chances).max(1)
    else:
        suggested, right = as_matrix(chances.argmax(1), len(classes)), (chances * given).sum(1)
        rival = (chances * (1 - given)).max(1)
        doubt = rival / (rival + right)
    count = max(round(LISTED_SHARE * len(examples)), np.count_nonzero(doubt > 0.5))
    rows = [
        {
            "example": numbers[index],
            "text": show_text(examples[index]),
            "label": SEPARATOR.join(examples[index].labels),
            "suggested": SEPARATOR.join(np.array(classes, object)[suggested[index] > 0]),
            "doubt": round(float(doubt[index]), 4),
        }
        for index in np.argsort(-doubt, kind="stable")[:count]
    ]
    pairs = confused_pairs(given > 0, suggested > 0, classes)
    return Explanation(
        {"examples": len(examples), "mislabelled": rows, "confused": pairs},
        {"confused.png": draw_confused_pairs(pairs, classes)},
        {"mislabelled.csv": rows},
    )


def _pretrained_features(model: Model, examples: Sequence[Labelled]) -> np.ndarray:
    """Return the centred features of the model's encoder before training, as unit vectors."""
    from training.tasks.vib.batches import encode_rows, labelled_batches

    config = model.spec.config.model_copy(update={"tuning": "frozen", "label_names": False})
    spec = replace(model.spec, config=config)
    batches = labelled_batches(examples, spec, training=False)
    features = encode_rows(spec.network(), batches, np.arange(len(examples)))
    features -= features.mean(0)
    return features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-9)


def cross_validate(features: np.ndarray, given: np.ndarray, multi_label: bool) -> np.ndarray:
    """Return each row's probabilities [rows, classes], from classifiers that have not seen it."""
    chances = np.zeros(given.shape)
    # In this order, a class's rows go to different folds, even if it has few.
    order = np.argsort(given.argmax(1), kind="stable")
    for fold in range(FOLDS):
        test = order[fold::FOLDS]
        train = np.setdiff1d(order, test)
        if multi_label:
            for index, column in enumerate(given.T.astype(int)):
                chances[test, index] = _fit_predict(features, column, 2, train, test)[:, 1]
        else:
            chances[test] = _fit_predict(features, given.argmax(1), given.shape[1], train, test)
    return chances


def _fit_predict(
    features: np.ndarray, y: np.ndarray, classes: int, train: np.ndarray, test: np.ndarray
) -> np.ndarray:
    chances, present = np.zeros((len(test), classes)), np.unique(y[train])
    chances[:, present] = 1
    if len(present) > 1:
        regression = LogisticRegression(C=10, max_iter=1000, tol=1e-3).fit(
            features[train], y[train]
        )
        chances[:, present] = regression.predict_proba(features[test])
    return chances


def _combine(own: np.ndarray, others: np.ndarray, multi_label: bool) -> np.ndarray:
    """Average two sets of probabilities as logits."""
    to_logits = special.logit if multi_label else np.log
    own, others = (to_logits(np.clip(each, 1e-6, 1 - 1e-6)) for each in (own, others))
    logits = MODEL_WEIGHT * own + (1 - MODEL_WEIGHT) * others
    return special.expit(logits) if multi_label else special.softmax(logits, 1)


def confused_pairs(
    given: np.ndarray, suggested: np.ndarray, classes: Sequence[str]
) -> list[dict[str, Any]]:
    """Count the rows that have one label and seem to need another, commonest pair first."""
    counts = Counter(
        (classes[wrong], classes[right])
        for has, needs in zip(given, suggested, strict=True)
        for wrong in np.flatnonzero(has & ~needs).tolist()
        for right in np.flatnonzero(needs & ~has).tolist()
    )
    return [{"label": a, "taken_for": b, "examples": n} for (a, b), n in counts.most_common()]
