"""Library code leaves the settings of the program that imports it alone."""

import gc
import os
import random
import subprocess
import sys

import numpy as np

import training
from tests.bare import bare_runs
from tests.tiny import TINY

SCRIPT = """
import gc, os
def settings():
    return dict(os.environ), gc.get_threshold(), gc.isenabled(), os.fstat(2).st_ino
before = settings()
import serving, zoo
from zoo.cli.terminal import without_native_notes
with without_native_notes():
    assert settings() == before
"""


def test_importing_changes_no_setting():
    env = {key: value for key, value in os.environ.items() if not key.startswith("TF_")}
    assert subprocess.run([sys.executable, "-c", SCRIPT], env=env).returncode == 0


def test_segmenting_leaves_the_garbage_collector_alone(segmenter, monkeypatch):
    calls = []
    monkeypatch.setattr(gc, "disable", lambda: calls.append("disable"))
    (result,) = segmenter.predict(["好 " * 50_001])
    assert not calls and result["spans"] == [[i, i + 1] for i in range(0, 100_002, 2)]


def test_training_leaves_the_random_generators_alone(tmp_path):
    before = random.getstate(), np.random.get_state()[1].tolist()
    with bare_runs():
        training.fit("lstm-lm", train=TINY["lstm-lm"].data, out=tmp_path, units=2, epochs=1)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before
