import json
import re
import subprocess
import sys
import urllib.request

import pytest

from serving import create_app, requests
from zoo import ZooError

API = "/api/tiny-segmenter/segment"
PREDICT = "/v1/models/tiny-segmenter:predict"
TEXTS = ["我想喝燕麦拿铁", "", "好"]


@pytest.fixture(scope="module")
def client(segmenter):
    return create_app([segmenter]).test_client()


def test_rows_and_columns_give_pythons_words(client, segmenter):
    expected = [" ".join(result["words"]) for result in segmenter.predict(TEXTS)]
    for instances in (TEXTS, [{"text": text} for text in TEXTS]):
        reply = client.post(PREDICT, data=json.dumps({"instances": instances}))
        assert [row["segmented"] for row in reply.json["predictions"]] == expected
    for inputs in (TEXTS, {"text": TEXTS}):
        reply = client.post(PREDICT.replace(":", "/versions/1:"), json={"inputs": inputs})
        assert reply.json["outputs"]["segmented"] == expected


def test_each_row_has_its_own_options(client):
    rows = [
        {"text": "我想喝", "user_words": "我想\n喝", "search": False},
        {"text": "我想喝", "user_words": "想喝", "search": False},
        {"text": "咖啡豆", "user_words": "咖啡豆", "search": True},
        {"text": "咖啡豆", "user_words": "咖啡豆", "search": False},
    ]
    reply = client.post(PREDICT, json={"signature_name": "segment", "instances": rows})
    segmented = [row["segmented"] for row in reply.json["predictions"]]
    assert segmented == ["我想 喝", "我 想喝", "咖啡 咖啡豆", "咖啡豆"]


def test_options_reach_the_model_and_chinese_is_not_escaped(client):
    reply = client.post(API, json={"inputs": ["我想喝"], "options": {"user_words": ["我想喝"]}})
    assert reply.json == {"results": [{"words": ["我想喝"], "spans": [[0, 3]]}]}
    assert "我想喝" in reply.text


@pytest.mark.parametrize(
    ("url", "body", "status", "message"),
    [
        ("/api/tiny-segmentor/segment", "{}", 404, "Did you mean 'tiny-segmenter'"),
        ("/api/tiny-segmenter/generate", "{}", 404, "Unknown task"),
        (API, "{", 400, "Invalid JSON"),
        (API, "[" * 10_000, 400, "Invalid JSON"),
        (API, r'{"inputs": ["\ud800"]}', 400, "Invalid JSON"),
        (API, "{}", 400, "inputs: Field required"),
        (API, '{"inputs": "好"}', 400, "inputs: "),
        (API, '{"inputs": ["好", 5]}', 400, r"inputs\[1\]"),
        (API, '{"inputs": [], "options": {"user_word": []}}', 400, "Did you mean 'user_words'"),
        (API, '{"inputs": [], "options": {"tags": "yes"}}', 400, "tags: "),
        (API, '{"inputs": [], "options": {"user_dict": "setup.py"}}', 400, "names a file"),
        (API, json.dumps({"inputs": [""] * 20_001}), 413, "at most 20,000"),
        (PREDICT, "{}", 400, "either"),
        (PREDICT, '{"instances": [5]}', 400, "text takes string"),
        (PREDICT, '{"instances": [["a"], "b"]}', 400, "text takes string"),
        (PREDICT, '{"instances": []}', 400, "text takes string"),
        (PREDICT, '{"instances": [{"txt": "好"}]}', 400, "exactly these inputs: text"),
        (PREDICT, '{"instances": ["好"], "signature_name": "x"}', 400, "Unknown signature"),
        (PREDICT, json.dumps({"inputs": ["a" * 3000] + [""] * 9999}), 413, "longest row"),
        (PREDICT.replace(":", "/versions/7:"), "{}", 404, "version 1"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_gets_a_message(client, url, body, status, message):
    reply = client.post(url, data=body)
    assert reply.status_code == status
    assert re.search(message, reply.json["error"])


def test_a_large_body_is_refused(client):
    reply = client.post(API, data=b" " * (requests.MAX_BODY_BYTES + 1))
    assert (reply.status_code, "16 MiB" in reply.json["error"]) == (413, True)


@pytest.mark.parametrize(
    ("host", "status"), [("[::1]:80", 200), ("127.0.0.1", 200), ("x.test", 400)]
)
def test_only_loopback_names_are_answered(client, host, status):
    assert client.get("/", headers={"Host": host}).status_code == status


def test_two_models_cannot_share_a_name(segmenter):
    with pytest.raises(ZooError, match="Two models"):
        create_app([segmenter, type(segmenter)(segmenter.folder)])


def test_zoo_serve_answers_on_loopback(segmenter):
    argv = [sys.executable, "-m", "zoo", "serve", segmenter.folder.path, "--port", "0"]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as server:
        try:
            method, url = server.stderr.readline().split()
            assert (method, url.startswith("http://127.0.0.1:")) == ("POST", True)
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(url, json.dumps({"inputs": TEXTS}).encode(), timeout=60) as reply:
                assert json.load(reply) == {"results": segmenter.predict(TEXTS)}
        finally:
            server.kill()


def test_a_generators_options_are_columns_of_its_signature(trained):
    model = trained("seq2seq")
    options = model.blueprint.task().options(seed=3, do_sample=True).model_dump()
    client, url = create_app([model]).test_client(), f"/v1/models/{model.name}:predict"

    def post(**changes):
        row = {"text": "Pedro", **options, **changes}
        return client.post(url, json={"signature_name": "generate", "instances": [row]}).json

    assert post()["predictions"][0]["texts"] == model.generate(["Pedro"], **options)[0]["texts"]
    assert post(num_beams=65) == {"error": "num_beams must be at most 64."}
    assert "does not fit int32" in post(top_k=2**40)["error"]
