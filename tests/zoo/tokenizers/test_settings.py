"""A checkpoint's tokenizer settings, against transformers' recorded answers."""

import json
import shutil

import numpy as np
import pytest
from tokenizers import processors

import zoo
from tests.tiny import BERT, CHECKPOINT, DATA
from tests.zoo.tokenizers.unknown import keep_unknown_words_whole
from tests.zoo.tokenizers.variants import GENERIC, GPT2, VARIANTS, checkpoint, whole
from training.tasks.gpt2 import TASK
from zoo.models.turngpt import words
from zoo.models.vib.encoders import open_base
from zoo.models.vib.preprocessor import Preprocessor
from zoo.runtime.onnx_engine import OnnxBackend
from zoo.runtime.tensorflow_engine import TensorFlowBackend
from zoo.storage.folder import open_folder
from zoo.tokenizers.settings import TOKENIZER_SETTINGS

RECORDED = json.loads((DATA / "tokenizer_settings_cases.json").read_bytes())
TEXTS, EVERYTHING = RECORDED["texts"], "gpt2 with everything"
START, END = GPT2 + 5, GPT2 + 6  # of that variant
NUMPY = OnnxBackend(None, threads=1)
BACKENDS = {"numpy": lambda: NUMPY, "tensorflow": TensorFlowBackend}


def variant(folder, key):
    name, files = VARIANTS[key]
    return checkpoint(folder, name, **files)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("key", VARIANTS)
def test_the_ids_are_those_of_transformers(key, backend, tmp_path, monkeypatch):
    keep_unknown_words_whole(monkeypatch)
    preprocessor = Preprocessor(open_base(str(variant(tmp_path, key)))[0], 200, BACKENDS[backend]())
    texts, expected = preprocessor.ops.constant(TEXTS, "string"), RECORDED["variants"][key]
    tokens, mask = (np.asarray(preprocessor(texts)[name]) for name in ("tokens", "mask"))
    ids = [row[real].tolist() for row, real in zip(tokens, mask, strict=True)]
    if "pair" in expected:
        pair = preprocessor(texts[:1], texts[1:2])["tokens"]
        assert np.asarray(pair)[0].tolist() == expected["pair"]
    else:  # as an encoder, GPT-2 gets its end token too
        assert [row.pop() for row in ids] == [preprocessor.tokenizer.end] * len(TEXTS)
    assert ids == expected["ids"]


@pytest.mark.parametrize("runtime", ["float32", pytest.param("savedmodel", marks=pytest.mark.slow)])
def test_the_model_answers_as_transformers_does(runtime, tmp_path):
    model = zoo.load(variant(tmp_path, EVERYTHING), runtime=runtime)
    expected = RECORDED["variants"][EVERYTHING]
    assert [r["texts"][0] for r in model.generate(TEXTS, max_new_tokens=12)] == expected["texts"]
    scored = model.score(TEXTS)
    assert ["".join(result["tokens"]) for result in scored] == TEXTS
    totals = [sum(result["log_probs"]) for result in scored]
    np.testing.assert_allclose(totals, expected["log_probs"], atol=2e-3)
    *vectors, empty = (result["embedding"][:4] for result in model.embed([*TEXTS, ""]))
    np.testing.assert_allclose(vectors, expected["embedding"], atol=1e-4)
    assert not any(empty)


def test_training_frames_documents_and_dialogs_with_the_checkpoints_own_tokens(tmp_path):
    spec = open_folder(variant(tmp_path, EVERYTHING)).spec
    ids = TASK().batches(["<tag>", "<tag>"], spec, True).column("ids")
    assert ids[:-1].tolist() == [START, GPT2, END] * 2
    encoded = words.encode(NUMPY.ops, NUMPY.tokenizer("bpe", spec.assets), np.array(["hi"], object))
    assert encoded.ids.values[0] == START


def test_a_bare_checkpoint_is_wrapped_anew_if_its_cached_folder_lacks_its_settings(tmp_path):
    base = variant(tmp_path, "gpt2 with added_tokens_decoder")
    (base / "tokenizer_config.json").rename(tmp_path / "aside")
    before = open_folder(base)
    (tmp_path / "aside").rename(base / "tokenizer_config.json")
    assert open_folder(base).spec.assets.keys() - before.spec.assets.keys() == {TOKENIZER_SETTINGS}


@pytest.mark.parametrize(("family", "source"), [("gpt2", CHECKPOINT), ("vib", BERT)])
def test_a_plain_checkpoint_has_the_assets_that_were_released(family, source, tmp_path):
    base = shutil.copytree(source, tmp_path / "base")
    (base / "tokenizer.json").write_text(json.dumps(whole(source.name)))
    (base / "tokenizer_config.json").write_text('{"model_max_length": 64, "never_split": null}')
    assets = open_folder(base).spec.assets if family == "gpt2" else open_base(str(base))[0]
    assert assets == {name: (DATA / "released" / family / name).read_bytes() for name in assets}


def changed(name, part, **values):
    found = whole(name)
    return {"tokenizer": {**found, part: (found[part] or {}) | values}}


def options(**values):
    return {"tokenizer_config": values}


ENDED = processors.TemplateProcessing("$A end", special_tokens=[("end", 3)])
REFUSED = {
    "add_eos_token": ("tiny-gpt2", options(add_eos_token=True)),
    "or post_processor": ("tiny-gpt2", {"tokenizer": whole("tiny-gpt2", (), ENDED)}),
    "eos_token='<eos>'": ("tiny-gpt2", options(eos_token="<eos>")),
    "added_tokens=.*<far>": ("tiny-gpt2", {"added_tokens": {"<far>": 9000}}),
    "tokenizer_class='CodeGenTokenizer'": (
        "tiny-gpt2",
        options(tokenizer_class="CodeGenTokenizer"),
    ),
    "normalizer.type='NFC'": ("tiny-gpt2", changed("tiny-gpt2", "normalizer", type="NFC")),
    "use_regex": ("tiny-gpt2", changed("tiny-gpt2", "pre_tokenizer", use_regex=False)),
    "dropout=0.1": ("tiny-roberta", changed("tiny-roberta", "model", dropout=0.1)),
    "Unigram.*sentencepiece": ("tiny-roberta", changed("tiny-roberta", "model", vocab=[])),
    "never_split": ("tiny-bert", options(never_split=["a-b"])),
    "clean_text": ("tiny-bert", changed("tiny-bert", "normalizer", clean_text=False)),
    "unk_token='<unk>'": ("tiny-bert", options(unk_token="<unk>")),
    "has post_processor": (
        "tiny-bert",
        {"tokenizer": whole("tiny-bert", (), ENDED), **options(**GENERIC)},
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_any_other_setting_is_refused_by_name(message, tmp_path):
    name, files = REFUSED[message]
    with pytest.raises(zoo.ZooError, match=message):
        Preprocessor(open_base(str(checkpoint(tmp_path, name, **files)))[0], 64, NUMPY)


@pytest.mark.parametrize("given", [{"min_length": 9}, {"do_sample": True, "num_beams": 2}])
def test_a_generation_setting_that_is_not_implemented_is_refused_by_name(given, tmp_path):
    folder = open_folder(checkpoint(tmp_path, "tiny-gpt2", generation_config=given))
    with pytest.raises(zoo.ZooError, match=f"sets {', '.join(given)}"):
        folder.spec.signatures(NUMPY)
