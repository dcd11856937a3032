"""Batching, full queues and the server's end. A gate holds a job, so nothing rests on timing."""

import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import requests

from serving import batching, create_app
from serving.batching import Job
from tests.serving.conftest import wait_until
from tests.test_contract import assert_same


@contextmanager
def held(app, name, task):
    """Keeps a task's queue busy, and gives a pool and the jobs that wait behind."""
    served, gate, begun = (
        app.extensions["registry"].models[name],
        *(threading.Event() for _ in "ab"),
    )
    queue = served.current.spec.task(task).summary
    with ThreadPoolExecutor(16) as pool:
        pool.submit(served.batcher.run, queue, Job(lambda _: [begun.set() or gate.wait()], [0]))
        begun.wait()
        try:
            yield pool, lambda: served.batcher._queues[queue, 0].waiting
        finally:
            gate.set()


@pytest.mark.parametrize("runtime", ["float32", "savedmodel"])
def test_waiting_requests_share_a_call_and_a_bad_one_fails_alone(trained, runtime, monkeypatch):
    model = trained("gpt2").on(runtime)
    monkeypatch.setattr(batching, "SMALL_COST", 10_000)  # so that all of them share a queue
    app, options = create_app([model]), {"max_new_tokens": 5, "do_sample": True, "seed": 1}

    def together(bodies):
        def post(body):
            return app.test_client().post("/api/tiny-gpt2/generate", json=body)

        with held(app, "tiny-gpt2", "generate") as (pool, waiting):
            replies = [pool.submit(post, body) for body in bodies]
            wait_until(lambda: len(waiting()) == len(bodies))
        return [reply.result() for reply in replies]

    bodies = [{"inputs": inputs, "options": options} for inputs in (["Version"], ["V", "adds a"])]
    bodies.append({"inputs": ["Version"], "options": {"max_new_tokens": 3}})
    alone = [{"results": model.generate(body["inputs"], **body["options"])} for body in bodies]
    assert_same([reply.json for reply in together(bodies)], alone)
    assert 'zoo_batch_rows_count{model="tiny-gpt2"} 2.0' in app.test_client().get("/metrics").text

    bad, *good = together([{"inputs": ["你" * 500], "options": options}, *bodies])
    assert bad.status_code == 400 and "context" in bad.json["error"]
    assert_same([reply.json for reply in good], alone)


def test_a_worker_waits_for_a_batchs_clients_until_they_are_back_or_fill_the_next(monkeypatch):
    monkeypatch.setattr(batching, "PAUSE_SECONDS", 600)
    queue, sizes = batching._Queue(), []

    def ask(*requests):
        wait_until(lambda: queue.changed._waiters)
        jobs = [Job(lambda got: sizes.append(len(got)) or got, r, "key", 4) for r in requests]
        with queue.changed:  # so that they arrive together
            for job in jobs:
                queue.add(job)
        return lambda seconds=60: [job.future.result(seconds) for job in jobs]

    assert ask([1])() + ask([2])() == [[1], [2]]  # alone, none waits
    assert ask([3], [4])() == [[3], [4]]
    with pytest.raises(TimeoutError):
        ask([5])(0.1)
    assert ask([6])() + ask([7] * 4)() == [[6], [7] * 4]
    assert sizes == [1, 1, 2, 2, 4]


@pytest.mark.parametrize(("load", "pauses"), [(0.1, 1), (1.0, 5)])
def test_a_worker_waits_only_while_the_process_is_busy(load, pauses, monkeypatch):
    readings = itertools.count()
    clock = SimpleNamespace(process_time=lambda: next(readings) * load * batching.PAUSE_SECONDS)
    monkeypatch.setattr(batching, "time", clock)
    batching._Queue()._wait_for_more_jobs(answered=5, rows=9)
    assert next(readings) == 2 * pauses


def test_a_full_queue_says_when_to_retry_and_holds_up_no_other_model(trained):
    app = create_app([trained("seq2seq"), trained("segmenter")], queue_size=2)

    def post(path):
        body = {"inputs": ["Pedro"], "options": {"max_new_tokens": 5} if "seq" in path else {}}
        return app.test_client().post(f"/api/{path}", json=body)

    with held(app, "tiny-seq2seq", "generate") as (pool, waiting):
        replies = [pool.submit(post, "tiny-seq2seq/generate") for _ in range(2)]
        wait_until(lambda: len(waiting()) == 2)
        refused = post("tiny-seq2seq/generate")
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert post("tiny-segmenter/segment").status_code == 200
    assert [reply.result().status_code for reply in replies] == [200, 200]
    assert post("tiny-seq2seq/generate").status_code == 200


def test_zoo_serve_finishes_a_request_in_flight_after_sigterm(segmenter):
    argv = [sys.executable, "-m", "zoo", "serve", segmenter.folder.path, "--port", "0"]
    env = {k: v for k, v in os.environ.items() if not k.startswith("TF_")} | {"ZOO_API_TOKEN": "t"}
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True, env=env) as server:
        try:
            url = urlsplit(server.stderr.readline().removeprefix("POST ").strip())
            health, place = url._replace(path="/healthz").geturl(), (url.hostname, url.port)
            wait_until(lambda: requests.get(health).json() == {"status": "ok"})
            body = json.dumps({"inputs": ["我想喝"]}).encode()
            head = f"POST {url.path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer t\r\n"
            with socket.create_connection(place) as client:
                client.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode())
                assert requests.post(url.geturl()).status_code == 401  # so it has read the above
                server.send_signal(signal.SIGTERM)
                wait_until(lambda: refuses(place))
                client.sendall(body)
                answer = client.makefile("rb").read().partition(b"\r\n\r\n")[2]
            assert json.loads(answer) == {"results": segmenter.predict(["我想喝"])}
            notes = server.stderr.read()
            assert server.wait() == 0 and "oneDNN" not in notes and "Traceback" not in notes
            assert notes.count(f"POST {url.path} 200") == 1
        finally:
            server.kill()


def refuses(place):
    with socket.socket() as probe:
        return probe.connect_ex(place) != 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--host", "0.0.0.0"], "ZOO_API_TOKEN"), (["segmenter-z"], "Did you mean 'segmenter-zh'")],
)
def test_zoo_serve_refuses_to_start_on_a_mistake(command, arguments, message):
    done = command("serve", *arguments, timeout=120)
    assert done.returncode == 1 and message in done.stderr
