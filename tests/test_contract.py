"""What every family does, at a tiny size."""

import json
import shutil
import subprocess
import sys
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from click.testing import CliRunner

import training
import zoo
from serving import create_app
from tests.tiny import TINY
from training.engine.objective import Batch
from training.tasks.base import get_training_task
from zoo.cli import main, prediction
from zoo.family import FAMILIES, get_family
from zoo.layers.lora import merge_adapters
from zoo.model import Predictor
from zoo.storage.weights import get_weights

pytestmark = pytest.mark.parametrize("family", FAMILIES)


def assert_same(left, right):
    """Equal, but for the last digits of floats."""
    keras.tree.assert_same_structure(left, right)
    for a, b in zip(keras.tree.flatten(left), keras.tree.flatten(right), strict=True):
        assert a == (pytest.approx(b, rel=1e-4, abs=1e-4) if isinstance(b, float) else b)


def test_two_steps_move_every_trainable_weight(family, trained):
    spec = trained(family).spec
    task = get_training_task(spec.family)
    examples, _ = task.load(TINY[family].data, "utf-8", spec.config)
    network = spec.network()
    batches = task.batches(examples, spec, True)
    config = spec.config.model_copy(update={"weight_decay": 0})
    objective = task.objective(network, config, batches)
    objective.set_up()
    before = get_weights(network)
    for element in batches.shuffled(0, 2):  # half of an adapter starts at zero
        objective.train_step(Batch.of(element))
    assert network.trainable_weights
    still = [w.path for w in network.trainable_weights if np.array_equal(w, before[w.path])]
    assert not still


def test_a_tiny_set_can_be_overfitted(family, trained):
    task, tiny = get_training_task(get_family(family)), TINY[family]
    metric = task.metric(trained(family).spec.config)
    value = training.evaluate(trained(family), tiny.data).values[metric]
    assert value >= tiny.overfitted if task.higher_is_better else value <= tiny.overfitted


def test_a_result_is_the_same_alone_and_in_a_padded_batch(family, trained):
    model, inputs = trained(family), TINY[family].inputs
    for task in get_family(family).tasks:
        alone = [model.predict([item], task)[0] for item in inputs]
        assert_same(getattr(model, task)(inputs), alone)


def test_an_empty_input_keeps_its_place(family, trained):
    model, tiny = trained(family), TINY[family]
    first, last = tiny.inputs[0], tiny.inputs[-1]
    for task in get_family(family).tasks:
        expected = [model.predict([item], task)[0] for item in (first, tiny.empty, last)]
        assert_same(model.predict([first, tiny.empty, last], task), expected)
        assert expected[0] != expected[1] != expected[2]
        assert model.predict([], task) == []


@pytest.mark.slow  # the released runs are such folders
def test_a_copied_folder_without_its_export_gives_the_same_answers(family, trained, tmp_path):
    model, inputs = trained(family), TINY[family].inputs
    for name in ("model.json", "weights.safetensors", *model.folder.manifest.assets):
        shutil.copy(model.folder.path / name, tmp_path)
    assert_same(zoo.load(tmp_path).predict(inputs), model.predict(inputs))


def test_the_export_answers_as_the_keras_network_does(family, trained):
    model, inputs = trained(family), TINY[family].inputs
    live = Predictor(model.spec, model.spec.graph(model.network).signatures)
    assert_same(live.predict(inputs), model.predict(inputs))


FRESH_PROCESS = """
import json, sys
sys.modules.update(zoo=None, training=None, serving=None)  # importing any of them now fails
import tensorflow as tf
if sys.argv[3] == "True":
    import tensorflow_text
export = tf.saved_model.load(sys.argv[1])
outputs = export.signatures["serving_default"](text=tf.constant(json.loads(sys.argv[2])))
print(json.dumps({k: v.numpy().tolist() for k, v in outputs.items()}, default=bytes.decode))
"""


def test_the_export_answers_in_a_process_without_this_project(family, trained, tmp_path):
    model, texts = trained(family), [i for i in TINY[family].inputs if isinstance(i, str)]
    export = shutil.copytree(model.export_path, tmp_path / "1")
    arguments = [export, json.dumps(texts), str(model.folder.manifest.needs_tensorflow_text)]
    done = subprocess.run([sys.executable, "-c", FRESH_PROCESS, *arguments], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    here = model.signatures["serving_default"](text=tf.constant(texts))
    expected = json.dumps({k: v.numpy().tolist() for k, v in here.items()}, default=bytes.decode)
    assert_same(json.loads(done.stdout), json.loads(expected))


def test_the_export_stores_each_weight_once(family, trained):
    model = trained(family)
    stored = b"".join(path.read_bytes() for path in model.export_path.rglob("*") if path.is_file())
    weights = merge_adapters(model.folder.network())
    counts = {weight.path: stored.count(weight.numpy().tobytes()) for weight in weights}
    assert set(counts.values()) == {1}, counts


def test_signatures_have_a_dynamic_batch(family, trained):
    for signature in trained(family).signatures.values():
        tensors = [*signature.structured_input_signature[1].values(), *signature.outputs]
        assert all(tensor.shape.rank and tensor.shape[0] is None for tensor in tensors)


def test_http_equals_python(family, trained):
    model, inputs = trained(family), TINY[family].inputs
    client = create_app([model]).test_client()
    for task in get_family(family).tasks:
        reply = client.post(f"/api/{model.name}/{task}", json={"inputs": inputs})
        assert_same(reply.json, {"results": model.predict(inputs, task)})


def test_the_command_line_equals_python(family, trained):
    model, text = trained(family), TINY[family].inputs[0]
    arguments = ["predict", str(model.folder.path), text, "--json"]
    with mock.patch.object(prediction, "Model", return_value=model):  # spares loading it again
        printed = CliRunner().invoke(main, arguments, catch_exceptions=False).stdout
    assert_same([json.loads(printed)], model.predict([text]))


def test_an_untrained_network_can_be_built(family):
    network = zoo.build(family)
    assert isinstance(network, keras.Model)
    assert len({weight.path for weight in network.weights}) == len(network.weights) > 0
