"""The classifier inside scikit-learn's own machinery."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import zoo
from tests.tiny import BERT
from zoo.integrations.sklearn import TextClassifier

FRAME = pd.DataFrame({"body": [f"{word} {n}" for n in range(8) for word in ("parcel", "account")]})
Y = np.tile([10, 2], 8)  # which sort otherwise as texts


def quick():
    return TextClassifier(str(BERT), epochs=1, settings={"tuning": "frozen"})


def test_it_is_cross_validated_in_a_pipeline():
    pipeline = make_pipeline(FunctionTransformer(lambda frame: frame["body"].str.upper()), quick())
    assert cross_val_score(pipeline, FRAME, Y, cv=2, scoring="roc_auc").tolist() == [1, 1]


def test_a_pickle_holds_the_model_and_it_saves_as_a_folder(tmp_path):
    marks = np.c_[Y == 10, Y == 2, Y == 10, np.zeros(16)].astype(int)
    fitted = quick().fit(FRAME, marks)
    chances, content = fitted.predict_proba(FRAME), pickle.dumps(fitted)
    del fitted
    restored = pickle.loads(content)
    np.testing.assert_array_equal(restored.predict_proba(FRAME), chances)
    np.testing.assert_array_equal(restored.predict(FRAME["body"]), marks)
    restored.save(tmp_path / "model")
    assert sorted(zoo.load(tmp_path / "model").classify(["parcel 1"])[0]["labels"]) == ["0", "2"]


def test_it_refuses_vectors_and_use_before_fitting():
    with pytest.raises(ValueError, match="Leave out any vectoriser"):
        quick().fit(np.zeros((16, 5)), Y)
    with pytest.raises(NotFittedError):
        quick().predict(["parcel"])
