"""The int8 runtime gives nearly the answers of the export, by every route."""

import json
import shutil
import time

import numpy as np
import pytest

import zoo
from serving import create_app
from tests.tiny import TINY
from tests.zoo.cli.test_cli import invoke
from zoo.export.saved_model import INT8

FIGURES = {
    "gpt2": lambda model, inputs: [p for r in model.score(inputs) for p in r["log_probs"]],
    "turngpt": lambda model, inputs: [p for r in model.turns(inputs) for p in r["shift_probs"]],
    "vib": lambda model, inputs: [r["embedding"] for r in model.embed(inputs)],
}


@pytest.mark.parametrize("family", ["gpt2", pytest.param("turngpt", marks=pytest.mark.slow), "vib"])
def test_answers_are_rounded_but_close_and_do_not_depend_on_the_batch(family, trained):
    exact, tiny = trained(family), TINY[family]
    rounded = exact.on("int8")
    wanted, found = (np.array(FIGURES[family](m, tiny.inputs)) for m in (exact, rounded))
    assert 1e-5 < np.linalg.norm(found - wanted) / np.linalg.norm(wanted) < 0.05
    alone = [x for item in tiny.inputs for x in FIGURES[family](rounded, [item])]
    assert np.linalg.norm(alone - found) / np.linalg.norm(wanted) < 0.01
    for task in exact.spec.tasks:
        assert (
            rounded.predict([tiny.empty], task)[0].keys()
            == exact.predict([tiny.empty], task)[0].keys()
        )


def test_decoding_steps_agree_with_scoring_and_with_a_stream(trained):
    model, prompt = trained("gpt2").on("int8"), "Version 1.3"
    (result,) = model.generate([""], max_new_tokens=6, stop_strings=[])
    (scored,) = model.score(result["texts"])
    assert result["scores"][0] == pytest.approx(np.mean(scored["log_probs"]), rel=0.05)
    assert "".join(model.stream(prompt)) == model.generate([prompt])[0]["texts"][0]
    assert len(model.generate([prompt], num_beams=3, num_return_sequences=2)[0]["texts"]) == 2


def test_every_route_takes_the_setting_and_defaults_to_float32(trained):
    model, inputs = trained("vib"), TINY["vib"].inputs[:1]
    exact, rounded = model.predict(inputs), model.predict(inputs, runtime="int8")
    assert exact != rounded == zoo.load(model.folder.path, runtime="int8").predict(inputs)
    for arguments, expected in ([], exact), (["--set", "runtime=int8"], rounded):
        printed = invoke("predict", model.folder.path, *inputs, "--json", *arguments).stdout
        assert [json.loads(printed)] == expected
    arguments = ["evaluate", model.folder.path, TINY["vib"].data, "--json"]
    assert invoke(*arguments).stdout != invoke(*arguments, "--set", "runtime=int8").stdout


def test_the_server_builds_it_for_a_folder_and_needs_it_in_a_bare_export(trained, tmp_path):
    model, inputs = trained("vib"), TINY["vib"].inputs[:1]
    leave = shutil.ignore_patterns("int8")
    folder = shutil.copytree(model.folder.path, tmp_path / "folder", ignore=leave)
    shutil.copytree(model.export_path, tmp_path / "bare/1", ignore=leave)
    invoke("export", folder, "--to", tmp_path / "whole", "--quantize", "int8")
    assert (tmp_path / "whole/1" / INT8 / "cores.tflite").read_bytes()[4:8] == b"TFL3"
    app = create_app([folder, tmp_path / "bare", tmp_path / "whole"], runtime="int8")
    client = app.test_client()
    while any(each.state == "loading" for each in app.extensions["registry"].models.values()):
        time.sleep(0.1)
    app.extensions["registry"].closed.set()
    replies = {
        name: client.post(f"/api/{name}/classify", json={"inputs": inputs})
        for name in ("folder", "bare", "whole")
    }
    assert "--quantize int8" in replies.pop("bare").text
    for reply in replies.values():
        assert reply.json["results"] == model.predict(inputs, runtime="int8")


def test_a_family_without_cores_says_so():
    for arguments in (["predict", "好", "--set", "runtime=int8"], ["export", "--quantize", "int8"]):
        result = invoke(arguments[0], "segmenter-zh", *arguments[1:])
        assert "float32 only" in result.stderr
    with pytest.raises(zoo.ZooError, match="'float32' or 'int8'"):
        zoo.load("gpt2-imdb", runtime="int4")
