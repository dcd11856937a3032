"""Calibration, abstaining, several labels a text, and the lists of mistakes."""

import csv
import json

import numpy as np
import pytest
from scipy import special
from sklearn.metrics import f1_score

import training
import zoo
from tests.test_contract import assert_same
from tests.tiny import EXAMPLES, TINY
from training.engine.run import Run
from training.tasks.vib import calibration
from training.tasks.vib.labels import name_examples
from training.tasks.vib.scoring import score_label_sets, score_rejection
from zoo.models.vib.calibration import Calibrated
from zoo.models.vib.config import VibConfig
from zoo.storage.weights import read_arrays

with (EXAMPLES / "vib.csv").open(encoding="utf-8") as file:
    TICKETS = [(row["text"], row["label"]) for row in csv.DictReader(file)]


def test_the_fitted_temperature_is_the_one_that_drew_the_labels():
    random = np.random.default_rng(0)
    logits = random.normal(0, 4, (4000, 5))
    labels = (0.4 * logits + random.gumbel(size=logits.shape)).argmax(1)
    fitted = calibration.fit_calibration(logits, np.ones(4000), labels, has_prototypes=True)
    assert fitted.scale == pytest.approx(0.4, rel=0.06)


def test_a_few_right_answers_do_not_make_a_model_certain():
    fitted = calibration.fit_calibration(3 * np.eye(3), np.ones(3), np.arange(3), False)
    assert special.softmax(fitted.scale * 3 * np.eye(3), 1).max() < 0.99


def test_the_fitted_threshold_has_nearly_the_best_f1():
    random = np.random.default_rng(0)
    logits = random.normal(-3, 3, (3000, 6))
    truth = random.random(logits.shape) < special.expit(0.5 * logits - 1)
    fitted = calibration.fit_calibration(logits, np.ones(3000), truth, True)
    assert (fitted.scale, fitted.offset) == pytest.approx((0.5, -1), abs=0.08)
    chances = special.expit(fitted.scale * logits + fitted.offset)
    thresholds = [fitted.threshold, *np.linspace(0.05, 0.95, 19)]
    scores = [f1_score(truth, chances >= each, average="micro") for each in thresholds]
    assert scores[0] > max(scores) - 0.01 and scores[0] > scores[10] + 0.03


@pytest.mark.parametrize("rows", [5, 30, 200])
def test_the_radius_keeps_95_in_100_of_new_texts(rows):
    random = np.random.default_rng(0)
    radii = [calibration.fit_radius(random.lognormal(-2, 0.4, rows)) for _ in range(300)]
    assert np.mean(special.ndtr((np.log(radii) + 2) / 0.4)) == pytest.approx(0.95, abs=0.02)


def test_a_few_far_rows_do_not_put_unrelated_texts_in_scope():
    fitted = Calibrated(radius=calibration.fit_radius(np.array([0.3, 0.5, 0.7])))
    assert fitted.in_scope(0.9) < 0.5 < fitted.in_scope(0.7)


def test_only_names_that_say_something_become_examples():
    names = ["lostOr_stolen", "0", "B", "class_1", "class_2", "退款", "card/PIN"]
    assert [each.text for each in name_examples(names)] == ["lost or stolen", "退款", "card pin"]


@pytest.mark.parametrize("runtime", ["float32", "savedmodel"])
def test_a_text_without_a_known_token_has_no_label(trained, runtime):
    model = trained("vib").on(runtime)
    results = model.classify(["", " \n", "🍿", "你好", TICKETS[0][0]])
    assert [(each["label"], each["in_scope"]) for each in results[:4]] == [(None, 0)] * 4
    assert results[4]["label"] == TICKETS[0][1]
    assert model.spec.task().show(results[0]) == "(no label)"


def test_abstaining_takes_the_label_from_far_texts_only(trained):
    model, texts = trained("vib"), [text for text, _ in TICKETS] + ["0 1 2 3 4", "Hi", "- - -"]
    plain, careful = model.classify(texts), model.classify(texts, abstain=True)
    for before, after in zip(plain, careful, strict=True):
        assert after == {**before, "label": before["label"] if before["in_scope"] >= 0.5 else None}
    answered = [each["label"] is not None for each in careful]
    assert np.mean(answered[:-3]) > 0.9 and not any(answered[-3:])


def test_rejection_matches_a_count_by_hand():
    inside = np.r_[0.3, 0.45, np.full(19, 0.9)]
    assert score_rejection(inside, np.array([0.1, 0.4, 0.48, 0.7])) == pytest.approx(
        {
            "out_of_scope_rejected": 3 / 4,
            "in_scope_kept": 19 / 21,
            "rejected_keeping_95": 2 / 4,
            "out_of_scope_examples": 4,
        }
    )


def test_evaluation_keeps_out_of_scope_rows_apart_and_lists_mistakes(trained):
    model, known = trained("vib"), TICKETS[0]
    wrong = [(text, "account" if label != "account" else "billing") for text, label in TICKETS[1:4]]
    rows = [known, *wrong, ("0 1 2 3 4", "Out of scope"), (known[0], "oos"), ("🍿", "billing")]
    report = training.evaluate(model, rows, errors=True)
    assert report.values["accuracy"] == 1 / 5 and report.values["out_of_scope_rejected"] == 1 / 2
    assert sorted(row["example"] for row in report.details) == [2, 3, 4, 6, 7]
    answers = model.classify([row["text"] for row in report.details])
    confidences = [each["probabilities"].get(each["label"], 0) for each in answers]
    assert_same([row["confidence"] for row in report.details[:-1]], confidences[:-1])
    assert confidences == sorted(confidences, reverse=True)


def test_explain_lists_a_flipped_label_first(trained, tmp_path):
    rows = [*TICKETS * 3, ("=" + TICKETS[0][0], "account")]
    assert TICKETS[0][1] != "account"
    training.explain(trained("vib"), data=rows, out=tmp_path)
    found = json.loads((tmp_path / "data.json").read_bytes())
    first = found["mislabelled"][0]
    assert (first["example"], first["suggested"]) == (len(rows), TICKETS[0][1])
    assert {"label": "account", "taken_for": TICKETS[0][1], "examples": 1} in found["confused"]
    assert f"\n{len(rows)},'=" in (tmp_path / "mislabelled.csv").read_text(encoding="utf-8")
    assert (tmp_path / "confused.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(zoo.ZooError, match="Give --data"):
        training.explain(trained("vib"), "one text", out=tmp_path)


def test_label_set_measures_match_a_count_by_hand():
    truth, chosen = np.array([[1, 1, 0], [0, 0, 0], [0, 1, 0]]), np.eye(3, dtype=bool)[[0, 2, 1]]
    chosen[1] = False
    values = score_label_sets(truth, 0.9 * chosen, chosen, "abc").values
    assert values == pytest.approx(
        {"micro_f1": 4 / 5, "macro_f1": 5 / 6, "exact_match": 2 / 3, "calibration_error": 0.1}
    )


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    """A model that tells which of three words a text has, and the rows that it learnt from."""
    words, random = ["parcel", "account", "invoice"], np.random.default_rng(0)
    chosen = [[word for word in words if random.random() < 0.4] for _ in range(90)]
    rows = [(" ".join(["my", *each, str(n)]), ";".join(each)) for n, each in enumerate(chosen)]
    out = tmp_path_factory.mktemp("tagger")
    settings = {**TINY["vib"].settings, "epochs": 2}
    return training.fit("vib", train=rows, out=out, **settings), rows


def test_several_labels_are_learnt_from_joined_cells(tagger):
    model, rows = tagger
    texts = ["my parcel invoice 3", "my account 7", "my 5", ""]
    results = model.classify(texts)
    assert [sorted(each["labels"]) for each in results] == [
        ["invoice", "parcel"],
        ["account"],
        [],
        [],
    ]
    assert_same(results, model.classify(texts, runtime="savedmodel"))
    assert model.spec.task().cells(results[1])["predicted_labels"] == "account"
    assert training.evaluate(model, rows).values["micro_f1"] > 0.95
    (mistake,) = training.evaluate(model, [(texts[1], "parcel;account")], errors=True).details
    assert mistake["confidence"] == pytest.approx(1 - results[1]["probabilities"]["parcel"], 1e-3)


def test_a_model_from_a_multi_label_one_is_one_too(tagger):
    rows = [("my parcel", "parcel"), ("my invoice", "invoice"), ("my", "")]
    assert training.create("vib", rows, from_model=tagger[0].folder.path).spec.config.multi_label


def test_the_last_epoch_is_kept_even_if_an_earlier_one_was_better(tmp_path):
    history = [{"val_accuracy": 0.9, "val_loss": 1}, {"val_accuracy": 0.8, "val_loss": 1}]
    for keep, kept in (("last", history[1]), ("best", history[0])):
        run = Run(tmp_path, VibConfig(keep_epoch=keep), 1, "val_accuracy", True, history=history)
        assert run.best == kept and run.beats_best(history[1]) == (keep == "last")


def test_the_final_fit_moves_only_the_prototypes_and_after_the_measurement(tagger):
    folder = tagger[0].folder
    before, after = read_arrays(folder.path / "checkpoints/best.safetensors"), folder.weights()
    changed = {name for name in after if not np.array_equal(before[name], after[name])}
    assert changed - {"calibration/values"} == {"output/kernel"}
    assert "before the final fit" in folder.manifest.metrics[0].data


def test_the_final_fit_corrects_a_held_out_mistake():
    kernel, row = np.eye(2, dtype="float32"), np.array([[0.75, 0.66]])
    moved = calibration.move_prototypes({"output/kernel": kernel}, row, np.array([[-0.8, 0.8]]), 10)
    directions = moved["output/kernel"] / np.linalg.norm(moved["output/kernel"], axis=0)
    assert (row @ directions).argmax() == 1
