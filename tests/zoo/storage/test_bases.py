"""Checkpoints in each layout, and a model's tie to the one that it was trained on."""

import json
import os
import shutil
import subprocess
import sys

import kagglehub
import keras
import keras_nlp
import numpy as np
import platformdirs
import pytest
import safetensors.numpy
import tokenizers

import training
import zoo
from tests.bare import bare_runs
from tests.tiny import BERT, CHECKPOINT, DATA, TINY
from training.callbacks import control
from zoo.family import ModelSpec
from zoo.models.gpt2 import FAMILY
from zoo.storage.folder import open_folder, write_folder
from zoo.storage.manifest import CardText
from zoo.storage.pretrained import bases
from zoo.storage.pretrained.gpt2 import spec_from_base
from zoo.storage.weights import get_weights


def use_machine(monkeypatch, home):
    monkeypatch.setattr(platformdirs, "user_data_path", lambda name: home / name)


@pytest.fixture
def base(tmp_path, monkeypatch):
    """A copy of the tiny checkpoint, on a machine that knows of no other."""
    use_machine(monkeypatch, tmp_path / "machine")
    return shutil.copytree(CHECKPOINT, tmp_path / "base")


def assert_same_model(name):
    found, expected = open_folder(name), open_folder(CHECKPOINT)
    assert found.spec.assets == expected.spec.assets
    np.testing.assert_equal(found.network().get_weights(), expected.network().get_weights())


def test_a_keras_preset_loads_from_a_folder_and_by_name(tmp_path, monkeypatch):
    preset = tmp_path / "3"
    keras_nlp.models.GPT2Backbone.from_preset(str(CHECKPOINT)).save_to_preset(str(preset))
    keras_nlp.models.GPT2Tokenizer.from_preset(str(CHECKPOINT)).save_to_preset(str(preset))
    assert_same_model(preset)

    asked = []
    monkeypatch.setattr(kagglehub, "model_download", lambda name: asked.append(name) or preset)
    named = bases.identify("gpt2_base_en")
    assert (named.name, named.revision) == ("gpt2_base_en", "3")
    assert bases.locate(named.model_copy(update={"revision": "1"})) == preset
    assert asked[-1] == "keras/gpt2/keras/gpt2_base_en/1"


def test_a_checkpoint_with_only_tokenizer_json(base):
    files = [base / "vocab.json", base / "merges.txt"]
    tokenizers.ByteLevelBPETokenizer(*map(str, files)).save(str(base / "tokenizer.json"))
    for file in files:
        file.unlink()
    assert_same_model(base)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "bert"}, "a bert model, not a GPT-2 one"),
        ({"activation_function": "relu"}, "activation_function=relu"),
        ({"n_inner": 7}, "n_inner=7"),
        ({"vocab_size": 10}, "not a whole GPT-2 checkpoint"),
    ],
)
def test_another_architecture_is_refused(base, change, message):
    described = json.loads((base / "config.json").read_bytes())
    (base / "config.json").write_text(json.dumps(described | change))
    with pytest.raises(zoo.ZooError, match=message):
        zoo.load(base)


def saved_on(base, out, tuning):
    made = spec_from_base(FAMILY, FAMILY.config(base=str(base), tuning=tuning))
    write_folder(out, made, get_weights(made.network()), CardText())
    return open_folder(out)


def change_weights(base):
    weights = safetensors.numpy.load_file(base / "model.safetensors")
    weights["transformer.ln_f.bias"] = weights["transformer.ln_f.bias"] + 1
    safetensors.numpy.save_file(weights, base / "model.safetensors")


def test_adapters_are_put_on_their_own_base_only(base, tmp_path):
    folder = saved_on(base, tmp_path / "model", "lora")
    change_weights(base)
    with pytest.raises(zoo.ZooError, match=f"revision {folder.manifest.base.revision}.* other"):
        zoo.load(folder.path)
    shutil.rmtree(base)
    with pytest.raises(zoo.ZooError, match=r"is missing\. Set ZOO_BASE_PATH"):
        zoo.load(folder.path)


def test_a_base_is_found_after_the_model_moves_and_on_another_machine(base, tmp_path, monkeypatch):
    moved = saved_on(base, tmp_path / "model", "lora").path.rename(tmp_path / "moved")
    assert open_folder(moved).manifest.base.name == "base"
    assert open_folder(moved).network()

    use_machine(monkeypatch, tmp_path / "another")
    elsewhere = base.rename(tmp_path / "elsewhere")
    with pytest.raises(zoo.ZooError, match="ZOO_BASE_PATH"):
        open_folder(moved).network()
    monkeypatch.setenv("ZOO_BASE_PATH", os.pathsep.join(map(str, [BERT, elsewhere])))
    assert open_folder(moved).network()
    monkeypatch.delenv("ZOO_BASE_PATH")
    assert open_folder(moved).network()


def test_a_run_that_recorded_its_bases_path_resumes_without_it(base, tmp_path):
    run = shutil.copytree(DATA / "released/gpt2", tmp_path / "run")
    for file in (run / "model.json", run / "checkpoints/run.json"):
        file.write_text(file.read_text().replace('"../tiny-gpt2"', json.dumps(str(base))))
    settings = json.loads((run / "model.json").read_bytes())["config"]
    assert open_folder(run).network()
    assert str(tmp_path) not in open_folder(run).manifest.model_dump_json()  # as an export has it

    def resume(**changes):
        with bare_runs():
            training.fit("gpt2", train=run / "gpt2.txt", out=run, resume=True, **settings | changes)

    change_weights(namesake := shutil.copytree(base, tmp_path / "other/base"))
    with pytest.raises(zoo.ZooError, match="other base weights"):
        resume(base=str(namesake))
    resume()
    assert str(tmp_path) not in (run / "model.json").read_text()


class Crash(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        if batch:
            raise KeyboardInterrupt


def test_a_run_resumes_on_its_own_base_only(base, tmp_path, monkeypatch):
    monkeypatch.setattr(control, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(ModelSpec, "trace", lambda *_: {})  # never reached, and slow
    tiny = TINY["gpt2"]
    run = {**tiny.settings, "base": str(base), "train": tiny.data, "out": tmp_path / "run"}
    with pytest.raises(KeyboardInterrupt):
        training.fit("gpt2", callbacks=[Crash()], **run)
    change_weights(base)
    with pytest.raises(zoo.ZooError, match="other base weights"):
        training.fit("gpt2", resume=True, **run)


def test_a_fully_tuned_model_needs_no_base(base, tmp_path):
    folder = saved_on(base, tmp_path / "model", "full")
    shutil.rmtree(base)
    expected = open_folder(CHECKPOINT).network().get_weights()
    assert sorted(w.sum() for w in folder.network().get_weights()) == sorted(
        w.sum() for w in expected
    )


def test_without_a_network_it_says_what_to_download_and_where_to_put_it(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "zoo", "predict", "hf://distilbert/distilgpt2", "Hello"],
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "hf download distilbert/distilgpt2" in done.stderr and str(tmp_path) in done.stderr
