import base64
import json
import logging
import re

import pytest

from serving import batching, bodies, create_app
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
        (API, "[" * 10_000, 400, "nested over 200 deep"),
        (API, "[]", 400, "must be a JSON object"),
        (API, r'{"inputs": ["", "\ud800"]}', 400, r"inputs\[1\] has a lone surrogate"),
        (API, r'{"options": {"\ud800": 1}}', 400, "options has a key with a lone surrogate"),
        (API, '{"inputs": [], "options": {"tags": NaN}}', 400, "options.tags is not a finite"),
        (API, '{"inputs": ["好"], "stream": true}', 400, "stream takes a task that generates"),
        (PREDICT, '{"instances": [{"b64": "/w=="}]}', 400, "UTF-8 text"),
        (PREDICT.replace("predict", "classify"), "{}", 400, "Use :predict"),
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


def test_predict_ignores_unknown_keys_as_tensorflow_serving_does(client):
    reply = client.post(PREDICT, json={"instances": TEXTS, "trace_id": 7})
    assert reply.json == client.post(PREDICT, json={"instances": TEXTS}).json


def test_a_large_body_is_refused(client):
    reply = client.post(API, data=b" " * (bodies.MAX_BODY_BYTES + 1))
    assert (reply.status_code, "16 MiB" in reply.json["error"]) == (413, True)


@pytest.mark.parametrize(
    ("host", "status"), [("[::1]:80", 200), ("127.0.0.1", 200), ("x.test", 400)]
)
def test_only_loopback_names_are_answered(client, host, status):
    assert client.get("/api", headers={"Host": host}).status_code == status


def test_two_models_cannot_share_a_name(segmenter):
    with pytest.raises(ZooError, match="Two models"):
        create_app([segmenter, type(segmenter)(segmenter.folder)])


def test_a_stream_ends_with_its_finish_reason(trained):
    model, body = trained("seq2seq"), {"inputs": ["Pedro"], "options": {"max_new_tokens": 3}}
    client, url = create_app([model]).test_client(), f"/api/{model.name}/generate"
    with client.post(url, json={**body, "stream": True}) as reply:
        *lines, done = reply.text.strip().split("\n\n")
    *pieces, last = (json.loads(line.removeprefix("data: ")) for line in lines)
    (result,) = client.post(url, json=body).json["results"]
    assert ["".join(piece["text"] for piece in pieces)] == result["texts"]
    assert (last, done) == ({"text": "", "finish_reasons": ["length"]}, "data: [DONE]")


def test_a_generators_options_are_columns_of_its_signature(trained):
    model = trained("seq2seq")
    options = model.spec.task().options(seed=3, do_sample=True).model_dump()
    client, url = create_app([model]).test_client(), f"/v1/models/{model.name}:predict"

    def post(**changes):
        row = {"text": "Pedro", **options, **changes}
        return client.post(url, json={"signature_name": "generate_v2", "instances": [row]}).json

    assert post()["predictions"][0]["texts"] == model.generate(["Pedro"], **options)[0]["texts"]
    assert post(num_beams=65, max_new_tokens=5) == {"error": "num_beams must be at most 64."}
    assert "does not fit int32" in post(top_k=2**40)["error"]
    assert post(top_p=float("nan"))["error"].startswith("top_p takes float32")
    assert "limit is 16,384" in post(num_return_sequences=17)["error"]


def test_the_work_of_a_generation_is_limited(zoo_app):
    def post(inputs, **options):
        body = {"inputs": ["a"] * inputs, "options": options}
        reply = zoo_app.test_client().post("/api/tiny-seq2seq/generate", json=body)
        return reply.status_code, reply.json["error"]

    status, error = post(1, num_beams=17)
    assert status == 413 and "is 17,408, and the limit is 16,384" in error
    assert post(129)[0] == 413
    assert post(1, max_new_tokens=2049)[1].startswith("max_new_tokens: ")


def test_dear_options_lower_the_characters_of_a_request_on_every_route(zoo_app):
    def post(url, body):
        return zoo_app.test_client().post(url, json=body)

    text, options = "a" * 20_001, {"pooling": "none", "layer": -1, "window": 0, "stride": 0}
    row = {"signature_name": "embed", "instances": [{"text": text, **options}]}
    assert post("/api/tiny-gpt2/embed", {"inputs": [text], "options": options}).status_code == 413
    assert post("/v1/models/tiny-gpt2:predict", row).status_code == 413
    assert (
        "limit is 20,000" in post("/v1/models/tiny-gpt2:predict", {"inputs": [text]}).json["error"]
    )


def test_a_message_from_a_graph_has_no_escapes(zoo_app):
    row = {"text": "a", "pooling": "mean", "layer": 99, "window": 0, "stride": 0}
    body = {"signature_name": "embed", "instances": [row]}
    reply = zoo_app.test_client().post("/v1/models/tiny-gpt2:predict", json=body)
    assert reply.json["error"].startswith("This model's layer is from")


def test_a_string_can_come_in_base64(client):
    encoded = {"b64": base64.b64encode(TEXTS[0].encode()).decode()}
    first, second = client.post(PREDICT, json={"instances": [encoded, TEXTS[0]]}).json[
        "predictions"
    ]
    assert first == second


def test_status_and_metadata_have_tensorflow_servings_form(client):
    version = "1"
    ok = {"error_code": "OK", "error_message": ""}
    for suffix in ("", f"/versions/{version}"):
        url = f"/v1/models/tiny-segmenter{suffix}"
        assert client.get(url).json == {
            "model_version_status": [{"version": version, "state": "AVAILABLE", "status": ok}]
        }
        found = client.get(f"{url}/metadata").json
        assert found["model_spec"] == {
            "name": "tiny-segmenter",
            "signature_name": "",
            "version": version,
        }
        signature = found["metadata"]["signature_def"]["signature_def"]["serving_default"]
        assert signature["method_name"] == "tensorflow/serving/predict"
        assert signature["inputs"]["text"] == {
            "dtype": "DT_STRING",
            "tensor_shape": {"dim": [{"size": "-1", "name": ""}], "unknown_rank": False},
            "name": "serving_default_text:0",
        }
    assert client.get("/v1/models/tiny-segmenter/versions/99").status_code == 404


def test_a_token_guards_all_but_the_page_and_bare_health(segmenter):
    client = create_app([segmenter], token="sesame", local_only=False).test_client()
    for url in ("/api", "/metrics", "/openapi.json", "/v1/models", "/v1/models/tiny-segmenter"):
        assert client.get(url, headers={"Authorization": "Bearer sésame"}).status_code == 401
        assert client.get(url, headers={"Authorization": "Bearer sesame"}).status_code == 200
    assert client.post(API, json={"inputs": TEXTS}).headers["WWW-Authenticate"] == "Bearer"
    assert client.get("/healthz").json == {"status": "ok"}
    assert client.get("/").mimetype == "text/html"


def test_a_proxys_name_can_be_allowed_and_another_sites_page_cannot_post(segmenter):
    client = create_app([segmenter], allowed_hosts=["Zoo.test"]).test_client()
    assert client.get("/api", headers={"Host": "zoo.test:443"}).status_code == 200
    foreign = {"Sec-Fetch-Site": "cross-site"}
    assert client.post(API, json={"inputs": TEXTS}, headers=foreign).status_code == 403


def test_the_log_and_the_metrics_hold_no_users_text(segmenter, caplog, monkeypatch):
    client = create_app([segmenter]).test_client()
    monkeypatch.setattr(logging.getLogger("serving"), "propagate", True)
    with caplog.at_level(logging.INFO, "serving"):
        for url in (API, f"{API}?secret", "/secret", "/api/secret/x", "/api/tiny-segmenter/secret"):
            client.post(url, json={"inputs": ["secret"]})
        monkeypatch.setattr(
            batching.DynamicBatcher, "run", lambda self, name, job: {}[job.items[0]]
        )
        failed = client.post(API, json={"inputs": ["secret"]})
    metrics = client.get("/metrics").text
    assert failed.status_code == 500 and "KeyError" in caplog.text
    assert f"POST {API} 200" in caplog.text
    assert "secret" not in caplog.text + metrics + failed.text
    labels = 'model="tiny-segmenter",route="/api/<name>/segment",status="200"'
    assert f"zoo_requests_total{{{labels}}} 2.0" in metrics
    assert 'zoo_queued_requests{model="tiny-segmenter"} 0.0' in metrics
