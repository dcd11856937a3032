"""Loading in the background, and new versions on both engines."""

import shutil
import threading

import pytest

from tests.serving.conftest import wait_until
from tests.test_contract import assert_same
from tests.zoo.cli.test_cli import invoke
from zoo.export.saved_model import export
from zoo.runtime.onnx_engine import OnnxEngine
from zoo.storage.folder import open_folder
from zoo.storage.weights import write_arrays


@pytest.fixture
def folder(segmenter, tmp_path):
    copy = tmp_path / "cafe"
    shutil.copytree(segmenter.folder.path, copy, ignore=shutil.ignore_patterns("[0-9]*"))
    shutil.copytree(segmenter.export_path, copy / "1")
    return copy


def words(client):
    reply = client.post("/api/cafe/segment", json={"inputs": ["咖啡豆"]})
    assert reply.status_code == 200
    return reply.json["results"][0]["words"]


def states(client):
    found = client.get("/v1/models/cafe").json["model_version_status"]
    return {each["version"]: (each["state"], each["status"]["error_code"]) for each in found}


def retrain(folder):
    weights = dict(open_folder(folder).weights())
    weights["tags/bias"] = weights["tags/bias"] + [0, 0, 0, 1000]  # every character is an S
    write_arrays(folder / "weights.safetensors", weights)


def test_it_answers_while_loading_and_a_damaged_model_leaves_the_others(folder, watching):
    damaged, gate = shutil.copytree(folder, folder.with_name("damaged")), threading.Event()
    (damaged / "model.json").write_text("{")
    client = watching([damaged, folder], runtime="float32", before_loading=gate.wait).test_client()
    early = client.post("/api/cafe/segment", json={"inputs": []})
    assert (early.status_code, early.headers["Retry-After"]) == (503, "5")
    assert client.get("/healthz").json["status"] == "loading"
    assert "/api/cafe/segment" in client.get("/openapi.json").json["paths"]
    gate.set()
    wait_until(lambda: client.get("/healthz").json["status"] == "degraded")
    assert words(client)
    refused = client.post("/api/damaged/segment", json={"inputs": []})
    assert refused.status_code == 503 and "model.json is damaged" in refused.json["error"]


def test_a_new_export_takes_over_and_a_broken_one_does_not(folder, watching, tmp_path):
    client = watching([folder]).test_client()
    wait_until(lambda: "1" in states(client))
    before = words(client)
    retrain(folder)
    new = export(open_folder(folder), tmp_path / "elsewhere")

    shutil.copytree(new, folder / "2", ignore=shutil.ignore_patterns("variables"))  # half copied
    wait_until(lambda: words(client) == before and "2" in states(client))
    assert states(client) == {"1": ("AVAILABLE", "OK"), "2": ("END", "UNKNOWN")}
    assert words(client) == before

    shutil.copytree(new / "variables", folder / "2/variables")
    wait_until(lambda: words(client) != before)
    assert words(client) == ["咖", "啡", "豆"]
    assert states(client) == {"1": ("END", "OK"), "2": ("AVAILABLE", "OK")}
    wait_until(lambda: not client.application.extensions["registry"].models["cafe"].retired)

    shutil.rmtree(folder / "2")
    wait_until(lambda: words(client) == before)


def test_on_onnx_runtime_new_weights_take_over_and_broken_ones_do_not(folder, watching):
    app = watching([folder], runtime="int8")  # which leaves a segmenter in float32
    client, served = app.test_client(), app.extensions["registry"].models["cafe"]
    wait_until(lambda: "1" in states(client))
    assert isinstance(served.current.signatures, OnnxEngine)
    assert not served.current.loaded_saved_model
    before, path = words(client), folder / "weights.safetensors"
    retrain(staged := shutil.copytree(folder, folder.with_name("staged")))
    new = (staged / path.name).read_bytes()

    path.write_bytes(new[:100])  # half copied
    wait_until(lambda: "2" in states(client))
    assert states(client) == {"1": ("AVAILABLE", "OK"), "2": ("END", "UNKNOWN")}
    assert words(client) == before

    path.write_bytes(new)
    wait_until(lambda: words(client) != before)
    assert words(client) == ["咖", "啡", "豆"]
    wait_until(lambda: not served.retired)
    assert states(client) == {"1": ("END", "OK"), "2": ("AVAILABLE", "OK")}


def test_an_onnx_export_is_served_without_tensorflow_servings_routes(trained, watching, tmp_path):
    model, path = trained("vib"), tmp_path / "tickets"
    invoke("export", model.folder.path, "--format", "onnx", "--to", path)
    client = watching([path]).test_client()
    wait_until(lambda: client.get("/healthz").json["status"] != "loading")
    reply = client.post("/api/tickets/classify", json={"inputs": ["Hi"]})
    assert_same(reply.json, {"results": model.predict(["Hi"])})
    for refused in (
        client.get("/v1/models/tickets/metadata"),
        client.post("/v1/models/tickets:predict", json={"instances": ["Hi"]}),
    ):
        assert refused.status_code == 400 and "/api/tickets/classify" in refused.json["error"]


def test_exports_alone_are_enough_to_serve(segmenter, watching, tmp_path):
    shutil.copytree(segmenter.export_path, tmp_path / "cafe/004")
    (tmp_path / "cafe/5").mkdir()
    client = watching([tmp_path / "cafe"]).test_client()
    wait_until(lambda: client.get("/healthz").json["status"] == "ok")
    assert words(client) == segmenter.predict(["咖啡豆"])[0]["words"]


def test_small_models_load_first(watching):
    app = watching(
        ["turngpt-en", "lstm-lm-wikitext", "segmenter-zh"], before_loading=threading.Event().wait
    )
    order = sorted(app.extensions["registry"].models.values(), key=lambda served: served.load_order)
    assert [served.name for served in order] == ["segmenter-zh", "lstm-lm-wikitext", "turngpt-en"]
