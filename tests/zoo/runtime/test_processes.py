"""A loaded model in threads, pickles and forked children."""

import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import zoo
from tests.tiny import TINY

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="It forks, or reads /proc.")

# The alarm ends a child that hangs. The last child exits without having used the model.
FORKING = """
import os, signal, sys, zoo

def in_child(work):
    if not os.fork():
        signal.alarm(30)
        try:
            print(work())
        except zoo.ZooError as error:
            print(error)
        return True
    assert os.wait()[1] == 0

model = zoo.load(sys.argv[1], runtime=sys.argv[2], threads=int(sys.argv[3]) or None)
answer = lambda: model.predict(["Version 1 " * 4] * 8)
expected = answer()
if not in_child(lambda: answer() == expected) and not in_child(lambda: "idle"):
    print(answer() == expected)
elif model.runtime == "savedmodel":
    sys.stdout.flush()
    os._exit(0)
"""


def python(script, *arguments, **options):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, **options)


def test_a_pickled_model_keeps_its_runtime_and_threads(trained):
    model, inputs = zoo.load(trained("gpt2").folder.path, runtime="int8", threads=1), ["Version"]
    expected, copy = model.score(inputs), pickle.loads(pickle.dumps(model))
    assert (copy.runtime, copy.threads, copy.score(inputs)) == ("int8", 1, expected)
    assert pickle.loads(pickle.dumps(model.score))(inputs) == expected


def test_threads_can_share_a_model_from_its_first_call(trained):
    model, prompts = zoo.load(trained("gpt2").folder.path), TINY["gpt2"].inputs * 4
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda text: model.generate([text], max_new_tokens=8), prompts))
    assert found == [model.generate([text], max_new_tokens=8) for text in prompts]


@linux_only
@pytest.mark.parametrize("threads", [1, 2])
def test_a_forked_child_predicts_after_its_parent_has(trained, threads):
    finished = python(FORKING, trained("gpt2").folder.path, "float32", threads)
    assert (finished.stdout.split(), finished.stderr) == (["True", "idle", "True"], "")


@linux_only
def test_a_forked_child_of_a_savedmodel_gets_an_error(segmenter):
    printed = python(FORKING, segmenter.export_path.parent, "savedmodel", 0).stdout.splitlines()
    assert "forked" in printed[0] and printed[1:] == ["idle", "True"]


@linux_only
def test_threads_sets_how_many_threads_a_model_starts(trained):
    def started(threads):
        model = zoo.load(trained("gpt2").folder.path, threads=threads)
        before = set(os.listdir("/proc/self/task"))
        model.score(["Version"])
        return len(set(os.listdir("/proc/self/task")) - before)

    started(1)  # the tokenizer starts its own threads once
    assert (started(1), started(3)) == (0, 2)


@pytest.mark.parametrize(
    "options", [{"threads": 0}, {"threads": 1.5}, {"threads": 1, "runtime": "savedmodel"}]
)
def test_threads_that_cannot_be_set_are_refused(options):
    with pytest.raises(zoo.ZooError, match="threads"):
        zoo.load("segmenter-zh", **options)


def test_loading_prints_nothing_and_imports_no_tensorflow_even_if_it_converts(segmenter, tmp_path):
    leave = shutil.ignore_patterns("onnx")
    copy = shutil.copytree(segmenter.folder.path, tmp_path / "copy", ignore=leave)
    env = {key: value for key, value in os.environ.items() if not key.startswith("TF_")}
    script = (
        "import sys, zoo; zoo.load(sys.argv[1]).predict(['好']); exit('tensorflow' in sys.modules)"
    )
    finished = python(script, copy, env={**env, "XDG_CACHE_HOME": str(tmp_path / "cache")})
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, "", "")
    assert (copy / "onnx").is_dir()
    assert not (tmp_path / "cache/Microsoft").exists()  # where telemetry keeps its device id
