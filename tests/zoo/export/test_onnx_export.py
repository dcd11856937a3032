"""`zoo export --format onnx`, and the page that describes its graphs."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import training
import zoo
from tests.tiny import CHECKPOINT, ROOT, TINY
from tests.zoo.cli.test_cli import invoke
from zoo.family import FAMILIES
from zoo.runtime.onnx_import import onnxruntime
from zoo.storage.folder import open_folder, shipped_names


def export(model, to, *options):
    assert invoke("export", model, "--format", "onnx", "--to", to, *options).exit_code == 0
    return to


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    """The tiny GPT-2, whose own folder has only adapters, exported for each runtime."""
    home, model = tmp_path_factory.mktemp("exports"), trained("gpt2").folder.path
    return {
        "float32": export(model, home / "float32"),
        "int8": export(model, home / "int8", "--quantize", "int8"),
    }


@pytest.mark.parametrize("family", FAMILIES)
def test_an_export_answers_as_its_model_does_even_once_it_is_deleted(family, trained, tmp_path):
    model, inputs = trained(family), TINY[family].inputs
    loaded = zoo.load(export(model.folder.path, tmp_path / "export"))
    shutil.rmtree(tmp_path / "export")
    assert loaded.predict(inputs) == model.predict(inputs)


def test_an_int8_export_runs_in_int8_without_its_base_or_a_converter(exported, trained):
    script = (
        "import json, sys; sys.modules.update(tensorflow=None, onnx=None); import zoo\n"
        "from zoo.storage.pretrained import bases; del bases.locate\n"
        "print(json.dumps(zoo.load(sys.argv[1]).score(['Version 2'])))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, exported["int8"]])
    assert json.loads(printed) == trained("gpt2").score(["Version 2"], runtime="int8")
    assert "ONNX export in int8" in (exported["int8"] / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("runtime", ["float32", "int8"])
def test_onnx_runtime_alone_opens_the_graphs(exported, runtime):
    model = zoo.load(exported[runtime])
    tokens = model.preprocess(["Version 1.3 adds"]).numpy()
    session = onnxruntime.InferenceSession(exported[runtime] / "embed.onnx")
    positions = np.arange(tokens.size, dtype=np.int32)
    inputs = {"tokens": tokens, "positions": positions, "layers": np.full_like(positions, 2)}
    (expected,) = model.embed(["Version 1.3 adds"], pooling="none")
    np.testing.assert_allclose(session.run(None, inputs)[0], expected["embedding"], atol=1e-5)


@pytest.mark.hub
def test_an_int8_export_is_about_a_quarter_of_the_size_and_has_its_notices(tmp_path):
    folders = (
        export("vib-sentiment", tmp_path / "a"),
        export("vib-sentiment", tmp_path / "b", "--quantize", "int8"),
    )
    large, small = (sum(path.stat().st_size for path in each.iterdir()) for each in folders)
    assert small < 0.3 * large
    assert "E5-small-v2" in (folders[1] / "THIRD_PARTY_NOTICES.txt").read_text(encoding="utf-8")


def test_an_export_refuses_what_it_cannot_do(exported, tmp_path):
    path, tiny = exported["int8"], TINY["gpt2"]
    assert open_folder(path).runtimes == ("int8",)
    for attempt in (
        lambda: zoo.load(path, runtime="float32"),
        lambda: zoo.load(path, runtime="savedmodel"),
        lambda: zoo.load(path).network,
        lambda: training.fit("gpt2", train=tiny.data, from_model=path, out=tmp_path, block_size=8),
    ):
        with pytest.raises(zoo.ZooError, match="is an ONNX export"):
            attempt()
    assert "is an ONNX export" in invoke("export", path).stderr
    assert training.evaluate(path, ["Version 2"]).values["perplexity"] > 1


def test_the_command_refuses_what_it_cannot_write(tmp_path):
    (tmp_path / "mine").write_text("kept")
    for options, message in (
        (["--quantize", "int8"], "Use --format onnx --quantize int8"),
        (["--format", "onnx"], "needs --to"),
        (["--format", "onnx", "--to", tmp_path], "not empty"),
    ):
        assert message in invoke("export", CHECKPOINT, *options).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("name", ["graphs.json", "weights.safetensors", "score.onnx"])
def test_a_damaged_export_says_so(exported, name, tmp_path):
    copy = shutil.copytree(exported["float32"], tmp_path / "copy")
    (copy / name).write_bytes((copy / name).read_bytes()[:100])
    with pytest.raises(zoo.ZooError, match="damaged"):
        zoo.load(copy).score(["a"])


def test_an_export_of_a_later_format_is_refused(exported, tmp_path):
    copy = shutil.copytree(exported["float32"], tmp_path / "copy")
    manifest = json.loads((copy / "model.json").read_bytes())
    (copy / "model.json").write_text(json.dumps({**manifest, "onnx_format_version": 99}))
    with pytest.raises(zoo.ZooError, match="Upgrade Text Zoo"):
        zoo.load(copy)


@pytest.mark.parametrize("name", shipped_names())
def test_the_docs_list_each_graphs_inputs_and_outputs(name):
    folder, page = open_folder(name), (ROOT / "docs/onnx-graphs.md").read_text(encoding="utf-8")
    if getattr(folder.spec.config, "forward_attention", False):  # as the page says below the table
        page = page.replace("`matched` int32", "`prior` float").replace("matched`", "prior`")
    sections = dict(section.split("\n", 1) for section in page.split("\n## "))

    def rows(heading):
        found = re.findall(r"^\| `(\w+)` \|(.*?)\|(.*?)\|", sections[heading], re.MULTILINE)
        return {graph: cells for graph, *cells in found}

    own, shared = rows(folder.spec.family.name), rows("Every generator")
    paths = {path.stem: path for path in folder.path.glob("onnx/*.onnx") if "int8" not in path.name}
    assert own.keys() - {"tag_pos"} <= paths.keys() <= own.keys() | shared.keys()
    for stem, path in paths.items():
        graph = onnx.load(path, load_external_data=False).graph
        for cell, values in zip((own | shared)[stem], (graph.input, graph.output), strict=True):
            types = {re.sub(r"\d+$", "N", each.name): each.type.tensor_type for each in values}
            assert set(re.findall(r"`(\w+)`", cell)) == types.keys(), stem
            for key, dtype, shape in re.findall(r"`(\w+)` (\w+)\[(.*?)\]", cell):
                assert dtype.upper() == onnx.TensorProto.DataType.Name(types[key].elem_type), key
                assert len(re.findall("[^,]+", shape)) == len(types[key].shape.dim), key


def test_an_export_that_is_written_over_asks_to_be_loaded_again(exported, tmp_path):
    model = zoo.load(copy := shutil.copytree(exported["float32"], tmp_path / "copy"))
    (copy / "weights.safetensors").write_bytes(b"")
    with pytest.raises(zoo.ZooError, match="Load it again"):
        model.score(["a"])


def test_converting_a_model_never_replaces_an_export(exported, segmenter, tmp_path):
    leave = shutil.ignore_patterns("onnx", "[0-9]")
    model = shutil.copytree(segmenter.folder.path, tmp_path / "model", ignore=leave)
    refused = invoke("export", model, "--format", "onnx", "--to", model / "onnx")
    assert "another folder" in refused.stderr
    shutil.copytree(exported["float32"], model / "onnx")
    with pytest.raises(zoo.ZooError, match="holds other files"):
        zoo.load(model)
    assert zoo.load(model / "onnx").score(["a"])
