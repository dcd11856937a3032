"""A costly request holds up no cheap one, stops when its client leaves, and has bounded memory."""

import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import urlsplit

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from werkzeug.exceptions import ClientDisconnected

from serving import bodies, create_app, responses
from serving.batching import DynamicBatcher, Job, _Queue
from serving.routes import tf_serving
from tests.serving.conftest import listening, wait_until
from tests.test_contract import assert_same
from zoo.decoding.options import GenerateOptions
from zoo.decoding.task import CallLimits, generate
from zoo.runtime.onnx_engine import OnnxBackend, OnnxEngine
from zoo.runtime.tensorflow_engine import TensorFlowEngine

LONG = "rain " * 1000
GENERATE = GenerateOptions(max_new_tokens=3, seed=0).model_dump(exclude={"min_new_tokens"})
V2 = {"min_new_tokens": 0, "token_healing": True}


def api(path, text, **options):
    return f"/api/tiny-{path}", {"inputs": [text], "options": options}


def predict(name, rows, signature=""):
    return f"/v1/models/tiny-{name}:predict", {"signature_name": signature, "instances": rows}


def completion(prompt, **fields):
    return "/v1/completions", {"model": "tiny-lstm-lm", "prompt": prompt, "max_tokens": 3, **fields}


def post(app, request):
    reply = app.test_client().post(request[0], json=request[1])
    with reply:
        return reply.status_code, reply.text


def before_each_call(monkeypatch, hook):
    """Call `hook` with the name and inputs of every signature that the server calls."""

    for engine in (OnnxEngine, TensorFlowEngine):

        def hooked(self, name, find=engine.__getitem__):
            signature = find(self, name)
            return lambda **inputs: (hook(name, inputs), signature(**inputs))[1]

        monkeypatch.setattr(engine, "__getitem__", hooked)


@pytest.mark.parametrize(
    ("costly", "cheap"),
    [
        (api("lstm-lm/score", LONG), api("lstm-lm/score", "rain")),
        (api("turngpt/turns", LONG), api("turngpt/turns", "rain", last_only=True)),
        (api("segmenter/segment", "好", user_words=["雨"] * 5000), api("segmenter/segment", "好")),
        (api("gpt2/score", "a" * 200, window=32, stride=1), api("gpt2/score", "a" * 200)),
        (
            api("gpt2/generate", "V", num_beams=8, max_new_tokens=20),
            api("gpt2/generate", "V", max_new_tokens=20),
        ),
        (completion(LONG), completion("rain")),
        (completion(LONG, stream=True), completion("rain", stream=True)),
        (predict("vib", [LONG]), predict("vib", ["rain"])),
        (
            predict("gpt2", [{**GENERATE, "text": "V", "num_beams": 32}], "generate"),
            predict("gpt2", [{**GENERATE, "text": "V"}], "generate"),
        ),
    ],
    ids=lambda request: request[0],
)
def test_a_cheap_request_is_answered_while_a_costly_one_runs(zoo_app, monkeypatch, costly, cheap):
    begun, gate = threading.Event(), threading.Event()
    before_each_call(monkeypatch, lambda *_: begun.is_set() or begun.set() or gate.wait())
    with ThreadPoolExecutor(2) as pool:
        try:
            slow = pool.submit(post, zoo_app, costly)
            assert begun.wait(60)
            assert pool.submit(post, zoo_app, cheap).result(60)[0] == 200
        finally:
            gate.set()
        assert slow.result()[0] == 200


def leave_while_running(app, request, begun, stopped):
    """Send the request, hang up once it has `begun`, and wait until it has `stopped`."""
    with listening(app) as address:
        connection = http.client.HTTPConnection(urlsplit(address).netloc)
        connection.request("POST", request[0], json.dumps(request[1]))
        assert begun.wait(60)
        connection.close()
        assert stopped.wait(60)
        wait_until(lambda: app.extensions["registry"].models["tiny-lstm-lm"].batcher.requests == 0)


@pytest.mark.parametrize(
    ("runtime", "request_"),
    [
        ("savedmodel", api("lstm-lm/score", "rain")),
        ("savedmodel", completion("rain", stream=True)),
        ("float32", predict("lstm-lm", ["rain"])),
    ],
    ids=["api", "stream", "predict"],
)
def test_a_running_graph_stops_when_its_client_leaves(trained, monkeypatch, runtime, request_):
    begun, stopped = threading.Event(), threading.Event()
    running = tf.Variable(True)
    spin = tf.function(lambda: tf.while_loop(lambda i: running.read_value(), lambda i: [i], [0]))

    def endless(*_):
        begun.set()
        with pytest.raises(tf.errors.CancelledError):
            spin()
        stopped.set()
        raise RuntimeError

    before_each_call(monkeypatch, endless)
    try:
        leave_while_running(create_app([trained("lstm-lm").on(runtime)]), request_, begun, stopped)
    finally:
        running.assign(False)


@pytest.mark.parametrize(
    "request_",
    [api("lstm-lm/score", "rain"), completion("rain", stream=True)],
    ids=["api", "stream"],
)
def test_work_on_onnx_runtime_stops_when_its_client_leaves(trained, monkeypatch, request_):
    begun, stopped, finished = (threading.Event() for _ in range(3))
    model, call = trained("lstm-lm"), OnnxBackend.call

    def endless(*args, **inputs):
        begun.set()
        with pytest.raises(Exception, match="terminate"):
            while not finished.is_set():
                call(*args, **inputs)
        stopped.set()
        raise RuntimeError

    with monkeypatch.context() as patch:
        patch.setattr(OnnxBackend, "call", endless)
        try:
            leave_while_running(create_app([model]), request_, begun, stopped)
        finally:
            finished.set()
    assert post(create_app([model]), request_)[0] == 200


def test_a_batch_is_cancelled_only_once_all_of_its_clients_have_left():
    queue, cancelled, left = _Queue(), threading.Event(), set()

    @contextmanager
    def cancellable():
        yield cancelled.set

    def run(items):
        cancelled.wait()
        raise RuntimeError

    jobs = [Job(run, [n], "key", 2, 0, lambda n=n: n in left, cancellable) for n in range(2)]
    with queue.changed:  # so that they arrive together
        for job in jobs:
            queue.add(job)
    wait_until(lambda: queue.running)
    for number, job in enumerate(jobs):
        assert not cancelled.is_set()
        left.add(number)
        queue.drop(job)
    assert all(isinstance(job.future.exception(60), ClientDisconnected) for job in jobs)


def test_an_abandoned_job_leaves_the_queue_before_its_turn():
    batcher, begun, gate = DynamicBatcher(2), threading.Event(), threading.Event()
    with ThreadPoolExecutor(2) as pool:
        try:
            pool.submit(batcher.run, "task", Job(lambda _: [begun.set() or gate.wait()], [0]))
            assert begun.wait(60)
            waiting = pool.submit(batcher.run, "task", Job(list, [0], abandoned=lambda: True))
            assert isinstance(waiting.exception(60), ClientDisconnected)
        finally:
            gate.set()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: api("segmenter/segment", "a, " * 700_000), "2,000,000 characters"),
        (lambda: api("lstm-lm/score", "a, " * 700_000), "2,000,000 characters"),
        (lambda: api("vib/classify", [0] * 1_000_001), "1,000,000 JSON values"),
        (lambda: api("gpt2/embed", "你" * 7000, pooling="none"), "20,000 bytes"),
        (lambda: api("gpt2/embed", "a1" * 31_000), "60,000 tokens"),
        (lambda: api("turngpt/turns", "ﷺ" * 31_000, last_only=True), "1,000,000 bytes"),
        (lambda: api("gpt2/generate", "V", num_beams=64, max_new_tokens=100), "5,400 tokens"),
        (lambda: api("turngpt/project", "hi", max_new_tokens=256), "5,400 tokens"),
        (lambda: api("lstm-lm/generate", LONG * 3, num_beams=64), "150,000 tokens"),
        (lambda: completion(["a" * 100_000] * 3, n=64, echo=True), "262,144 characters"),
        (lambda: completion([[5] * 90] * 600, model="tiny-gpt2", logprobs=20), "lower logprobs"),
        (lambda: completion([5] * 90, model="tiny-gpt2", n=64), "5,400 tokens"),
        (lambda: predict("segmenter", ["a" * 3000] + [""] * 999), "longest row"),
        (
            lambda: predict("seq2seq", [{**GENERATE, "text": "a" * 1000}] * 99, "generate"),
            "65,536 tokens",
        ),
        (
            lambda: predict(
                "gpt2", [{**GENERATE, **V2, "prompt_history": [5] * 99}] * 64, "prefill"
            ),
            "5,400 tokens",
        ),
    ],
)
def test_what_would_take_too_much_memory_is_refused(zoo_app, make, message):
    status, text = post(zoo_app, make())
    assert status == 413 and message in text


def test_the_answer_of_predict_is_limited(zoo_app, monkeypatch):
    monkeypatch.setattr(tf_serving, "MAX_ANSWER_VALUES", 3)
    assert post(zoo_app, predict("segmenter", ["好 好 好"]))[0] == 413


def test_long_prompts_are_divided_among_calls_and_not_refused(zoo_app, trained, monkeypatch):
    model, rows = trained("gpt2"), []
    prompts, options = ["Version 1 adds", "V", "你"] * 2, GenerateOptions(max_new_tokens=20)
    tasks = zoo_app.extensions["registry"].models["tiny-gpt2"].current.spec.tasks

    def run(*args):
        return generate(*args, CallLimits(sequences=64, tokens=70))

    whole = generate(model.signatures, prompts, options, CallLimits(sequences=64, tokens=10**6))
    monkeypatch.setitem(tasks, "generate", replace(tasks["generate"], run=run, batch_tokens=70))
    before_each_call(monkeypatch, lambda name, x: name == "encode" or rows.append(len(x["text"])))
    body = {"inputs": prompts, "options": {"max_new_tokens": 20}}
    _, text = post(zoo_app, ("/api/tiny-gpt2/generate", body))
    assert_same(json.loads(text)["results"], whole)
    assert rows == [2, 2, 2]


TEXT = st.text('a,[{"\\好', max_size=4)
VALUES = st.recursive(
    TEXT | st.integers(),
    lambda each: st.lists(each, min_size=1) | st.dictionaries(TEXT, each, min_size=1),
)


@given(VALUES)
def test_values_are_counted_outside_strings_only(value):
    def inside(value):
        items = value.values() if isinstance(value, dict) else value
        return sum(1 + inside(item) for item in items) if isinstance(value, dict | list) else 0

    assert bodies._count_values(json.dumps(value).encode()) == inside(value)


@given(VALUES)
def test_an_answer_in_slices_is_the_same_json(value):
    arrays = {"ids": np.arange(12).reshape(2, 3, 2), "texts": np.array(["a", "b"] * 2, object)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(responses, "VALUES_PER_SLICE", 2)
        patch.setattr(responses, "MAX_BUFFERED_BYTES", 20)
        reply = responses.json_response({"value": value, **arrays})
        assert reply.is_streamed
        assert reply.json == {
            "value": value,
            "ids": arrays["ids"].tolist(),
            "texts": ["a", "b"] * 2,
        }
