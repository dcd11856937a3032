"""What must work without TensorFlow, in a process that lacks what text-zoo-lite lacks."""

import json
import runpy
import subprocess
import sys
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.tiny import ROOT, TINY

LEFT_OUT = {
    Requirement(each).name for each in runpy.run_path(ROOT / "setup.py")["TRAINING_REQUIREMENTS"]
}
START = """
import json, sys, time
sys.modules.update(dict.fromkeys(json.loads(sys.argv[1])))
from click.testing import CliRunner
import serving, training, zoo
from zoo.cli import main

def invoke(*args):
    return CliRunner().invoke(main, args, catch_exceptions=False)
"""


def run_in_lite(code, *arguments, cwd):
    modules = [
        module
        for module, packages in packages_distributions().items()
        if set(map(canonicalize_name, packages)) <= LEFT_OUT
    ]
    argv = [sys.executable, "-c", START + code, json.dumps(modules), *arguments]
    done = subprocess.run(argv, capture_output=True, encoding="utf-8", cwd=cwd, timeout=120)
    assert done.returncode == 0, done.stderr


def test_it_predicts_on_tables_and_serves(tmp_path):
    (tmp_path / "in.csv").write_text("id,text\n1,我们去公园散步\n", encoding="utf-8")
    code = """
invoke("predict", "segmenter-zh", "--input", "in.csv", "--output", "out.xlsx")
assert "我们 去 公园 散步" in invoke("predict", "segmenter-zh", "--input", "out.xlsx").stdout
assert "segmenter-zh" in invoke("list").stdout and "serve" in invoke("--help").stdout

import zoo.integrations.jieba as jieba
jieba.add_word("去公園", tag="v")
assert jieba.posseg.lcut("我们去公园") == [("我们", "r"), ("去公园", "v")]

client = serving.create_app(["segmenter-zh"]).test_client()
while client.get("/healthz").json["status"] == "loading":
    time.sleep(0.02)
reply = client.post("/api/segmenter-zh/segment", json={"inputs": ["我们去"]})
assert reply.json["results"][0]["words"] == ["我们", "去"]
assert client.get("/openapi.json").status_code == 200
reply = client.post("/v1/models/segmenter-zh:predict", json={"instances": ["好"]})
assert reply.status_code == 400 and "text-zoo-lite" in reply.json["error"]
"""
    run_in_lite(code, cwd=tmp_path)


def test_the_rest_says_what_to_install(tmp_path):
    code = """
data = sys.argv[2]
for args in (
    ["train", "segmenter", "--train", data, "--out", "out"],
    ["tune", "segmenter", "--train", data, "--out", "out", "--try", "units=2,4"],
    ["evaluate", "vib-sentiment", data],
    ["explain", "turngpt-en", "Hi", "--out", "out"],
    ["export", "segmenter-zh"],
    ["collect", data, "--out", "out.csv"],
    ["predict", "segmenter-zh", "好", "--set", "runtime=savedmodel"],
    ["predict", "segmenter-zh", "--input", "tfds:imdb_reviews"],
    ["serve", "--set", "runtime=savedmodel"],
):
    result = invoke(*args)
    assert result.exit_code == 1 and "pip install" in result.stderr, (args, result.stderr)
try:
    training.fit("segmenter", train=data, out="out")
    sys.exit("It trained.")
except zoo.ZooError as error:
    assert "pip install" in str(error)
"""
    run_in_lite(code, TINY["segmenter"].data, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_it_evaluates_a_model_whose_metrics_need_no_other_library(segmenter, tmp_path):
    code = """
values = json.loads(invoke("evaluate", *sys.argv[2:], "--json").stdout)
assert values["f1"] > 0.99
"""
    run_in_lite(code, segmenter.folder.path, TINY["segmenter"].data, cwd=tmp_path)
