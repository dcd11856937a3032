"""Every family as a Keras model: stock `fit`, .keras files, and back to a served folder."""

import functools
import json
import pickle
import subprocess
import sys

import keras
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import training
import zoo
from serving import create_app
from tests.test_contract import assert_same
from tests.tiny import CHECKPOINT, EXAMPLES, TINY
from training.tasks.base import get_training_task
from zoo.family import FAMILIES
from zoo.storage.folder import open_folder
from zoo.storage.weights import get_weights

each_family = pytest.mark.parametrize("family", FAMILIES)


def create(family, **settings):
    return training.create(family, TINY[family].data, **{**TINY[family].settings, **settings})


def stock_loss(network):
    tokens = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    if isinstance(network.output, dict):
        return {k: tokens if k == "word_logits" else "binary_crossentropy" for k in network.output}
    return "mse" if network.output.shape[-1] == 1 else tokens


def as_lists(element):
    return keras.tree.map_structure(lambda tensor: tensor.numpy().tolist(), element)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A model after a user's own `fit`, with its history and the folder of its logs."""

    @functools.cache
    def fit(family):
        model, data, home = create(family), TINY[family].data, tmp_path_factory.mktemp("keras")
        model.network.compile(keras.optimizers.Adam(3e-3), stock_loss(model.network))
        callbacks = [
            training.callbacks.TaskMetrics(model, data),
            training.callbacks.SamplePredictions(model, data, home / "logs"),
            training.callbacks.Curves(home / "curves.png"),
        ]
        batches = training.dataset(model, data).repeat(4)
        history = model.network.fit(
            batches, epochs=2, callbacks=callbacks, verbose=0, shuffle=False
        )
        return model, history.history, home

    return fit


@each_family
def test_stock_fit_learns_and_the_callbacks_report_on_it(family, fitted):
    model, history, home = fitted(family)
    assert history["loss"][1] < history["loss"][0]
    metric = get_training_task(model.spec.family).metric(model.spec.config)
    assert len(history[f"val_{metric}"]) == 2
    assert (home / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert len(EventAccumulator(str(home / "logs/validation")).Reload().Tensors("samples")) == 2


@each_family
def test_a_saved_model_is_served_with_the_weights_that_fit_gave_it(family, fitted):
    model, history, home = fitted(family)
    model.save(home)
    saved, tiny = zoo.load(home), TINY[family]
    metric = get_training_task(model.spec.family).metric(model.spec.config)
    measured = training.evaluate(saved, tiny.data).values[metric]
    assert measured == pytest.approx(history[f"val_{metric}"][-1], rel=1e-3)
    path = f"/api/{saved.name}/{next(iter(saved.spec.tasks))}"
    reply = create_app([saved]).test_client().post(path, json={"inputs": tiny.inputs})
    assert_same(reply.json["results"], saved.predict(tiny.inputs))
    assert [credit.name for credit in saved.folder.manifest.data] == [tiny.data.name]


FRESH_PROCESS = """
import pickle, sys
import keras, zoo.layers
found = {}
for name, inputs in pickle.load(open("inputs", "rb")).items():
    network = keras.saving.load_model(f"{name}.keras")
    outputs = keras.tree.map_structure(lambda x: x.numpy(), network(inputs))
    found[name] = outputs, [(w.path, w.trainable) for w in network.weights]
pickle.dump(found, open("outputs", "wb"))
"""


def test_keras_files_load_in_a_fresh_process(fitted, tmp_path):
    models = {family: fitted(family)[0] for family in FAMILIES}
    models["vib-on-gpt2"] = create("vib", base=str(CHECKPOINT), pooling="pooler")
    models["convolutional"] = create("segmenter", architecture="convolutional")
    models["transduction"] = create("seq2seq", transduction=True, target_symbols=True)
    inputs = {}
    for name, model in models.items():
        model.network.save(tmp_path / f"{name}.keras")
        tensors = model.preprocess(TINY[model.spec.family.name].inputs[:2])
        inputs[name] = keras.tree.map_structure(lambda x: x.numpy(), tensors)
    (tmp_path / "inputs").write_bytes(pickle.dumps(inputs))
    done = subprocess.run([sys.executable, "-c", FRESH_PROCESS], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    for name, (outputs, weights) in pickle.loads((tmp_path / "outputs").read_bytes()).items():
        network = models[name].network
        assert weights == [(weight.path, weight.trainable) for weight in network.weights]
        expected = keras.tree.flatten(network(inputs[name]))
        for left, right in zip(keras.tree.flatten(outputs), expected, strict=True):
            np.testing.assert_allclose(left, right, atol=1e-5)


@each_family
def test_the_data_set_has_the_runs_batches_and_calls_no_python(family, fitted):
    model, data = fitted(family)[0], TINY[family].data
    task = get_training_task(model.spec.family)
    batches = task.batches(task.load(data, "utf-8", model.spec.config)[0], model.spec, True)
    dataset = training.dataset(model, data)
    assert len(dataset) == batches.steps
    two_epochs = [as_lists(element) for _ in range(2) for element in dataset]
    assert two_epochs == list(map(as_lists, batches.shuffled(0, 2 * batches.steps)))
    graph = dataset._as_serialized_graph().numpy()
    assert b"GatherV2" in graph and b"PyFunc" not in graph


PREDICTED = {
    "segmenter": lambda logits, result: (
        "".join("BIES"[tag] for tag in logits.argmax(1)) == "".join(result["tags"])
    ),
    "vib": lambda logits, result: np.allclose(
        keras.ops.softmax(logits), list(result["probabilities"].values()), atol=1e-4
    ),
    "turngpt": lambda outputs, result: np.isclose(outputs[-1, 0], result["end_of_turn"], atol=1e-4),
}


@each_family
def test_preprocess_gives_what_the_export_feeds_the_network(family, trained):
    model, item = trained(family), TINY[family].inputs[0]
    outputs = model.network(model.preprocess([item]))
    row = (outputs["shift"] if isinstance(outputs, dict) else outputs)[0].numpy()
    if family in PREDICTED:
        (result,) = model.predict([item], **({"tags": True} if family == "segmenter" else {}))
        assert PREDICTED[family](row, result)
    else:  # a generator's score for one token is that token's log-probability
        (result,) = model.generate([item], max_new_tokens=1)
        assert np.isclose(keras.ops.log_softmax(row[-1]), result["scores"][0], atol=1e-4).any()


def test_stock_fit_has_the_kl_term():
    def loss(beta):
        model = create("vib", beta=beta)
        model.network.compile(loss=stock_loss(model.network))
        batches = training.dataset(model, TINY["vib"].data, validation=True)
        return model.network.evaluate(batches, verbose=0)

    none, one, two = loss(0), loss(1), loss(2)
    assert one > none + 1 and two - none == pytest.approx(2 * (one - none), rel=1e-3)


def test_saving_keeps_base_weights_that_were_changed_and_ignores_freezing(tmp_path):
    model = create("gpt2")
    for weight in model.network.trainable_weights:
        weight.assign(np.random.default_rng(0).normal(0, 0.02, weight.shape))
    adapters = get_weights(model.network)
    model.network.trainable = False
    model.save(tmp_path)
    np.testing.assert_equal(open_folder(tmp_path).weights(), adapters)

    norm = model.network.get_layer("base_norm")
    norm.gamma.assign(2 * norm.gamma)
    model.save(tmp_path)
    saved, tokens = open_folder(tmp_path), model.preprocess(["Version 1"])
    assert saved.spec.config.tuning == "full"
    np.testing.assert_allclose(saved.network()(tokens), model.network(tokens), atol=1e-3)


def test_saving_overwrites_no_run_and_no_other_files(segmenter, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    for path, message in ((tmp_path, "your files"), (segmenter.folder.path, "training run")):
        with pytest.raises(zoo.ZooError, match=message):
            segmenter.save(path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_an_unsaved_model_predicts_and_evaluates_but_must_be_saved_to_be_served(fitted):
    model, history, _ = fitted("segmenter")
    assert "".join(model.segment(["咖啡很好"])[0]["words"]) == "咖啡很好"
    assert training.evaluate(model, TINY["segmenter"].data).values["f1"] == history["val_f1"][-1]
    with pytest.raises(zoo.ZooError, match=r"model\.save"):
        create_app([model])


@pytest.mark.slow
def test_the_example_script_trains_saves_and_serves(tmp_path):
    argv = [sys.executable, EXAMPLES / "keras_segmenter.py"]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    (result,) = json.loads(done.stdout.splitlines()[-1].replace("'", '"'))["results"]
    assert result["words"] == ["我", "想", "喝", "一", "杯", "燕麦拿铁"]
    assert list((tmp_path / "runs/keras-segmenter/logs/validation").glob("events.*"))
