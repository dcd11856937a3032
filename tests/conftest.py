import functools
import logging
import os
import subprocess
import sys

import filelock
import platformdirs
import pytest
from hypothesis import settings

import training
import zoo
from tests.tiny import DATA, TINY
from zoo.cli.terminal import configure_process

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
configure_process()  # as the command does, which makes tracing a tenth faster

# Pipecat's requirements conflict with requirements.lock, so .ci/frameworks runs these tests.
collect_ignore = ["frameworks"]


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """A temporary folder that all test processes share."""
    home = tmp_path_factory.getbasetemp()
    return home.parent if "PYTEST_XDIST_WORKER" in os.environ else home


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory, shared_folder):
    """Exports of bare checkpoints and records of bases stay out of the developer's own folders."""
    home = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(platformdirs, "user_cache_path", lambda name: home / name)
        patch.setenv("XDG_DATA_HOME", str(shared_folder / "data"))
        yield


@pytest.fixture(scope="session", autouse=True)
def untouched_data():
    """Loading a model writes its graphs into its folder, so a test must load a copy of these."""

    def files():
        return {path: path.stat().st_mtime_ns for path in DATA.rglob("*")}

    before = files()
    yield
    assert files() == before


@pytest.fixture(scope="session")
def trained(shared_folder):
    """A family's tiny model, trained once and validated on its own training data."""

    @functools.cache
    def train(family):
        tiny, out = TINY[family], shared_folder / f"tiny-{family}"
        with filelock.FileLock(f"{out}.lock"):
            if out.exists():
                return zoo.load(out)
            return training.fit(family, train=tiny.data, valid=tiny.data, out=out, **tiny.settings)

    return train


@pytest.fixture(scope="session")
def segmenter(trained):
    return trained("segmenter")


@pytest.fixture(scope="session")
def shipped_segmenter():
    return zoo.load("segmenter-zh")


@pytest.fixture(scope="session", params=["segmenter-zh", "segmenter-zh-open"])
def either_segmenter(request):
    return zoo.load(request.param)


@pytest.fixture(scope="session")
def command():
    """Run `zoo` in a process of its own, without the quiet log level that this one has set."""
    env = {key: value for key, value in os.environ.items() if key != "TF_CPP_MIN_LOG_LEVEL"}

    def run(*args, **kwargs):
        argv = [sys.executable, "-m", "zoo", *map(str, args)]
        return subprocess.run(argv, capture_output=True, encoding="utf-8", env=env, **kwargs)

    return run


@pytest.fixture
def notes(caplog, monkeypatch):
    for name in ("zoo", "training"):
        monkeypatch.setattr(logging.getLogger(name), "propagate", True)
        caplog.set_level(logging.INFO, name)
    return caplog
