"""What every family does, at a tiny size and on both engines."""

import json
import shutil
import subprocess
import sys
from unittest import mock

import keras
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import example, given, settings
from hypothesis import strategies as st

import training
import zoo
from serving import create_app
from tests.engines import as_lists, texts_with
from tests.tiny import DATA, TINY
from training.engine.objective import Batch
from training.tasks.base import get_training_task
from zoo.cli import main, prediction
from zoo.family import FAMILIES, get_family
from zoo.layers.lora import merge_adapters
from zoo.model import Predictor
from zoo.storage.weights import get_weights

pytestmark = pytest.mark.parametrize("family", FAMILIES)
each_runtime = pytest.mark.parametrize("runtime", ["float32", "savedmodel"])

DRAWS = {"do_sample": True, "temperature": 3.0, "seed": 7}
CACHE = {"cache_size": 5}
# For each option, a value that changes the answer, and the other options that it needs for that.
OPTIONS = {
    "pos": None,  # the tiny segmenter has no parts of speech, so test_pos.py covers it
    "max_new_tokens": (2, {}),
    "min_new_tokens": (60, {"max_new_tokens": 60, **DRAWS}),
    "token_healing": (False, {}),
    "do_sample": (True, {"seed": 7, "repetition_penalty": 20.0}),
    "temperature": (8.0, DRAWS),
    "top_k": (2, DRAWS),
    "top_p": (0.4, DRAWS),
    "num_beams": (3, {"no_repeat_ngram_size": 1}),
    "num_return_sequences": (3, DRAWS),
    "no_repeat_ngram_size": (1, {}),
    "repetition_penalty": (50.0, {}),
    "length_penalty": (-0.5, {"num_beams": 2}),
    "stop_strings": (["e", "i", "你."], {}),
    "seed": (2**63 - 1, DRAWS),
    "cache_size": (5, {}),
    "cache_weight": (0.7, CACHE),
    "cache_sharpness": (0.01, CACHE),
    "spread_unknown": (False, {}),
    "window": (4, {}),
    "stride": (3, {"window": 4}),
    "pooling": ("none", {}),
    "layer": (1, {}),
    "last_only": (True, {}),
    "context_tokens": (3, {"last_only": True}),
    "user_words": (["想喝一", "ne15 下"], {"force": True}),
    "user_dict": (DATA / "user_dict.txt", {"force": True}),
    "force": (True, {"user_words": ["麦拿", "盘该"]}),
    "mode": ("search", {}),
    "tags": (True, {}),
    "abstain": (True, {}),
}


def assert_same(left, right):
    """Equal, but for the last digits of floats."""
    keras.tree.assert_same_structure(left, right)
    for a, b in zip(keras.tree.flatten(left), keras.tree.flatten(right), strict=True):
        assert a == (pytest.approx(b, rel=1e-4, abs=1e-4) if isinstance(b, float) else b)


def option_cases(task):
    """Yield each option's name, with the task's options that have it and those that lack it."""
    fields = task.options.model_fields
    assert not fields.keys() - OPTIONS.keys(), "Give the new option an entry in OPTIONS."
    for name in filter(OPTIONS.get, fields):
        value, others = OPTIONS[name]
        without = {k: v for k, v in ({"max_new_tokens": 12} | others).items() if k in fields}
        yield name, without | {name: value}, without


def test_the_engines_agree_on_every_task_and_option(family, trained, subtests):
    model, inputs = trained(family), [*TINY[family].inputs, TINY[family].empty]
    for name, task in model.spec.tasks.items():
        assert_same(model.predict(inputs, name), model.predict(inputs, name, runtime="savedmodel"))
        for option, options, without in option_cases(task):
            with subtests.test(f"{name}: {option}"):
                results = model.predict(inputs, name, **options)
                assert_same(results, model.predict(inputs, name, runtime="savedmodel", **options))
                assert results != model.predict(inputs, name, **without)


def test_the_engines_stream_the_same_pieces_of_the_same_text(family, trained):
    model, item = trained(family), TINY[family].inputs[-1]
    for name, task in model.spec.tasks.items():
        if task.stream is None:
            with pytest.raises(zoo.ZooError, match="generates text"):
                next(model.stream(item, name))
            continue
        for _, options, _ in option_cases(task):
            if not options.keys() & {"num_beams", "num_return_sequences"}:
                pieces = list(stream := model.stream(item, name, **options))
                assert pieces == list(model.stream(item, name, runtime="savedmodel", **options))
                (result,) = model.predict([item], name, **options)
                assert ["".join(pieces)] == result["texts"]
                assert stream.finish_reasons == result["finish_reasons"]


@settings(max_examples=10)
@given(texts=st.lists(texts_with(*"aet1.,'咖啡", " the", "Rain"), min_size=1, max_size=4))
@example(texts=[""])
def test_the_engines_agree_on_any_texts(family, trained, texts):
    model = trained(family)
    for name, task in model.spec.tasks.items():
        options = {"max_new_tokens": 3} if "max_new_tokens" in task.options.model_fields else {}
        texts = [text[:10] for text in texts] if options else texts  # which fit any context
        results = model.predict(texts, name, **options)
        assert_same(results, model.predict(texts, name, runtime="savedmodel", **options))


def test_the_engines_have_the_same_signatures_and_default_outputs(family, trained):
    engines = [trained(family).on(runtime).signatures for runtime in ("float32", "savedmodel")]
    assert engines[0].keys() == engines[1].keys()
    empty = [] if "generate" in get_family(family).tasks else [[]]  # a generator needs a row
    for texts in (*empty, [i for i in TINY[family].inputs if isinstance(i, str)]):
        outputs = (engine["serving_default"](text=np.array(texts, object)) for engine in engines)
        assert_same(*map(as_lists, outputs))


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


@each_runtime
def test_a_result_is_the_same_alone_and_in_a_padded_batch(family, trained, runtime):
    model, inputs = trained(family).on(runtime), TINY[family].inputs
    for task in get_family(family).tasks:
        alone = [model.predict([item], task)[0] for item in inputs]
        assert_same(getattr(model, task)(inputs), alone)


@each_runtime
def test_an_empty_input_keeps_its_place(family, trained, runtime):
    model, tiny = trained(family).on(runtime), TINY[family]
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


def test_both_engines_answer_as_the_keras_network_does(family, trained):
    model, inputs = trained(family), TINY[family].inputs
    expected = Predictor.on_network(model.spec, model.network).predict(inputs)
    for runtime in ("float32", "savedmodel"):
        assert_same(model.predict(inputs, runtime=runtime), expected)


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
    here = model.signatures["serving_default"](text=np.array(texts, object))
    assert_same(json.loads(done.stdout), as_lists(here))


def test_the_export_stores_each_weight_once(family, trained):
    model = trained(family)
    stored = b"".join(path.read_bytes() for path in model.export_path.rglob("*") if path.is_file())
    weights = merge_adapters(model.folder.network())
    counts = {weight.path: stored.count(weight.numpy().tobytes()) for weight in weights}
    assert set(counts.values()) == {1}, counts


def test_signatures_have_a_dynamic_batch(family, trained):
    for signature in trained(family).on("savedmodel").signatures.traced.values():
        tensors = [*signature.structured_input_signature[1].values(), *signature.outputs]
        assert all(tensor.shape.rank and tensor.shape[0] is None for tensor in tensors)


@each_runtime
def test_http_equals_python(family, trained, runtime):
    model, inputs = trained(family).on(runtime), TINY[family].inputs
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
