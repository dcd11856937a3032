"""The classifier as a scikit-learn estimator."""

import importlib
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

import zoo
from zoo.io.cells import cell_text
from zoo.io.files import write_atomically
from zoo.storage.folder import MANIFEST, WEIGHTS
from zoo.storage.saving import check_destination


class TextClassifier(ClassifierMixin, BaseEstimator):
    """Trains a `vib` model in `fit`, for use in a Pipeline, a search or `cross_val_score`.

    `X` is a list or a column of texts, or two columns for pairs. `y` has a class for each text, or
    is an indicator matrix for several labels. A pickle holds the model's files, but not its base.

    Args:
        base: The encoder. The default is chosen by the texts' language.
        epochs: Passes over the data, or None for the family's default.
        learning_rate: The highest learning rate, or None for the family's default.
        random_state: The seed of the split, the first weights and the shuffling.
        settings: Any other settings of `zoo train vib`.

    Example:
        classifier = TextClassifier().fit(texts, labels)
        classifier.predict(["Where is my parcel?"])
    """

    def __init__(
        self,
        base: str = "auto",
        *,
        epochs: int | None = None,
        learning_rate: float | None = None,
        random_state: int = 0,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.base = base
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.settings = settings

    def fit(self, X: Any, y: Any) -> Self:
        """Train on the texts `X` and their labels `y`. This needs the full install."""
        rows = _text_rows(X)
        check_consistent_length(rows, y)
        check_classification_targets(y)
        multi_label = type_of_target(y) == "multilabel-indicator"
        if multi_label:
            marks = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
            classes = np.arange(marks.shape[1])
            names = _class_names(getattr(y, "columns", classes))
            labels: list[Any] = [[names[index] for index in np.flatnonzero(row)] for row in marks]
        else:
            classes, indices = np.unique(column_or_1d(y, warn=True), return_inverse=True)
            names = _class_names(classes)
            labels = [names[index] for index in indices]
        named = {"epochs": self.epochs, "learning_rate": self.learning_rate}
        settings = {
            **{"base": self.base, "seed": self.random_state},
            **{name: value for name, value in named.items() if value is not None},
            **(self.settings or {}),
            **{"multi_label": multi_label, "regression": False},
        }
        examples = [(*row, label) for row, label in zip(rows, labels, strict=True)]
        training = importlib.import_module("training")  # which the rest of `zoo` does without
        with tempfile.TemporaryDirectory() as scratch:
            model = training.fit("vib", train=examples, out=scratch, export=False, **settings)
            self._files = _read_files(model)
        self.classes_, self._names = classes, names
        self._loaded: tuple[zoo.Model, tempfile.TemporaryDirectory] | None = None
        return self

    @property
    def model_(self) -> zoo.Model:
        """Return the trained `zoo.Model`, whose results also have `in_scope`."""
        check_is_fitted(self)
        if self._loaded is None:
            scratch = tempfile.TemporaryDirectory()  # it is deleted with this estimator
            self.save(scratch.name)
            self._loaded = zoo.load(scratch.name), scratch
        return self._loaded[0]

    def save(self, path: str | Path) -> None:
        """Write the trained model as a model folder, which `zoo.load` and `zoo serve` open."""
        check_is_fitted(self)
        check_destination(path := Path(path).expanduser())
        for name, content in self._files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path / name, content)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities [texts, classes], in the order of `classes_`."""
        chances = [result["probabilities"] for result in self._classify(X)]
        table = [[each.get(name, 0.0) for name in self._names] for each in chances]
        return np.reshape(table, (-1, len(self._names)))

    def predict(self, X: Any) -> np.ndarray:
        """Return each text's likeliest class or, for several labels, an indicator matrix."""
        if not self.model_.spec.config.multi_label:
            return self.classes_[self.predict_proba(X).argmax(1)]
        marks = [[name in result["labels"] for name in self._names] for result in self._classify(X)]
        return np.array(marks, int).reshape(-1, len(self._names))

    def _classify(self, X: Any) -> list[dict[str, Any]]:
        keys = ("text", "text_pair")
        rows = _text_rows(X)
        inputs = [dict(zip(keys, row, strict=True)) if row[1:] else row[0] for row in rows]
        return self.model_.predict(inputs)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {"_loaded": None} if "_loaded" in state else state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.one_d_array = True, True
        tags.classifier_tags.multi_label = True
        return tags


def _text_rows(X: Any) -> list[list[str]]:
    """Return each sample's one text, or the two of a pair. A missing value is an empty text."""
    table = np.asarray(X, object)
    table = table[:, None] if table.ndim == 1 else table
    if table.ndim != 2 or table.shape[1] not in (1, 2):
        raise ValueError(
            f"X must be a list or a column of texts, or two columns for pairs, but it has the "
            f"shape {table.shape}. Leave out any vectoriser before this step."
        )
    return [list(map(cell_text, row)) for row in table]


def _class_names(classes: Any) -> list[str]:
    """Name the classes for training, by their numbers if two names would count as one class."""
    names = [str(each).strip("[] \t\r\n") for each in classes]
    distinct = {name.casefold().removesuffix(".0") for name in names} - {""}
    return names if len(distinct) == len(names) else list(map(str, range(len(names))))


def _read_files(model: zoo.Model) -> dict[str, bytes]:
    """Return the contents of the files that make up a model, with its model.json last."""
    folder = model.folder
    extras = [*folder.path.glob("onnx/*"), *folder.path.glob("*.md"), *folder.path.glob("*.txt")]
    names = [path.relative_to(folder.path).as_posix() for path in extras]
    names += [*folder.manifest.assets, WEIGHTS, MANIFEST]
    return {name: (folder.path / name).read_bytes() for name in names}
