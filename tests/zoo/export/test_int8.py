"""The int8 runtime gives nearly the answers of float32, by every route."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests.tiny import TINY
from tests.zoo.cli.test_cli import invoke
from zoo.export.conversion import convert
from zoo.export.int8_graphs import find_quantizable, quantize_graph
from zoo.export.int8_weights import quantize_weights
from zoo.layers.gpt2 import TokenAndPositionEmbedding
from zoo.runtime.backend import ArraySpec, Function
from zoo.runtime.onnx_engine import Session

FIGURES = {
    "gpt2": lambda model, inputs: [p for r in model.score(inputs) for p in r["log_probs"]],
    "turngpt": lambda model, inputs: [p for r in model.turns(inputs) for p in r["shift_probs"]],
    "vib": lambda model, inputs: [r["embedding"] for r in model.embed(inputs)],
}


@pytest.mark.parametrize("family", ["gpt2", "turngpt", "vib"])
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


def test_a_family_without_int8_says_so(tmp_path):
    export = ["export", "--format", "onnx", "--quantize", "int8", "--to", tmp_path / "out"]
    for command, *arguments in (["predict", "好", "--set", "runtime=int8"], export):
        assert "float32 only" in invoke(command, "segmenter-zh", *arguments).stderr
    with pytest.raises(zoo.ZooError, match="'int8' or 'savedmodel'"):
        zoo.load("gpt2-imdb", runtime="int4")


def in_int8(run, weights, size):
    """Return a function of [rows, size] inputs in int8, and the kinds of its quantised weights."""
    function = Function(lambda inputs: run(inputs["x"]), {"x": ArraySpec("float32", (None, size))})
    model = convert("test", function, weights)
    kinds = find_quantizable([model])
    arrays = {w.path: w.numpy() for w in weights if w.path in str(model.graph.initializer)}
    graph = quantize_graph(model, kinds).SerializeToString()
    session = Session(graph, quantize_weights(arrays, kinds), threads=1)
    return lambda x: session({"x": x}), kinds


def test_a_row_has_its_own_scale_and_other_uses_of_a_weight_keep_it_in_float32():
    random = np.random.default_rng(0)
    values = random.normal(size=(33, 8)).astype(np.float32) * (np.arange(8) > 0)
    kernel, summed, head = (keras.Variable(values, name=n) for n in ("base_a", "base_b", "head"))

    def run(x):
        exact = tf.matmul(x, summed) + tf.reduce_sum(summed, 0) + tf.matmul(x, head)
        return {"rounded": tf.matmul(x, kernel), "exact": exact}

    call, kinds = in_int8(run, [kernel, summed, head], 33)
    assert kinds == {"base_a": "kernel"}
    x = random.normal(size=(4, 33)) * [[1e-4], [1], [1e4], [0]]
    for row, found in zip(x, call(x)["rounded"], strict=True):
        assert np.linalg.norm(found - row @ values) <= 0.03 * np.linalg.norm(row @ values)
        np.testing.assert_array_equal(call(row[None])["rounded"][0], found)
    assert call(x[:0])["rounded"].shape == (0, 8)


def test_a_tied_table_copes_with_outliers_like_those_of_gpt2():
    random = np.random.default_rng(0)
    table, hidden = random.normal(size=(300, 32)), random.normal(size=(5, 32))
    table[:, 3], hidden[:, 3] = 0.01 * table[:, 3] - 2, 200
    embedding = TokenAndPositionEmbedding(300, 1, 32, 0.0, name="base_embedding")
    embedding(np.zeros((1, 1), np.int32))
    embedding.tokens.assign(table)

    def run(x):
        return {"logits": embedding.logits(x), "vectors": embedding.embed_tokens([[7, 299]])}

    call, kinds = in_int8(run, embedding.weights, 32)
    assert kinds == {"base_embedding/tokens": "table"}
    np.testing.assert_allclose(call(hidden)["logits"], hidden @ table.T, atol=0.3)
    np.testing.assert_allclose(call(hidden)["vectors"], table[None, [7, 299]], atol=0.03)


@pytest.mark.parametrize(("kind", "axis"), [("kernel", 0), ("table", 1)])
def test_two_neighbouring_products_fit_16_bits_as_a_cpu_without_vnni_needs(kind, axis):
    weight = np.random.default_rng(0).uniform(-1, 1, (64, 64)).astype(np.float32)
    rounded = np.moveaxis(quantize_weights({"w": weight}, {"w": kind})["w/int8"], axis, 0)
    sums = 255 * (rounded[::2].astype(int) + rounded[1::2])
    assert 2**14 < np.abs(sums).max() < 2**15
