"""A tiny checkpoint's answers against transformers' and keras-hub's."""

import json

import keras_nlp
import numpy as np
import pytest
import tensorflow as tf
import tokenizers

import training
import zoo
from tests.tiny import CHECKPOINT, TINY
from training.engine.objective import Batch
from training.tasks.gpt2 import TASK
from zoo.models.gpt2 import FAMILY
from zoo.models.gpt2.signatures import LanguageModel
from zoo.runtime.onnx_engine import OnnxBackend
from zoo.runtime.signatures import task_inputs
from zoo.storage.pretrained.gpt2 import spec_from_base
from zoo.storage.weights import get_weights

ANSWERS = json.loads((CHECKPOINT / "answers.json").read_bytes())
TEXT = ANSWERS["text"]
LONG = TINY["lstm-lm"].data.read_text()[:700]
BPE = tokenizers.ByteLevelBPETokenizer(f"{CHECKPOINT}/vocab.json", f"{CHECKPOINT}/merges.txt")
END = BPE.token_to_id("<|endoftext|>")


@pytest.fixture(scope="module")
def model():
    return zoo.load(CHECKPOINT)


@pytest.fixture(scope="module")
def stock():
    return keras_nlp.models.GPT2Backbone.from_preset(str(CHECKPOINT))


def hidden_states(stock, ids):
    return stock({"token_ids": tf.constant([ids]), "padding_mask": tf.ones([1, len(ids)])})[0]


@pytest.mark.parametrize("case", ANSWERS["generate"], ids=lambda case: str(case["options"]))
def test_generations_are_those_of_transformers(model, case):
    assert model.generate(["a", TEXT, ""], **case["options"])[1]["texts"] == case["texts"]


def test_a_stream_is_the_generated_text(model):
    options = {"do_sample": True, "seed": 1, "max_new_tokens": 40}
    assert (
        "".join(model.stream(TEXT, **options)) == model.generate([TEXT], **options)[0]["texts"][0]
    )


def test_log_probabilities_are_those_of_transformers(model):
    (result,) = model.score([TEXT])
    assert result["log_probs"] == pytest.approx(ANSWERS["log_probs"], abs=1e-4)
    assert "".join(result["tokens"]) == TEXT


@pytest.mark.parametrize("layer", [0, 1, 2, -1, -3])
def test_an_embedding_is_the_mean_of_a_layers_states(model, layer):
    expected = pytest.approx(ANSWERS["mean_states"][layer], abs=1e-4)
    assert model.embed([LONG, TEXT], layer=layer)[1]["embedding"] == expected
    each = model.embed([LONG, TEXT], layer=layer, pooling="none")[1]
    assert len(each["tokens"]) == len(each["embedding"])
    assert np.mean(each["embedding"], 0) == expected


@pytest.mark.parametrize(("window", "stride"), [(0, 0), (50, 50), (60, 37)])
def test_a_long_text_is_scored_through_a_sliding_window(model, stock, window, stride):
    ids = BPE.encode(LONG).ids
    previous, width, expected, start = [END, *ids[:-1]], window or 96, [], 0
    while len(expected) < len(ids):
        hidden = hidden_states(stock, previous[start : start + width])
        log_probs = tf.nn.log_softmax(stock.token_embedding(hidden, reverse=True)).numpy()
        new = range(len(expected), start + len(hidden))
        expected += [log_probs[i - start, ids[i]] for i in new]
        start += stride or width // 2
    assert len(ids) > 2 * 96
    scored = model.score(["short", LONG], window=window, stride=stride)[1]
    assert scored["log_probs"] == pytest.approx(expected, abs=1e-4)
    report = training.evaluate(model, [LONG], window=window, stride=stride).values
    assert report["perplexity"] == pytest.approx(np.exp(-np.mean(expected)), rel=1e-4)
    assert report["tokens"] == len(ids)


def test_the_cache_holds_only_the_tokens_in_use(model):
    frame = task_inputs([TEXT], FAMILY.tasks["generate"].options())
    for name in ("encode", "prefill", "select", "step"):
        frame |= model.signatures[name](**frame)
    assert frame["state_keys0"].shape[-2] == len(BPE.encode(TEXT).ids) + 1


@pytest.mark.parametrize(
    ("task", "text", "options", "message"),
    [
        ("generate", LONG, {}, r"prompt of \d+ tokens and max_new_tokens=50 .* context of 96"),
        ("generate", "a", {"max_new_tokens": 96}, "prompt of 1 tokens and max_new_tokens=96"),
        ("score", LONG, {"window": 97}, "at most 96"),
        ("score", LONG, {"window": 8, "stride": 9}, "would skip tokens"),
        ("embed", "a", {"layer": 3}, "from -3 to 2"),
    ],
    ids=range(5),
)
def test_what_does_not_fit_the_model_is_refused(model, task, text, options, message):
    with pytest.raises(zoo.ZooError, match=message):
        model.predict(["b", text], task, **options)


def test_a_lora_run_stores_only_its_adapters(trained):
    folder = trained("gpt2").folder
    assert {name.rpartition("/")[2] for name in folder.weights()} == {"lora_down", "lora_up"}
    names = dict(tf.train.list_variables(str(trained("gpt2").export_path / "variables/variables")))
    assert not [shape for shape in names.values() if 16 in shape]  # the rank
    saved = (folder.path / "checkpoints/latest.safetensors").stat().st_size
    assert saved < 3.2 * (folder.path / "weights.safetensors").stat().st_size  # with Adam's moments


def spec(**settings):
    return spec_from_base(FAMILY, FAMILY.config.parse({"base": str(CHECKPOINT), **settings}))


def test_blocks_hold_every_token_once_and_often_open_with_a_document():
    texts = TINY["gpt2"].data.read_text().splitlines()
    blocks = TASK().batches(texts, spec(block_size=80, batch_size=99), False)
    ((previous, targets, weights),) = blocks.in_order().as_numpy_iterator()
    expected = [token for text in texts for token in (*BPE.encode(text).ids, END)]
    assert targets[weights > 0].tolist() == expected
    assert previous[weights > 0].tolist() == [END, *expected[:-1]]
    assert weights[:-1, :60].all() and (previous[1:, 0] == END).sum() >= 2


def test_accumulated_steps_equal_one_large_batch():
    def after_a_step(**sizes):
        exact = {"optimizer": "sgd", "learning_rate": 1.0, "precision": "float32"}
        made = spec(tuning="full", block_size=90, **exact, **sizes)
        network, batches = made.network(), TASK().batches([LONG], made, True)
        objective = TASK().objective(network, made.config, batches)
        objective.set_up()
        (batch,) = map(Batch.of, batches.shuffled(0, 1))
        assert batches.steps == 1 and not np.all(batch.weights)  # so the parts are unequal
        objective.train_step(batch)
        return get_weights(network)

    whole, parts = after_a_step(batch_size=6), after_a_step(batch_size=2, accumulation_steps=3)
    for name in whole:
        np.testing.assert_allclose(parts[name], whole[name], atol=1e-5)


def test_a_model_has_its_own_defaults_and_bans():
    made = spec(generation={"repetition_penalty": 1.5}, never_write=["is"])
    assert made.task().options().repetition_penalty == 1.5
    assert made.task().options(repetition_penalty=1).repetition_penalty == 1
    sampling = spec(generation={"do_sample": True, "top_k": 5}).task().options
    assert sampling.parse({"do_sample": False, "num_beams": 2}).num_beams == 2
    assert spec(pretrained=False, context_length=32).task().options().max_new_tokens == 16
    banned = LanguageModel(made.config, made.assets, OnnxBackend(None, 1)).banned
    assert banned == [i for i in range(END) if "is" in BPE.decode([i])] != []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"layers": 2}, "add pretrained=false"),
        ({"pretrained": "false", "tuning": "lora"}, "must all be trained"),
        ({"pretrained": False, "heads": 5}, "multiple of heads"),
        ({"xla": True, "accumulation_steps": 2}, "Choose one"),
        ({"tuning": "frozen"}, "nothing to train"),
        ({"block_size": 97}, "over the context of 96"),
        ({"generation": {"top_kk": 1}}, "Did you mean 'top_k'"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, settings, message):
    tiny = TINY["gpt2"]
    with pytest.raises(zoo.ZooError, match=message):
        training.fit("gpt2", train=tiny.data, out=tmp_path, **{**tiny.settings, **settings})
    assert not any(tmp_path.iterdir())
