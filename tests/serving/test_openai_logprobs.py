"""`logprobs` and prompts of token ids, through OpenAI's client and against the Keras network."""

import keras
import numpy as np
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from serving import create_app
from serving.routes.openai_tokens import _offsets
from tests.serving.conftest import listening
from tests.zoo.models.gpt2.test_healing import BPE, END, TOKENS

TEXT = "Version 9 fixes 你 😀, and "


@pytest.fixture(scope="module", params=["float32", "savedmodel"])
def complete(request, trained):
    with (
        listening(create_app([trained("gpt2").on(request.param)])) as address,
        openai.OpenAI(base_url=f"{address}/v1", api_key="unused", max_retries=0) as client,
    ):
        yield lambda **fields: client.completions.create(model="tiny-gpt2", **fields)


@pytest.fixture(scope="module")
def log_probs(trained):
    """Return a function from ids to the log-probabilities of every token after each."""
    network = trained("gpt2").network
    return lambda ids: np.array(keras.ops.log_softmax(network(np.array([ids]))[0]))


def name(index):
    token = TOKENS[index]
    if index == END:
        return "<|endoftext|>"
    text = token.decode(errors="replace")
    return "bytes:\\x" + token.hex(" ").replace(" ", "\\x") if "\ufffd" in text else text


def test_a_harness_scores_a_batch_of_ids(complete, log_probs):
    """This is lm-evaluation-harness's request, and how it reads the answer."""
    prompts = [[END, *BPE.encode(TEXT).ids], [7], list(range(100, 195)), [72, 68, 68]]
    done = complete(prompt=prompts, temperature=0, max_tokens=1, logprobs=1, seed=1234, echo=True)
    assert done.usage.prompt_tokens == sum(map(len, prompts))
    for ids, choice in zip(prompts, done.choices, strict=True):
        expected, found = log_probs(ids), choice.logprobs
        ids = [*ids, expected[-1].argmax()]
        assert found.tokens == list(map(name, ids))
        assert found.token_logprobs[0] is None and found.top_logprobs[0] is None
        own = expected[np.arange(len(expected)), ids[1:]]
        assert found.token_logprobs[1:] == pytest.approx(own, abs=1e-4)
        pairs = zip(found.token_logprobs[1:], found.top_logprobs[1:], strict=True)
        is_greedy = [value == max(top.values()) for value, top in pairs]
        assert is_greedy == (expected.argmax(1) == ids[1:]).tolist()
    assert done.choices[0].text.startswith(TEXT)


@pytest.mark.parametrize("top", [0, 5])
def test_max_tokens_0_scores_a_text_as_it_is_tokenised(complete, log_probs, top):
    encoded = BPE.encode(TEXT)
    (choice,) = complete(prompt=TEXT, max_tokens=0, logprobs=top, echo=True).choices
    assert choice.text == TEXT and choice.logprobs.tokens == list(map(name, encoded.ids))
    assert choice.logprobs.text_offset == [start for start, _ in encoded.offsets]
    rows = zip(log_probs(encoded.ids), encoded.ids[1:], strict=False)
    for (row, own), found in zip(rows, choice.logprobs.top_logprobs[1:], strict=True):
        expected = {name(index): row[index] for index in (*np.argsort(-row)[:top], own)}
        assert found == pytest.approx(expected, abs=1e-4)
    (alone,) = complete(prompt=[5], max_tokens=0, logprobs=top, echo=True).choices
    assert alone.logprobs.token_logprobs == [None]


def test_new_tokens_have_the_models_own_probabilities_and_their_places(complete, log_probs):
    asked = {"prompt": TEXT, "max_tokens": 4, "temperature": 0.5, "seed": 1}
    done = complete(**asked, n=3, logprobs=2)
    assert [c.text for c in done.choices] == [c.text for c in complete(**asked, n=3).choices]
    read, ids = BPE.encode(TEXT[:-1]).ids, {name(index): index for index in range(END + 1)}
    for choice in done.choices:
        found = choice.logprobs
        new = [ids[token] for token in found.tokens]
        expected = log_probs(read + new)[len(read) - 1 + np.arange(len(new)), new]
        assert found.token_logprobs == pytest.approx(expected, abs=1e-4)
        assert found.text_offset[0] == len(TEXT) - 1  # the healed token includes the typed space
        for token, offset in zip(found.tokens, found.text_offset, strict=True):
            assert token.startswith("bytes:") or (TEXT + choice.text)[offset:].startswith(token)
    (chunk,) = complete(**asked, logprobs=2, stream=True)
    assert chunk.choices == complete(**asked, logprobs=2).choices


def test_ids_are_continued_without_healing(complete, trained):
    (own,) = trained("gpt2").generate([TEXT], max_new_tokens=5, token_healing=False)[0]["texts"]
    asked = {"prompt": BPE.encode(TEXT).ids, "max_tokens": 5, "temperature": 0}
    assert complete(**asked).choices[0].text == own
    assert "".join(chunk.choices[0].text for chunk in complete(**asked, stream=True)) == own


@given(st.lists(st.sampled_from("aé你😀"), max_size=6).map("".join), st.data())
def test_an_offset_is_that_of_the_character_in_which_a_token_starts(text, data):
    owners = [index for index, char in enumerate(text) for _ in char.encode()]
    cuts = [i for i in range(len(owners)) if i == 0 or data.draw(st.booleans())]
    tokens = [text.encode()[a:b] for a, b in zip(cuts, [*cuts[1:], None], strict=False)]
    assert list(_offsets(range(len(tokens)), tokens, 3)) == [3 + owners[cut] for cut in cuts]
