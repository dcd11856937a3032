import contextlib
import gzip
import json
import pickle
import shutil

import pytest

import training
import zoo
from tests.bare import bare_runs
from tests.test_contract import assert_same
from tests.tiny import BERT, CHECKPOINT, DATA
from zoo.io.files import write_atomically
from zoo.storage.card import escape
from zoo.storage.folder import SHIPPED, open_folder, shipped_names


@pytest.fixture
def copy(segmenter, tmp_path):
    return shutil.copytree(segmenter.folder.path, tmp_path / "copy")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "Upgrade Text Zoo"),
        ({"family": "parser"}, "Unknown family"),
        ({"assets": "none"}, "damaged"),
        ({"assets": ["../copy/model.json"]}, "lacks its file"),
        ({"config": {"units": 5}}, "do not fit"),
    ],
)
def test_a_folder_that_cannot_be_read_says_why(copy, change, message):
    manifest = json.loads((copy / "model.json").read_bytes())
    (copy / "model.json").write_text(json.dumps({**manifest, **change}))
    with pytest.raises(zoo.ZooError, match=message):
        zoo.load(copy)


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors", "vocabulary.json.gz"])
def test_a_cut_file_is_named(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:100])
    with pytest.raises(zoo.ZooError, match=f"{name}.* damaged"):
        zoo.load(copy)


@pytest.mark.parametrize("folder", sorted((DATA / "released").iterdir()), ids=lambda p: p.name)
def test_a_released_run_still_answers_the_same_and_resumes(folder, tmp_path):
    cases = json.loads((folder / "answers.json").read_bytes())
    run = shutil.copytree(folder, tmp_path / "run")
    for base in (CHECKPOINT, BERT):
        shutil.copytree(base, tmp_path / base.name)
    settings = json.loads((run / "model.json").read_bytes())["config"]
    with contextlib.chdir(run), bare_runs():
        results = zoo.load(run).predict(cases["inputs"], **cases["options"])
        for result, released in zip(results, cases["results"], strict=True):
            assert_same({key: result[key] for key in released}, released)  # keys may be added
        training.fit(folder.name, train=cases["data"], out=run, resume=True, **settings)
    before, after = ((path / "log.csv").read_text().splitlines() for path in (folder, run))
    assert after[:-1] == before


@pytest.mark.parametrize("runtime", ["float32", "savedmodel"])
def test_a_damaged_export_is_named(segmenter, runtime, tmp_path):
    version = segmenter.export_path.name
    copy = shutil.copytree(segmenter.folder.path, tmp_path / "copy")
    for path in (copy / version / "saved_model.pb", *copy.glob("onnx/*.onnx")):
        path.write_bytes(b"cut")
    with pytest.raises(zoo.ZooError, match=r"damaged.*Delete"):
        zoo.load(copy, runtime=runtime).predict(["好"])


def test_opening_a_folder_runs_no_python_from_it(copy, monkeypatch):
    class Trap:
        def __reduce__(self):
            return open, (str(copy / "ran"), "w")

    for name in ("__init__", "config", "network", "segmenter", "keras", "opencc"):
        (copy / f"{name}.py").write_text(f"open({str(copy / 'ran')!r}, 'w')")
    monkeypatch.chdir(copy)
    assert zoo.load(copy).network
    for name in ("weights.safetensors", "vocabulary.json.gz", "model.json"):
        pickled = pickle.dumps(Trap())
        (copy / name).write_bytes(gzip.compress(pickled) if name.endswith(".gz") else pickled)
        with pytest.raises(zoo.ZooError, match="damaged"):
            zoo.load(copy)
    assert not (copy / "ran").exists()


def test_a_failed_write_keeps_the_old_file(tmp_path):
    write_atomically(tmp_path / "file", b"old")
    with pytest.raises(TypeError):
        write_atomically(tmp_path / "file", "not bytes")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", b"old")]


def test_users_text_stays_text_in_markdown():
    assert escape("<b>a|b</b> *x* [l](u) _y_ my_file") == (
        r"&lt;b>a\|b&lt;/b> \*x\* \[l\](u) \_y\_ my_file"
    )


def test_the_shipped_models_fit_their_budget():
    files = [path for path in SHIPPED.glob("*/*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 60e6
    assert shipped_names()
    for name in shipped_names():
        assert {str(array.dtype) for array in open_folder(name).weights().values()} == {"float16"}
