"""Runs that began before a checkpoint's tokenizer settings were read."""

import contextlib
import json
import shutil

import pytest

import training
from tests.bare import bare_runs
from tests.tiny import BERT, CHECKPOINT, DATA
from tests.zoo.tokenizers.variants import edit
from zoo.storage.folder import MANIFEST, open_folder

SETTINGS = {
    "honoured": {"add_prefix_space": True, "unk_token": "[MASK]"},
    "refused": {"tokenizer_class": "BertTokenizerOther"},
}


@pytest.mark.parametrize(
    ("family", "kind"), [("gpt2", "honoured"), ("turngpt", "refused"), ("vib", "refused")]
)
def test_a_released_run_resumes_with_the_tokenizer_that_it_began_with(family, kind, tmp_path):
    released = DATA / "released" / family
    run = shutil.copytree(released, tmp_path / "run")
    for source in (CHECKPOINT, BERT):
        base = shutil.copytree(source, tmp_path / source.name)
        edit(base / "tokenizer_config.json", SETTINGS[kind])
    data = json.loads((run / "answers.json").read_bytes())["data"]
    settings = json.loads((run / MANIFEST).read_bytes())["config"]
    if family == "gpt2":  # like several workers, a run without a model has only its record to go by
        (run / MANIFEST).unlink()
    with contextlib.chdir(run), bare_runs():
        training.fit(family, train=data, out=run, resume=True, **settings)
    assert open_folder(run).spec.assets == open_folder(released).spec.assets
    before, after = ((path / "log.csv").read_text().splitlines() for path in (released, run))
    assert after[:-1] == before
