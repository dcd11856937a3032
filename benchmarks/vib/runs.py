"""One benchmark run each: of the classifier, of a frozen baseline, and of flipped labels."""

import json
import random
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer, normalize

import training
from benchmarks.vib.data_sets import DataSet
from training.data.readers.labelled import Labelled
from training.tasks.vib.batches import encode_rows, labelled_batches
from training.tasks.vib.labels import is_multi_label
from training.tasks.vib.scoring import score_rejection

Figures = dict[str, dict[str, Any]]  # each test set's metrics
FLIPPED, SEARCHED = 0.05, 0.1


def classifier(data: Path, data_set: DataSet, seed: int, settings: dict[str, Any]) -> Figures:
    """Train the classifier. A test row whose label is not in the training data is a mistake."""
    train, tests = data_set.read(data, seed)
    known = {label for example in train for label in example.labels} | {"out_of_scope"}
    figures = {}
    with tempfile.TemporaryDirectory() as out:
        start, cpu_start = time.monotonic(), time.process_time()
        model = training.fit("vib", train=train, out=out, seed=seed, **settings)
        times = {
            "seconds": time.monotonic() - start,
            "CPU seconds": time.process_time() - cpu_start,
        }
        for name, test in tests.items():
            usable = [e for e in test if model.spec.config.regression or known >= {*e.labels}]
            values: dict[str, Any] = training.evaluate(model, usable).values
            if "accuracy" in values:
                values["accuracy"] *= 1 / (1 + (len(test) - len(usable)) / values["examples"])
            elif len(usable) < len(test):
                raise ValueError("The test set has labels that the training data lacks.")
            figures[name] = values | times
    return figures


def frozen(data: Path, data_set: DataSet, seed: int, settings: dict[str, Any]) -> Figures:
    """Fit scikit-learn's logistic regression to the unit vectors of a frozen MiniLM."""
    train, tests = data_set.read(data, seed)
    name = "paraphrase-multilingual" if "xsid" in data_set.train else "all"
    base = f"hf://sentence-transformers/{name}-MiniLM-L12-v2"
    encoder, test = training.create("vib", train, base=base, tuning="frozen"), tests[""]

    def encode(examples: Sequence[Labelled]) -> np.ndarray:
        any_label = [example._replace(label=train[0].label) for example in examples]
        batches = labelled_batches(any_label, encoder.spec, training=False)
        return normalize(encode_rows(encoder.network, batches, np.arange(len(examples))))

    regression = LogisticRegression(C=100, max_iter=1000)
    labels, wanted = ([example.label for example in part] for part in (train, test))
    if is_multi_label(train):
        marks = MultiLabelBinarizer().fit([*labels, *wanted])
        fitted = OneVsRestClassifier(regression).fit(encode(train), marks.transform(labels))
        found = fitted.predict(encode(test))
        return {"": {"micro_f1": f1_score(marks.transform(wanted), found, average="micro")}}
    chances = regression.fit(encode(train), labels).predict_proba(encode(test))
    inside, sure = np.array(wanted) != "out_of_scope", chances.max(1)
    values = {"accuracy": np.mean((regression.classes_[chances.argmax(1)] == wanted)[inside])}
    if not inside.all():
        rejection = score_rejection(sure[inside], sure[~inside])
        values["rejected_keeping_95"] = rejection["rejected_keeping_95"]
    return {"": values}


def flipped_labels(data: Path, data_set: DataSet, seed: int, settings: dict[str, Any]) -> Figures:
    """Flip some training labels, train on them, and see how many `zoo explain` lists first."""
    train, draws = data_set.read(data, seed)[0], random.Random(seed)
    classes = sorted({example.label for example in train})
    flipped = draws.sample(range(len(train)), round(FLIPPED * len(train)))
    for index in flipped:
        others = [name for name in classes if name != train[index].label]
        train[index] = train[index]._replace(label=draws.choice(others))
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        model = training.fit(
            "vib", train=train, out=out / "run", seed=seed, export=False, **settings
        )
        training.explain(model, data=train, out=out)
        listed = json.loads((out / "data.json").read_bytes())["mislabelled"]
    first = {row["example"] - 1 for row in listed[: round(SEARCHED * len(train))]}
    return {"": {"found": len(first.intersection(flipped)) / len(flipped)}}
