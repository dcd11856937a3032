import ast
import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from tests.tiny import ROOT, TINY
from zoo.cli import main

DATA = TINY["segmenter"].data


def invoke(*args, **kwargs):
    return CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False, **kwargs)


def test_help_and_list_never_import_tensorflow():
    code = (
        "import sys; sys.modules['tensorflow'] = None; from zoo.cli import main\n"
        "for args in ['--help'], ['list'], ['train', 'segmenter', '--help']:\n"
        "    main(args, standalone_mode=False)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert all(word in done.stdout for word in ("serve", "segmenter-zh", "architecture=unstacked"))


@pytest.mark.parametrize(
    ("package", "banned"), [("zoo", {"training", "serving"}), ("serving", {"training"})]
)
def test_packages_import_only_downwards(package, banned):
    imported = set()
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name.split(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.split(".")[0])
    assert "zoo" in imported
    assert not imported & banned


def test_train_then_predict_print_results_and_no_chatter(command, tmp_path):
    (tmp_path / "c.toml").write_text(
        'units = 4\nepochs = 9\nword_list = "none"\nmin_epoch_steps = 1'
    )
    arguments = ["--train", DATA, "--train", DATA, "--config", tmp_path / "c.toml"]
    done = command("train", "segmenter", *arguments, "--set", "epochs=1", "--out", tmp_path / "m")
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr.startswith("Training on 90 sentences")
    assert "median" in done.stderr and "No validation sentence is also" in done.stderr
    assert not any(word in done.stderr for word in ("WARNING", "Warning", "I0000", "E0000"))
    config = json.loads((tmp_path / "m/model.json").read_bytes())["config"]
    assert (config["units"], config["epochs"], config["word_list"]) == (4, 1, None)

    done = command("predict", tmp_path / "m", "--input", "-", input="咖 啡\n\n豆\n")
    assert (done.stdout, done.stderr) == ("咖 啡\n\n豆\n", "")
    assert "word_list" in invoke("predict", tmp_path / "m", "好", "--set", "mode=search").stderr


def test_predict_gives_pythons_results_for_arguments_lines_and_json_lines(segmenter, tmp_path):
    texts = ["我想喝燕麦拿铁", "", "好\x85的"]
    (tmp_path / "in.txt").write_bytes("\r\n".join(texts).encode("utf-8-sig"))
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, [{"text": texts[0]}, *texts[1:]])))
    for source in (texts, ["--input", tmp_path / "in.txt"], ["--input", tmp_path / "in.jsonl"]):
        lines = invoke("predict", segmenter.folder.path, *source, "--json").stdout.splitlines()
        assert list(map(json.loads, lines)) == segmenter.predict(texts)


def test_evaluate_prints_the_bakeoffs_figures(segmenter):
    values = json.loads(invoke("evaluate", segmenter.folder.path, DATA, "--json").stdout)
    assert values == segmenter.folder.manifest.metrics[0].values
    assert {"f1", "precision", "recall", "oov_recall"} <= values.keys()


def test_export_adds_the_next_version(segmenter, tmp_path):
    (tmp_path / "9").mkdir()
    assert (
        invoke("export", segmenter.folder.path, "--to", tmp_path).stdout == f"{tmp_path / '10'}\n"
    )
    assert (tmp_path / "10/saved_model.pb").exists()
    assert sorted(path.name for path in tmp_path.iterdir() if path.is_dir()) == ["10", "9"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["predict", "segmenter", "好"], "Did you mean 'segmenter-zh'?"),
        (["predict", "./nowhere", "好"], "not a model folder"),
        (["predict", "segmenter-zh"], "either TEXT or --input"),
        (["predict", "segmenter-zh", "好", "--task", "score"], "Choose from: segment"),
        (["predict", "segmenter-zh", "好", "--set", "user_dic=x"], "Did you mean 'user_dict'?"),
        (["predict", "segmenter-zh", "好", "--set", "user_dict=x"], "Cannot read x"),
        (["predict", "segmenter-zh", "好", "--set", "user_words=a,b"], "takes JSON"),
        (["predict", "segmenter-zh", "好", "--set", "tags"], "KEY=VALUE"),
        (["train", "segmentor", "--train", DATA, "--out", "x"], "Did you mean 'segmenter'?"),
        (["train", "segmenter", "--train", DATA, "--out", "x", "--set", "epochs=0"], "epochs: "),
        (["train", "segmenter", "--train", DATA, "--out", "x", "--config", DATA], "valid TOML"),
        (["serve", "--host", "0.0.0.0", "nowhere"], "--no-auth"),
    ],
)
def test_a_mistake_is_one_message(args, message):
    result = invoke(*args)
    assert (result.exit_code != 0, result.stdout) == (True, "")
    assert message in result.stderr
