"""Several devices or workers learn what one does."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.tiny import ROOT
from tests.training.engine import worker
from training.engine.cluster import count_workers
from zoo.family import FAMILIES
from zoo.storage.weights import read_arrays


def start(home, devices, jobs, **env):
    argv = [sys.executable, "-m", "tests.training.engine.worker", home, str(devices), *jobs]
    return subprocess.run(
        argv, cwd=ROOT, env={**os.environ, **env}, capture_output=True, text=True, timeout=900
    )


def two_workers(home, *jobs):
    """Each has a folder of its own, as machines without a shared disk do."""
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (a, b)]}

    def run(index):
        config = {"cluster": cluster, "task": {"type": "worker", "index": index}}
        return start(home / str(index), 1, jobs[index], TF_CONFIG=json.dumps(config))

    with ThreadPoolExecutor() as pool:
        return list(pool.map(run, (0, 1)))


# These two have the most that a team can get wrong: a carried state, and rows too few to share.
EACH = [
    pytest.param(f, marks=() if f in ("lstm-lm", "vib") else pytest.mark.slow) for f in FAMILIES
]


@pytest.fixture(scope="module")
def families(request):
    """Those whose tests will run. A process trains them all, to start TensorFlow only once."""
    tests = [test for test in request.session.items if test.path == request.path]
    return [f for f in FAMILIES if f == "lstm-lm" or any(f"[{f}]" in test.name for test in tests)]


@pytest.fixture(scope="module")
def alone(tmp_path_factory, families):
    home = tmp_path_factory.mktemp("alone")
    for family in families:
        worker.train_without_export(family, home / family)
    return home


@pytest.fixture(scope="module")
def devices(tmp_path_factory, families):
    home = tmp_path_factory.mktemp("devices")
    done = start(home, 2, families)
    assert done.returncode == 0, done.stderr
    return home


@pytest.fixture(scope="module")
def workers(tmp_path_factory, families):
    """They train every family, and then the second is killed in a further run."""
    home = tmp_path_factory.mktemp("workers")
    chief, other = two_workers(home, [*families, "live"], [*families, "die"])
    assert other.returncode == -signal.SIGKILL, other.stderr
    return home, chief


def assert_same_run(left, right):
    logs = [pd.read_csv(path / "log.csv") for path in (left, right)]
    pd.testing.assert_frame_equal(*logs, rtol=1e-3, atol=1e-4)
    for name in ("weights.safetensors", "checkpoints/latest.safetensors"):
        found, wanted = (read_arrays(path / name) for path in (left, right))
        assert found.keys() == wanted.keys()
        for key in wanted.keys() - {"progress"}:
            np.testing.assert_allclose(found[key], wanted[key], rtol=5e-3, atol=2e-5, err_msg=key)


@pytest.mark.parametrize("family", EACH)
def test_two_devices_learn_what_one_does(family, alone, devices):
    assert_same_run(devices / family, alone / family)


@pytest.mark.parametrize("family", EACH)
def test_two_workers_learn_what_one_does(family, alone, workers):
    home, _ = workers
    assert_same_run(home / "0" / family, alone / family)
    assert not (home / "1").exists()


@pytest.mark.slow
def test_a_run_goes_on_after_a_worker_is_killed(alone, workers):
    home, chief = workers
    assert "Another worker has stopped" in chief.stderr
    assert zoo.storage.folder.open_folder(home / "0/broken").weights()
    chief, other = two_workers(home, ["resume"], ["resume"])
    assert (chief.returncode, other.returncode) == (0, 0), chief.stderr + other.stderr
    assert (chief.stdout[:10], other.stdout) == ("<zoo.Model", "None\n")
    assert_same_run(home / "0/broken", alone / "lstm-lm")
    assert not (home / "1").exists()


@pytest.mark.parametrize(
    "config",
    [
        "{worker",
        '{"cluster": {"worker": ["a:1", "b:1"]}}',
        '{"cluster": {"worker": ["a:1"]}, "task": {"type": "worker", "index": 1}}',
        '{"cluster": {"worker": ["a:1"], "ps": ["b:1"]}, "task": {"type": "ps", "index": 0}}',
    ],
)
def test_a_wrong_tf_config_is_explained(config, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(zoo.ZooError, match="TF_CONFIG must be like"):
        count_workers()
