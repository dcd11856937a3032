import functools
import os
import subprocess
import sys

import pytest
from hypothesis import settings

import training
import zoo
from tests.tiny import TINY

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A family's tiny model, trained once and validated on its own training data."""

    @functools.cache
    def train(family):
        tiny = TINY[family]
        out = tmp_path_factory.mktemp("runs") / f"tiny-{family}"
        return training.fit(family, train=tiny.data, valid=tiny.data, out=out, **tiny.settings)

    return train


@pytest.fixture(scope="session")
def segmenter(trained):
    return trained("segmenter")


@pytest.fixture(scope="session")
def shipped_segmenter():
    return zoo.load("segmenter-zh")


@pytest.fixture(scope="session")
def command():
    """Run `zoo` in a process of its own, without the quiet log level that this one has set."""
    env = {key: value for key, value in os.environ.items() if key != "TF_CPP_MIN_LOG_LEVEL"}

    def run(*args, **kwargs):
        argv = [sys.executable, "-m", "zoo", *map(str, args)]
        return subprocess.run(argv, capture_output=True, encoding="utf-8", env=env, **kwargs)

    return run
