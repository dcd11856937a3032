import itertools
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

import training
import zoo
from tests import tiny
from tests.bare import bare_runs
from tests.training.test_runner import DATA, SETTINGS, snapshot, without_saved_model
from tests.zoo.cli.test_cli import invoke
from training.tuning.spaces import Range, plan, read_space, resume_plan
from zoo.family import FAMILIES, get_family
from zoo.storage.folder import open_folder

CONFIG = get_family("segmenter").config


def test_a_grid_has_every_combination_once():
    tries = ["l2=0, 1e-6", "architecture=stacked,unstacked", "patience=none", "patience=2"]
    tried = plan(CONFIG, read_space(CONFIG, tries), None, 0)
    found = [CONFIG.parse(each) for each in tried]
    assert len(found) == 8
    assert {(c.l2, c.architecture, c.patience) for c in found} == set(
        itertools.product([0, 1e-6], ["stacked", "unstacked"], [None, 2])
    )


def test_a_random_search_is_seeded_and_can_be_extended():
    space = read_space(CONFIG, ["learning_rate=1e-5..1e-1", "units=8..16", "dropout=0..0.5"])
    tried = plan(CONFIG, space, 60, 0)
    assert tried[:5] == plan(CONFIG, space, 5, 0) != plan(CONFIG, space, 5, 1)
    frame = pd.DataFrame(tried)
    assert 2e-4 < frame["learning_rate"].median() < 5e-3  # on a log scale
    assert frame["units"].dtype == int and frame["units"].between(8, 16).all()
    assert frame["dropout"].between(0, 0.5).all()


def test_neighbouring_seeds_share_no_trials():
    space = {"learning_rate": Range(1e-5, 1e-1), "dropout": Range(0, 0.5)}
    trials = [trial for seed in range(3) for trial in plan(CONFIG, space, 6, seed)]
    assert len({trial["learning_rate"] for trial in trials}) == 18


def test_draws_from_lists_are_seeded_distinct_and_can_be_extended():
    space = {"units": [1, 2, 3, 4], "window": [8, 9, 10]}
    whole = plan(CONFIG, space, 20, 0)
    assert len(whole) == len({tuple(trial.values()) for trial in whole}) == 12
    assert all(plan(CONFIG, space, count, 0) == whole[:count] for count in range(1, 12))
    assert whole != plan(CONFIG, space, 20, 1)


def test_a_grid_resumes_in_its_recorded_order():
    space = read_space(CONFIG, ["vectors=a/v.txt,b/v.txt", "l2=0,1e-5"])
    order = [{"vectors": v, "l2": l2} for v in space["vectors"] for l2 in space["l2"]]
    recorded = [CONFIG.parse(trial).model_dump(mode="json") for trial in order]
    assert resume_plan(CONFIG, space, plan(CONFIG, space, None, 0), recorded) == order


def test_a_released_random_search_resumes_with_its_own_trials(tmp_path):
    out = shutil.copytree(tiny.DATA / "released-search", tmp_path / "search")
    space = {"learning_rate": Range(1e-3, 1e-1), "bptt": Range(4, 12), "dropout": [0, 0.1]}
    settings = {"layers": 1, "units": 2, "embedding_dim": 2, "vocab_size": 20, "epochs": 1}
    settings |= {"steps_per_epoch": 3, "batch_size": 2, "softmax_samples": 0, "trials": 4}

    def tune(**changes):
        arguments = {"train": out / "lstm-lm.txt", "space": space, **settings, **changes}
        with bare_runs():
            training.tune("lstm-lm", out=out, resume=True, **arguments)

    def record():
        return json.loads((out / "checkpoints/search.json").read_bytes())

    before = record()
    for changes, message in [
        ({"space": space | {"bptt": Range(4, 11)}}, r"bptt=12 in trial 1 \(now 11"),
        ({"space": space | {"dropout": [0.1, 0.2]}}, "dropout=0.0 in trial 1"),
        ({"space": {"bptt": space["bptt"]}}, "learning_rate=0.00186 in trial 1"),
        ({"units": 3}, "units=2 in trial 1"),
        ({"trials": 1}, "3 trials"),
    ]:
        with pytest.raises(zoo.ZooError, match=message):
            tune(**changes)
    assert record() == before

    tune()
    after = record()
    assert list(after["results"]) == ["001", "002", "003", "004"]
    assert after["results"]["001"] == before["results"]["001"]
    assert all(each.items() <= after["trials"][n].items() for n, each in before["trials"].items())


@pytest.mark.parametrize("family", FAMILIES)
def test_any_setting_can_be_searched(family):
    config = get_family(family).config
    for name, default, _ in config.reference():
        (values,) = plan(config, read_space(config, [f"{name}={default}"]), None, 0)
        assert config.parse(values) == config()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--try", "unit=1"], "Did you mean 'units'"),
        (["--try", "dropout=0.1,2"], "dropout: "),
        (["--try", "optimizer=1..2"], "A range is of a number"),
        (["--try", "l2=0,1", "--set", "l2=0"], "both searched and set"),
        (["--try", "seed=1,2"], "Give --valid"),
        (["--try", "l2=0..1", "--trials", "0"], "1 to 1,000 trials"),
    ],
)
def test_a_mistake_in_any_trial_shows_before_the_first(arguments, message, tmp_path):
    result = invoke("tune", "segmenter", "--train", DATA, "--out", tmp_path / "out", *arguments)
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


@without_saved_model
def test_a_search_resumes_outlives_a_diverging_trial_and_keeps_the_best(tmp_path):
    settings = {k: v for k, v in SETTINGS.items() if k != "learning_rate"}
    settings |= {"optimizer": "sgd", "clip_norm": None, "epochs": 2, "recurrent_dropout": 0}

    def tune(rates=(1e-6, 1.0, 1e38), train=DATA, **more):
        space = {"learning_rate": rates}
        return training.tune(
            "segmenter", train=train, out=tmp_path, space=space, **settings, **more
        )

    assert tune(max_minutes=0).predict(["好"])
    before = snapshot(tmp_path)
    for more, message in [
        ({}, "already holds a search"),
        ({"resume": True, "rates": Range(1, 2)}, r"learning_rate=1e-06 in trial 1 \(now"),
        ({"resume": True, "train": [DATA, DATA]}, "other training data"),
    ]:
        with pytest.raises(zoo.ZooError, match=message):
            tune(**more)
    assert snapshot(tmp_path) == before

    model = tune(resume=True)
    table = pd.read_csv(tmp_path / "trials.csv", index_col="trial")
    logs = [pd.read_csv(tmp_path / f"trials/00{n}/log.csv")["val_f1"].max() for n in (1, 2)]
    assert list(table["val_f1"][:2].astype(float)) == pytest.approx(logs, abs=1e-5)
    assert table["val_f1"][3] == "diverged" and logs[1] > logs[0]
    assert model.spec.config.learning_rate == 1.0
    assert model.folder.manifest.metrics[0].values["f1"] == pytest.approx(logs[1])
    np.testing.assert_equal(model.folder.weights(), open_folder(tmp_path / "trials/002").weights())

    shown = EventAccumulator(str(tmp_path / "logs/002")).Reload().PluginTagToContent("hparams")
    start = metadata.parse_session_start_info_plugin_data(shown[metadata.SESSION_START_INFO_TAG])
    assert {key: value.number_value for key, value in start.hparams.items()} == {"learning_rate": 1}
    assert (
        "best_f1"
        in EventAccumulator(str(tmp_path / "logs/002/validation")).Reload().Tags()["tensors"]
    )
