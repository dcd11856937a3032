import errno
import json
import os
import shutil
import signal
from pathlib import Path
from unittest import mock

import filelock
import keras
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import training
import zoo
from tests.bare import bare_runs
from tests.tiny import TINY
from training import runner
from training.callbacks import control
from training.engine.run import Run
from training.tasks.base import get_training_task
from zoo.settings import Config
from zoo.storage.folder import open_folder, write_folder
from zoo.storage.manifest import CardText, DataCredit
from zoo.storage.weights import read_arrays

DATA = TINY["segmenter"].data
SETTINGS = {
    **TINY["segmenter"].settings,
    "batch_size": 16,
    "min_epoch_steps": 1,
    "recurrent_dropout": 0.1,
    "schedule": "plateau",
    "l2": 1e-5,
    "fold_traditional": False,
}
# A finished run is still evaluated, on ONNX Runtime.
without_saved_model = mock.patch.object(runner, "matching_exports", lambda folder: [])


def fit(out, train=DATA, **changes):
    return training.fit("segmenter", train=train, out=out, **{**SETTINGS, **changes})


def assert_same_run(left, right):
    assert (left / "log.csv").read_text() == (right / "log.csv").read_text()
    for name in ("weights.safetensors", "checkpoints/latest.safetensors"):
        np.testing.assert_equal(read_arrays(left / name), read_arrays(right / name))


def snapshot(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


class CtrlC(keras.callbacks.Callback):
    def __init__(self, step):
        self.step = step

    def on_train_batch_begin(self, batch, logs=None):
        if self.step in (None, self.model.optimizer.iterations.numpy()):
            self.happen()

    def happen(self):
        signal.raise_signal(signal.SIGINT)


class FullDisk(CtrlC):
    def __init__(self, step, patch):
        self.step, self.patch = step, patch

    def happen(self):
        full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self.patch.setattr(os, "fsync", mock.Mock(side_effect=full))


@pytest.fixture(autouse=True)
def in_the_foreground():
    """A job in a shell's background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return fit(tmp_path_factory.mktemp("runs") / "unbroken").folder.path


def progress(path):
    saved = json.loads(read_arrays(path / "checkpoints/latest.safetensors")["progress"].tobytes())
    return saved["step"], len(saved["history"])


@without_saved_model
def test_a_run_that_meets_every_mishap_equals_an_unbroken_one(run, tmp_path, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path, callbacks=[CtrlC(step=0)])
    assert progress(tmp_path) == (1, 0) and open_folder(tmp_path).weights()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler

    paused = fit(tmp_path, resume=True, max_minutes=0)
    assert progress(tmp_path) == (2, 0) and not (tmp_path / "log.csv").exists()
    assert "".join(paused.predict(["咖啡很好"])[0]["words"]) == "咖啡很好"

    monkeypatch.setattr(control, "CHECKPOINT_SECONDS", 0)
    with (
        pytest.MonkeyPatch.context() as patch,
        pytest.raises(zoo.ZooError, match=r"No space.*--res"),
    ):
        fit(tmp_path, resume=True, callbacks=[FullDisk(6, patch)])
    assert progress(tmp_path) == (6, 1) and open_folder(tmp_path).weights()

    (tmp_path / "checkpoints/.latest.safetensors.0.tmp").write_text("of a killed process")
    fit(tmp_path, resume=True)
    assert_same_run(tmp_path, run)
    assert not list(tmp_path.rglob("*.tmp"))


def test_after_a_kill_between_any_two_writes_the_folder_opens_and_resumes(run, tmp_path):
    """A write is a rename, so a copy after each is every state that kill -9 can leave."""
    out, states, rename = tmp_path / "out", [], Path.replace

    def copying(scratch, target):
        rename(scratch, target)
        states.append((target.name, shutil.copytree(out, tmp_path / str(len(states)))))

    with mock.patch.object(runner, "finish"):
        with mock.patch.object(Path, "replace", copying):
            fit(out)
        names = [name for name, _ in states]
        for _, state in states[names.index("model.json") :]:
            assert open_folder(state).weights().keys() == open_folder(run).weights().keys()
        # Before the first checkpoint, and with a best model that the checkpoint knows nothing of.
        bests = [place for place, name in enumerate(names) if name == "best.safetensors"]
        for place in (bests[0], bests[-1]):
            fit(states[place][1], resume=True)
            assert_same_run(states[place][1], run)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("run.json", b"{", "run.json is damaged"),
        ("run.json", b'{"format_version": 99}', "newer Text Zoo"),
        ("latest.safetensors", b"cut", "latest.safetensors is missing or damaged"),
        ("latest.safetensors", safetensors.numpy.save({"x": np.zeros(1)}), "of another run"),
        ("best.safetensors", b"", "best.safetensors is missing or damaged"),
    ],
)
def test_a_damaged_run_says_so_and_is_left_alone(name, content, message, run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    (copy / "checkpoints" / name).write_bytes(content)
    before = snapshot(copy)
    with pytest.raises(zoo.ZooError, match=message):
        fit(copy, resume=True)
    assert snapshot(copy) == before


@bare_runs()
def test_weights_that_are_not_numbers_never_replace_a_checkpoint(tmp_path, monkeypatch):
    class Poison(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            if batch == 1:
                self.model.network.weights[-1].assign(np.full(4, np.nan))

    monkeypatch.setattr(control, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(zoo.ZooError, match=r"weights became nan.* at step 2"):
        fit(tmp_path, callbacks=[Poison()])
    assert progress(tmp_path) == (1, 0)


@bare_runs()
@pytest.mark.slow
def test_another_seed_gives_another_run_and_sgd_trains(run, tmp_path):
    fit(
        tmp_path,
        seed=1,
        optimizer="sgd",
        learning_rate=0.3,
        weight_decay=0.01,
        xla=True,
        batch_size=64,
    )
    losses = pd.read_csv(tmp_path / "log.csv")["loss"]
    assert losses.is_monotonic_decreasing
    assert losses[0] != pd.read_csv(run / "log.csv")["loss"][0]


def test_a_run_leaves_its_logs_pictures_and_card(run):
    log = pd.read_csv(run / "log.csv")
    assert list(log["epoch"]) == [1, 2, 3]
    for name in ("curves.png", "network.png"):
        assert (run / name).read_bytes().startswith(b"\x89PNG")
    train, valid = (
        EventAccumulator(str(run / "logs" / n)).Reload() for n in ("train", "validation")
    )
    assert {"loss", "learning_rate", "settings"} <= set(train.Tags()["tensors"])
    logged = [float(tf.make_ndarray(event.tensor_proto)) for event in valid.Tensors("f1")]
    assert logged == pytest.approx(list(log["val_f1"]))
    assert (
        "| gold | predicted |" in valid.Tensors("samples")[-1].tensor_proto.string_val[0].decode()
    )

    # The folder holds the best epoch, and its export scores what training saw.
    manifest = json.loads((run / "model.json").read_text(encoding="utf-8"))
    assert manifest["metrics"][0]["values"]["f1"] == pytest.approx(log["val_f1"].max())
    assert f"{log['val_f1'].max():.4f}" in (run / "README.md").read_text(encoding="utf-8")


def test_a_folder_does_not_reveal_its_makers_directories(run):
    for name in ("model.json", "README.md"):
        assert str(DATA.parent.parent) not in (run / name).read_text(encoding="utf-8")


def test_an_existing_run_is_never_overwritten(run, tmp_path):
    before = snapshot(run)
    with pytest.raises(zoo.ZooError, match="already holds a run"):
        fit(run)
    with pytest.raises(zoo.ZooError, match=r"epochs=3 \(now 4\)"):
        fit(run, resume=True, epochs=4)
    with pytest.raises(zoo.ZooError, match="other training data"):
        fit(run, train=[DATA, DATA], resume=True)
    (edited := tmp_path / Path(SETTINGS["word_list"]).name).write_text("新词", encoding="utf-8")
    with pytest.raises(zoo.ZooError, match="other contents of word_list"):
        fit(run, word_list=edited, resume=True)
    with filelock.FileLock(run / "checkpoints/.lock"), pytest.raises(zoo.ZooError, match="Another"):
        fit(run, resume=True)
    assert snapshot(run) == before


def test_a_folder_of_other_files_is_never_written_to(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    for resume in (False, True):
        with pytest.raises(zoo.ZooError, match="is not a run"):
            fit(tmp_path, resume=resume)
    assert snapshot(tmp_path) == {tmp_path / "README.md": b"mine"}


def test_resuming_a_finished_run_only_completes_its_export(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy", ignore=shutil.ignore_patterns("1"))
    fit(copy, resume=True, callbacks=[CtrlC(step=None)])
    assert (copy / "1/saved_model.pb").exists()
    assert_same_run(copy, run)


def test_a_mistake_leaves_no_folder(tmp_path):
    with pytest.raises(zoo.ZooError, match="Cannot read"):
        fit(tmp_path / "out", train="missing.txt")
    with pytest.raises(zoo.ZooError, match="Did you mean 'epochs'"):
        fit(tmp_path / "out", epoch=2)
    assert not (tmp_path / "out").exists()


@bare_runs()
def test_a_diverging_run_stops_with_a_message(tmp_path):
    with pytest.raises(zoo.ZooError, match="The loss became"):
        fit(tmp_path, learning_rate=1e38, optimizer="sgd", clip_norm=None, warmup=0)
    fit(tmp_path, epochs=1)  # nothing was saved, so the folder is still free
    (tmp_path / "checkpoints/latest.safetensors").unlink()
    with pytest.raises(zoo.ZooError, match="is gone"):
        fit(tmp_path, epochs=1, resume=True)


@without_saved_model
def test_training_from_a_model_starts_at_its_weights_and_keeps_its_credits(segmenter, tmp_path):
    source = segmenter.folder.path
    with pytest.raises(zoo.ZooError, match="units=16"):
        training.fit("segmenter", train=DATA, out=tmp_path, from_model=source, units=8)
    sentences = ["我 喝 咖啡", "他 磨 新词"]
    same = {"train": sentences, "out": tmp_path, "epochs": 1, "learning_rate": 1e-9}
    model = training.fit("segmenter", **same, from_model=source)
    for name, array in segmenter.folder.weights().items():
        np.testing.assert_allclose(model.folder.weights()[name], array, atol=1e-6)
    assert [d.name for d in model.folder.manifest.data][1:] == ["segmenter.txt"]
    other = shutil.copytree(source, tmp_path.with_name("other-model"))
    with pytest.raises(zoo.ZooError, match="other --from model"):
        training.fit("segmenter", **same, from_model=other, resume=True)


def test_a_run_resumes_as_it_began_after_its_from_model_was_replaced(segmenter, tmp_path):
    source = shutil.copytree(segmenter.folder.path, tmp_path / "source")
    same = {"train": DATA, "from_model": source, "epochs": 2, "min_epoch_steps": 1}
    with bare_runs():
        training.fit("segmenter", out=tmp_path / "unbroken", **same)
        training.fit("segmenter", out=tmp_path / "paused", max_minutes=0, **same)
        config = segmenter.spec.config.model_copy(update={"units": 4, "word_list": None})
        successor = get_training_task(segmenter.spec.family).create_spec([("新", "词")], config)
        shutil.rmtree(source)
        write_folder(source, successor, {}, CardText(terms="MIT", data=[DataCredit(name="news")]))
        training.fit("segmenter", out=tmp_path / "paused", resume=True, **same)
    assert_same_run(tmp_path / "unbroken", tmp_path / "paused")
    unbroken, resumed = (open_folder(tmp_path / name) for name in ("unbroken", "paused"))
    assert resumed.manifest == unbroken.manifest and resumed.spec.assets == unbroken.spec.assets


@pytest.mark.parametrize(
    ("scores", "plateaus", "finished", "best"),
    [
        ([0.5, 0.6, 0.6], 0, False, 2),
        ([0.5, 0.4, 0.4, 0.7, 0.6, 0.6], 2, False, 4),
        ([0.9, 0.8, 0.8, 0.85], 1, True, 1),
    ],
)
def test_plateaus_and_early_stopping_follow_from_the_history(scores, plateaus, finished, best):
    history = [{"epoch": i, "val_f1": s, "val_loss": 1.0} for i, s in enumerate(scores, 1)]
    run = Run(Path(), Config(patience=3, plateau_patience=2), 10, "val_f1", True, history=history)
    assert (run.plateaus, run.finished, run.best["epoch"]) == (plateaus, finished, best)
