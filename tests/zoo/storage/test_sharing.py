"""What a model folder reveals of its corpus and its maker, and the notices that it carries."""

import gzip
from types import SimpleNamespace
from unittest import mock

import pytest
import sentencepiece

import training
from tests.bare import bare_runs
from tests.tiny import ROOT, TINY
from training.data.redaction import is_sensitive
from training.data.training_data import TrainingData
from training.tasks.base import get_training_task
from training.tasks.segmenter.augmentation import augmented
from zoo.family import FAMILIES, get_family
from zoo.storage.folder import open_folder, shipped_names
from zoo.storage.notices import NOTICES, render_notices

SENSITIVE = [
    "13812345678",
    "电话１３９８７６５４３２１",
    "(212)555-0147",
    "jane.qwerty@example.org",
    "https://example.org/zxcvbn",
]
PARTS = ["13812345678", "９８７６５", "98765", "0147", "qwerty", "zxcvbn"]
LINES = [f"请 联系 {word} 谢谢 {number}" for word in SENSITIVE for number in range(3)]


def contents(files):
    return {
        file: gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        for file in files
        if file.is_file()
    }


@pytest.mark.parametrize("family", FAMILIES)
def test_no_file_of_a_run_or_its_export_names_a_directory(family, trained):
    folder = trained(family).folder.path
    for file, content in contents(folder.rglob("*")).items():
        for directory in (ROOT, folder.parent):
            assert str(directory).encode() not in content, file


def prepare(family, lines=LINES, source=None, redact=True, **settings):
    declared = get_family(family)
    task, config = get_training_task(declared), declared.config.parse(settings)
    examples, _ = task.load(lines, "utf-8", config)
    spec = (
        task.extend_spec(examples, config, source) if source else task.create_spec(examples, config)
    )
    return spec if redact else task.legacy_spec(spec, examples, source)


def revealed(spec):
    content = b"".join(
        gzip.decompress(asset) if name.endswith(".gz") else asset
        for name, asset in spec.assets.items()
    )
    return [part for part in PARTS if part.encode() in content]


def test_ordinary_words_are_not_sensitive():
    assert not any(map(is_sensitive, ["1998年", "一九九八年", "3.14", "1,000,000", "@-@", "km/h"]))


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("segmenter", {"word_list": None}),
        ("lstm-lm", {}),
        ("lstm-lm", {"tokenizer": "pieces"}),
    ],
)
def test_vocabularies_list_no_numbers_or_addresses(family, settings):
    assert revealed(prepare(family, redact=False, **settings))
    assert not revealed(prepare(family, **settings))


def test_a_given_sentencepiece_model_loses_its_paths(tmp_path):
    data = TINY["lstm-lm"].data
    sentencepiece.SentencePieceTrainer.train(
        input=data, model_prefix=tmp_path / "own", vocab_size=80, minloglevel=2
    )
    model = prepare("lstm-lm", tokenizer=tmp_path / "own.model").assets["pieces.model"]
    assert str(tmp_path).encode() not in model and str(data).encode() not in model


def test_redaction_changes_neither_oov_figures_nor_augmentation():
    plain = prepare("segmenter", redact=False, word_list=None)
    redacted = prepare("segmenter", word_list=None)
    further = [prepare("segmenter", ["打 010-7654321"], source) for source in (plain, redacted)]
    assert not any(map(revealed, further))

    task = get_training_task(plain.family)
    gold = [(*SENSITIVE, "13812345679", "joan.qwerty@example.org", "请")]
    for spec in (plain, redacted, *further):
        model = SimpleNamespace(spec=spec, predict=lambda *_, **__: [{"words": gold[0]}])
        report = task.evaluate(model, gold, task.evaluation_options())
        assert report.values["oov_rate"] == 2 / 8

    sentences = [("电话", "请")] * 1000  # only a sensitive word has a digit after 话
    assert augmented(sentences, redacted.assets, 1, 0) == augmented(sentences, plain.assets, 1, 0)


@pytest.mark.parametrize("has_model", [True, False])
@pytest.mark.parametrize(
    ("family", "settings"), [("segmenter", {"word_list": None}), ("lstm-lm", {"batch_size": 2})]
)
def test_a_run_that_began_without_redaction_resumes(family, settings, has_model, tmp_path):
    run = {"train": LINES, "out": tmp_path, "units": 2, "epochs": 1, "steps_per_epoch": 2}

    def prepare_unredacted(data):
        spec = data.task.create_spec(data.examples, data.config)
        return data.task.legacy_spec(spec, data.examples, None)

    with bare_runs():
        with mock.patch.object(TrainingData, "create_spec", prepare_unredacted):
            training.fit(family, max_minutes=0, **run, **settings)
        assets = open_folder(tmp_path).spec.assets
        if not has_model:  # as after a crash in the first epoch
            (tmp_path / "model.json").unlink()
        training.fit(family, resume=True, **run, **settings)
    assert open_folder(tmp_path).spec.assets == assets


OWNERS = {
    "segmenter-zh": ["Copyright (c) 2013 Sun Junyi", "THUOCL", "OpenCC", "Apache License"],
    "segmenter-zh-open": ["Copyright (c) 2013 Sun Junyi", "THUOCL", "OpenCC", "Apache License"],
    "g2p-en": ["Copyright (C) 1993-2015 Carnegie Mellon University"],
    "gpt2-imdb": ["Copyright (c) 2019 OpenAI", "DistilGPT2", "Apache License"],
    "turngpt-en": ["Copyright (c) 2019 OpenAI", "DistilGPT2", "Apache License"],
    "vib-sentiment": ["Copyright (c) Microsoft", "Google AI Language", "Apache License"],
}


@pytest.mark.parametrize("name", shipped_names())
def test_a_shipped_model_carries_current_notices(name):
    folder = open_folder(name)
    file = folder.path / NOTICES
    text = file.read_text(encoding="utf-8") if file.exists() else ""
    assert text == render_notices(folder.spec, folder.manifest.data)
    assert all(owner in text for owner in OWNERS.get(name, []))


def test_a_new_folder_and_its_export_carry_the_notices_that_apply(segmenter):
    for directory in (segmenter.folder.path, segmenter.export_path / "assets.extra"):
        text = (directory / NOTICES).read_text(encoding="utf-8")
        assert "OpenCC" in text and "jieba" not in text  # it has a word list of its own
