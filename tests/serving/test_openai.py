"""The completions API, through OpenAI's own client."""

import dataclasses
import itertools
import threading

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from waitress.channel import HTTPChannel

from serving.routes.openai_api import without_stop
from tests.serving.conftest import wait_until

PROMPT = "Rain will spread from"


@pytest.fixture
def client(address):
    with openai.OpenAI(base_url=f"{address}/v1", api_key="unused", max_retries=0) as found:
        yield found


def test_the_generators_are_listed(client):
    assert [model.id for model in client.models.list()] == [
        "tiny-seq2seq",
        "tiny-lstm-lm",
        "tiny-gpt2",
    ]


def test_a_completion_is_the_models_own_with_its_token_counts(client, trained):
    model, prompts = trained("gpt2"), ["Version 1", "V"]
    done = client.completions.create(
        model="tiny-gpt2", prompt=prompts, max_tokens=3, n=2, seed=5, temperature=0.7, echo=True
    )
    options = {"max_new_tokens": 3, "num_return_sequences": 2, "seed": 5, "temperature": 0.7}
    own = model.generate(prompts, do_sample=True, **options)
    expected = [
        p + text for p, result in zip(prompts, own, strict=True) for text in result["texts"]
    ]
    assert [(c.index, c.text) for c in done.choices] == list(enumerate(expected))
    assert {choice.finish_reason for choice in done.choices} == {"length"}
    read = sum(len(result["tokens"]) for result in model.score(prompts))
    assert (done.usage.prompt_tokens, done.usage.total_tokens) == (read, read + 12)


@pytest.mark.parametrize(("name", "prompt"), [("seq2seq", "Pedro"), ("lstm-lm", PROMPT)])
def test_a_stream_is_the_same_text_and_neither_shows_the_stop_string(client, trained, name, prompt):
    (whole,) = trained(name).generate([prompt], max_new_tokens=200)[0]["texts"]
    stop = whole[6:14]
    for extra, expected in (({}, whole), ({"stop": [stop, "zzz"]}, whole.partition(stop)[0])):
        asked = {"model": f"tiny-{name}", "prompt": prompt, "temperature": 0, "max_tokens": 200}
        done = client.completions.create(**asked, **extra)
        usage = {"stream_options": {"include_usage": True}}
        *chunks, last = client.completions.create(**asked, **extra, **usage, stream=True)
        assert done.choices[0].text == "".join(c.choices[0].text for c in chunks) == expected
        assert done.choices[0].finish_reason == chunks[-1].choices[0].finish_reason == "stop"
        assert last.usage == done.usage and done.usage.prompt_tokens >= 4


LETTERS = st.text("abc", min_size=1, max_size=3)


@given(pieces=st.lists(LETTERS, max_size=8), stops=st.lists(LETTERS, max_size=3))
def test_what_is_held_back_is_exactly_the_stop_string(pieces, stops):
    text = "".join(pieces)
    expected = next((text[:i] for i in range(len(text)) if text[i:].startswith(tuple(stops))), text)
    assert "".join(without_stop((piece for piece in pieces), stops)) == expected


@pytest.mark.parametrize(
    ("asked", "error", "message"),
    [
        ({"frequency_penalty": 0.5}, openai.BadRequestError, "frequency_penalty is not supported"),
        ({"logprobs": 21}, openai.BadRequestError, "logprobs"),
        ({"model": "tiny-lstm-lm", "logprobs": 0}, openai.BadRequestError, "neither logprobs"),
        ({"best_of": 3}, openai.BadRequestError, "best_of is not supported"),
        ({"extra_body": {"min_p": 0.1}}, openai.BadRequestError, "min_p"),
        ({"prompt": [1, "a"]}, openai.BadRequestError, "prompt"),
        ({"prompt": [[1], []]}, openai.BadRequestError, "prompt"),
        ({"prompt": [[1], [-1]]}, openai.BadRequestError, "prompt[1] has the token id -1"),
        ({"prompt": [1, 400]}, openai.BadRequestError, "from 0 to 399"),
        ({"prompt": [1] * 99, "max_tokens": 0, "logprobs": 0}, openai.BadRequestError, "context"),
        ({"prompt": [1], "extra_body": {"token_healing": True}}, openai.BadRequestError, "healing"),
        ({"prompt": "你" * 500, "stream": True}, openai.BadRequestError, "context"),
        ({"model": "tiny-segmenter"}, openai.BadRequestError, "generates no text"),
        ({"model": "davinci"}, openai.NotFoundError, "Unknown model"),
    ],
)
def test_what_cannot_be_done_is_refused(client, asked, error, message):
    with pytest.raises(error) as caught:
        client.completions.create(**{"model": "tiny-gpt2", "prompt": "V", **asked})
    assert message in caught.value.body["message"]


def test_an_error_in_the_middle_of_a_stream_reaches_the_client(client):
    stream = client.completions.create(model="tiny-gpt2", prompt=["V", "你" * 500], stream=True)
    with pytest.raises(openai.APIError, match="context"):
        list(stream)


@pytest.mark.parametrize("noticed_by", ["waitress", "the worker"])
def test_a_streams_work_ends_when_its_client_leaves(noticed_by, client, zoo_app, monkeypatch):
    served, closed = zoo_app.extensions["registry"].models["tiny-gpt2"], threading.Event()

    def endless(*_):
        try:
            yield from itertools.repeat("x")
        finally:
            closed.set()

    tasks = served.current.spec.tasks
    monkeypatch.setitem(tasks, "generate", dataclasses.replace(tasks["generate"], stream=endless))
    # Which of them finds out first is otherwise a matter of chance.
    answers = itertools.chain([False], itertools.repeat(noticed_by == "the worker"))
    monkeypatch.setattr(HTTPChannel, "check_client_disconnected", lambda _: next(answers))
    with client.completions.create(model="tiny-gpt2", prompt="V", stream=True) as stream:
        assert next(stream).choices[0].text == "x"
    wait_until(lambda: closed.is_set() and served.batcher.requests == 0)


@pytest.mark.parametrize("name", ["tiny-gpt2", "tiny-seq2seq", "tiny-lstm-lm"])
def test_max_tokens_0_writes_nothing_and_counts_the_prompt(client, name):
    asked = {"model": name, "prompt": ["Version 1", "V"], "echo": True}
    read = client.completions.create(**asked, max_tokens=1).usage.prompt_tokens
    done = client.completions.create(**asked, max_tokens=0, n=2)
    assert [c.text for c in done.choices] == ["Version 1", "Version 1", "V", "V"]
    assert {c.finish_reason for c in done.choices} == {"length"}
    assert (done.usage.prompt_tokens, done.usage.completion_tokens) == (read, 0)
    chunks = client.completions.create(**asked, max_tokens=0, stream=True)
    assert [chunk.choices[0].text for chunk in chunks] == asked["prompt"]


def test_usage_is_null_until_the_last_chunk_and_obfuscation_can_be_declined(client):
    asked = {"model": "tiny-gpt2", "prompt": "V", "max_tokens": 2, "stream": True}
    options = {"include_usage": True, "include_obfuscation": False}
    *chunks, last = client.completions.create(**asked, stream_options=options)
    assert all(chunk.to_dict()["usage"] is None for chunk in chunks) and last.usage.total_tokens
    assert not any("usage" in chunk.to_dict() for chunk in client.completions.create(**asked))
    with pytest.raises(openai.BadRequestError, match="include_obfuscation is not supported"):
        client.completions.create(**asked, stream_options={"include_obfuscation": True})


def test_a_model_can_be_retrieved(client):
    listed = client.models.list().data[0]
    assert listed.to_dict().items() <= client.models.retrieve(listed.id).to_dict().items()
    with pytest.raises(openai.NotFoundError) as caught:
        client.models.retrieve("davinci")
    assert "Unknown model" in caught.value.body["message"]
