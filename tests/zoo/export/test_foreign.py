"""GPT-2 to and from keras-nlp, and to and from Hugging Face's layout."""

import json
import shutil
import subprocess
import sys

import kagglehub
import keras
import keras_nlp
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import tokenizers
from click.testing import CliRunner

import training
import zoo
from tests.bare import bare_runs
from tests.tiny import CHECKPOINT, DATA, TINY
from tests.zoo.tokenizers.variants import GPT2, VARIANTS, checkpoint
from training.data.training_data import choose_config
from zoo.cli import main
from zoo.export import foreign
from zoo.models.gpt2 import FAMILY
from zoo.storage import notices
from zoo.storage.folder import open_folder, write_folder
from zoo.storage.manifest import CardText
from zoo.storage.pretrained.gpt2 import read_weights, spec_from_base
from zoo.storage.pretrained.keras_presets import store_if_object
from zoo.storage.weights import get_weights

IDS = np.random.default_rng(0).integers(GPT2, size=(2, 20), dtype=np.int32)
RECORDED = json.loads((DATA / "tokenizer_settings_cases.json").read_bytes())
BPE = tokenizers.ByteLevelBPETokenizer(f"{CHECKPOINT}/vocab.json", f"{CHECKPOINT}/merges.txt")
CausalLM = keras_nlp.models.GPT2CausalLM


def logits(model):
    return np.asarray(model({"token_ids": IDS, "padding_mask": np.ones_like(IDS)}))


def assert_same_logits(theirs, network):
    np.testing.assert_allclose(logits(theirs), network(IDS), atol=1e-4)


def randomise(weights):
    for seed, weight in enumerate(weights):
        weight.assign(keras.random.normal(weight.shape, stddev=0.05, seed=seed))


def export(model, name, *more):
    return CliRunner().invoke(main, list(map(str, ["export", model, "--format", name, *more])))


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """A model folder whose adapters are not zero."""
    defaults = {"do_sample": True, "top_p": 0.9, "seed": 1}
    config = FAMILY.config(base=str(CHECKPOINT), generation=defaults, never_write=["z"])
    spec, path = spec_from_base(FAMILY, config), tmp_path_factory.mktemp("tuned")
    network = spec.network()
    randomise(network.trainable_weights)
    write_folder(path, spec, get_weights(network), CardText())
    return open_folder(path)


@pytest.fixture
def stock():
    return CausalLM.from_preset(str(CHECKPOINT))


def test_to_keras_nlp_copies_the_present_weights_and_leaves_them_alone(tuned):
    model = zoo.load(tuned.path)
    model.network.trainable_weights[0].assign(model.network.trainable_weights[0] * -2)
    before, expected = model.network.get_weights(), model.network(IDS)
    converted = model.to_keras_nlp()
    assert type(converted) is CausalLM
    np.testing.assert_allclose(logits(converted), expected, atol=1e-4)
    np.testing.assert_equal(model.network.get_weights(), before)
    np.testing.assert_array_equal(model.network(IDS), expected)
    text = "Version 12345 (the.end) isn't OUT"
    assert list(np.asarray(converted.preprocessor.tokenizer(text))) == BPE.encode(text).ids
    # keras-nlp puts the start token before a prompt, as Text Zoo does for an empty one.
    converted.compile(sampler="greedy", jit_compile=False)
    ids = [BPE.token_to_id("<|endoftext|>"), *BPE.encode("Version").ids]
    ids.append(int(np.argmax(model.network(np.array([ids]))[0, -1])))
    assert converted.generate("Version", max_length=len(ids)) == BPE.decode(ids[1:])


def test_a_preset_loads_in_keras_nlp_and_here(tuned, tmp_path):
    assert export(tuned.path, "keras-nlp", "--to", tmp_path).stdout == f"{tmp_path}\n"
    loaded = CausalLM.from_preset(str(tmp_path))
    assert_same_logits(loaded, tuned.network())
    assert_same_logits(loaded, open_folder(tmp_path).network())
    assert loaded.preprocessor.sequence_length == 96
    text = "Version two is out."
    assert list(np.asarray(loaded.preprocessor.tokenizer(text))) == BPE.encode(text).ids


def test_a_transformers_folder_has_the_weights_defaults_and_notices(tuned, tmp_path, monkeypatch):
    monkeypatch.setitem(notices.BASES, tuned.spec.base.name, notices.Notice("Theirs.", "e5.txt"))
    out = tmp_path / "new/out"
    assert export(tuned.path, "transformers", "--to", out).exit_code == 0
    # keras-nlp's converter is an independent reader of this layout.
    backbone = keras_nlp.models.GPT2Backbone.from_preset(str(out))
    assert_same_logits(CausalLM(backbone), tuned.network())
    saved = safetensors.numpy.load_file(out / "model.safetensors")
    assert saved.keys() == safetensors.numpy.load_file(CHECKPOINT / "model.safetensors").keys()
    assert json.loads((out / "generation_config.json").read_bytes()) == {
        **{"do_sample": True, "top_p": 0.9, "top_k": 0, "max_new_tokens": 50},
        **{"bos_token_id": 399, "eos_token_id": [399], "pad_token_id": 399},
        "suppress_tokens": sorted(i for token, i in BPE.get_vocab().items() if "z" in token),
    }
    assert "Theirs." in (out / notices.NOTICES).read_text()


@pytest.mark.parametrize("key", [key for key in VARIANTS if key.startswith("gpt2")])
def test_a_transformers_folder_keeps_the_tokenizers_settings(key, tmp_path):
    base = checkpoint(tmp_path, VARIANTS[key][0], **VARIANTS[key][1])
    foreign.export(open_folder(base), "transformers", tmp_path / "out")
    tokenizer = tokenizers.Tokenizer.from_file(str(tmp_path / "out/tokenizer.json"))
    tokenizer.encode_special_tokens = True
    found = [tokenizer.encode(text).ids for text in RECORDED["texts"]]
    assert found == RECORDED["variants"][key]["ids"]


def test_keras_nlp_refuses_tokenizer_settings_by_name(tmp_path):
    name, files = VARIANTS["gpt2 with everything"]
    done = export(checkpoint(tmp_path, name, **files), "keras-nlp", "--to", tmp_path / "out")
    assert "added_tokens, add_prefix_space, bos_token, eos_token, eos_token_id" in done.stderr
    assert not (tmp_path / "out").exists()


def test_mistakes_are_explained_and_no_file_is_replaced(tuned, tmp_path):
    (tmp_path / "config.json").write_text("mine")
    assert "is not empty" in export(tuned.path, "transformers", "--to", tmp_path).stderr
    assert "needs --to" in export(tuned.path, "transformers").stderr
    assert "Use --format onnx" in export(tuned.path, "keras-nlp", "--quantize", "int8").stderr
    done = export("seq2seq-starwars", "keras-nlp", "--to", tmp_path / "out")
    assert "A seq2seq model cannot be converted for keras-nlp" in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_failed_export_leaves_nothing(tuned, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(foreign, "write_notices", fail)
    assert "Make room" in export(tuned.path, "transformers", "--to", tmp_path / "out").stderr
    assert not list(tmp_path.iterdir())


def test_an_object_with_keras_nlps_own_lora_gives_its_logits(stock):
    plain, stored = logits(stock), store_if_object(stock)
    assert store_if_object(CausalLM.from_preset(str(CHECKPOINT))) == stored
    stock.backbone.enable_lora(4)
    randomise(stock.backbone.trainable_weights)
    assert np.abs(logits(stock) - plain).max() > 0.01
    assert_same_logits(stock, zoo.load(stock).network)


def test_an_object_is_a_base_for_training(stock, tmp_path):
    tiny = TINY["gpt2"]
    with bare_runs():
        training.fit("gpt2", train=tiny.data, out=tmp_path, **tiny.settings | {"base": stock})
    table = open_folder(tmp_path).network().get_layer("base_embedding").tokens
    np.testing.assert_array_equal(table, stock.backbone.token_embedding.embeddings)
    assert choose_config("gpt2", stock, None, {})[1].base == store_if_object(stock)


def test_a_preset_is_opened_by_name(stock, tmp_path, monkeypatch):
    stock.save_to_preset(str(tmp_path))
    monkeypatch.setattr(kagglehub, "model_download", lambda name: tmp_path)
    assert_same_logits(stock, open_folder("gpt2_base_en").network())
    assert choose_config("gpt2", "gpt2_base_en", None, {})[1].base == "gpt2_base_en"


def test_unusable_objects_are_explained(stock):
    for model in (stock.backbone, CausalLM(stock.backbone)):
        with pytest.raises(zoo.ZooError, match="has no tokenizer"):
            zoo.load(model)
    with pytest.raises(zoo.ZooError, match="A Dense cannot be used"):
        zoo.load(keras.layers.Dense(1))
    stock.backbone.quantize("int8")
    with pytest.raises(zoo.ZooError, match="quantised"):
        zoo.load(stock)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_shards_without_the_prefix_are_read_in_any_dtype(dtype, tmp_path):
    base = shutil.copytree(CHECKPOINT, tmp_path / "base")
    tensors = safetensors.numpy.load_file(base / "model.safetensors")
    tensors = {k.removeprefix("transformer."): v.astype(dtype) for k, v in tensors.items()}
    (base / "model.safetensors").unlink()
    shards = {key: f"model-{index % 2}.safetensors" for index, key in enumerate(tensors)}
    for shard in set(shards.values()):
        part = {key: tensor for key, tensor in tensors.items() if shards[key] == shard}
        safetensors.numpy.save_file(part, base / shard)
    (base / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    assert_same_logits(CausalLM.from_preset(str(base)), open_folder(base).network())
    if dtype is ml_dtypes.bfloat16:
        code = (
            "import sys, pathlib; from zoo.storage.pretrained.gpt2 import read_weights;"
            "assert read_weights(pathlib.Path(sys.argv[1])) and 'tensorflow' not in sys.modules"
        )
        subprocess.run([sys.executable, "-c", code, base], check=True)
    (base / "model-0.safetensors").write_bytes(b"cut")
    with pytest.raises(zoo.ZooError, match="cannot be read"):
        read_weights(base)
