"""When exports are rebuilt, and when old ones are deleted."""

import shutil

import pytest

import zoo
from zoo.export import fingerprint, homes, onnx_graphs, saved_model
from zoo.storage.folder import cache_home, open_folder
from zoo.storage.weights import write_arrays


@pytest.fixture
def copy(segmenter, tmp_path):
    assert segmenter.export_path.name == "1"
    return shutil.copytree(segmenter.folder.path, tmp_path / "copy")


def retrain(path):
    """Replace the weights by some under which every character is a word."""
    weights = dict(open_folder(path).weights())
    weights["tags/bias"] = weights["tags/bias"] + [0, 0, 0, 1000]
    write_arrays(path / "weights.safetensors", weights)


def test_new_weights_need_a_new_savedmodel_but_no_new_graphs(copy):
    index = copy / "onnx/graphs.json"
    written = index.stat().st_mtime_ns
    assert zoo.load(copy).export_path == copy / "1"
    retrain(copy)
    model = zoo.load(copy)
    for runtime in ("float32", "savedmodel"):
        assert model.predict(["咖啡豆"], runtime=runtime)[0]["words"] == ["咖", "啡", "豆"]
    assert list(saved_model.versions(copy)) == [copy / "2", copy / "1"]
    assert index.stat().st_mtime_ns == written


@pytest.mark.parametrize("change", [retrain, shutil.rmtree])
def test_a_loaded_model_keeps_its_answers_when_its_folder_changes(segmenter, copy, change):
    model = zoo.load(copy)
    change(copy)
    assert model.predict(["咖啡豆"]) == segmenter.predict(["咖啡豆"])
    with pytest.raises(zoo.ZooError, match="has changed"):
        model.predict(["咖啡豆"], runtime="savedmodel")


@pytest.mark.parametrize(
    ("module", "line", "stale"),
    [
        ("models/segmenter/network.py", "# A comment.", []),
        ("io/table_writer.py", "CHANGED = 1", []),
        ("export/homes.py", "CHANGED = 1", []),
        ("layers/gpt2.py", "CHANGED = 1", []),
        ("models/segmenter/signatures.py", "CHANGED = 1", ["savedmodel"]),
        ("export/onnx_handlers.py", "CHANGED = 1", ["onnx"]),
        ("models/segmenter/network.py", "CHANGED = 1", ["savedmodel", "onnx"]),
    ],
)
def test_only_code_that_goes_into_an_export_makes_it_stale(
    segmenter, module, line, stale, tmp_path, monkeypatch
):
    stamps = {"savedmodel": saved_model.fingerprint, "onnx": onnx_graphs._identity}
    before = {name: stamp(segmenter.folder) for name, stamp in stamps.items()}
    leave = shutil.ignore_patterns("__pycache__", "saved_models")
    code = shutil.copytree(fingerprint.PACKAGE, tmp_path / "code", ignore=leave)
    with (code / module).open("a") as file:
        file.write(f"\n{line}\n")
    monkeypatch.setattr(fingerprint, "PACKAGE", code)
    for user in (saved_model, onnx_graphs):
        monkeypatch.setattr(user, "code_digest", fingerprint.code_digest.__wrapped__)
    assert [name for name in stamps if stamps[name](segmenter.folder) != before[name]] == stale


def fake_export(path, stamp):
    (path / "assets.extra/int8").mkdir(parents=True)
    (path / homes.FINGERPRINT).write_text(stamp)
    return path


def test_loading_prunes_what_release_0_3_left_in_the_cache_and_nothing_else(copy):
    old = [
        fake_export(cache_home() / home, "0" * 64)
        for home in ("gpt2-imdb-0123456789ab/3", "checkpoints/0123456789ab/gpt2/1")
    ]
    current = fake_export(cache_home() / "other/1", (copy / "1" / homes.FINGERPRINT).read_text())
    users_own = fake_export(copy / "2", "0" * 64)
    zoo.load(copy)
    assert [path.exists() for path in (*old, current, users_own)] == [False, False, True, True]


def test_a_rebuild_in_the_cache_replaces_the_stale_export(copy, monkeypatch):
    home = cache_home() / "read-only"
    shutil.copytree(copy / "1", home / "1")
    monkeypatch.setattr(saved_model, "export_home", lambda folder: home)
    monkeypatch.setattr(saved_model, "_save", lambda folder, path: path.mkdir())
    retrain(copy)
    assert zoo.load(copy).export_path == home / "2"
    assert list(saved_model.versions(home)) == [home / "2"]
