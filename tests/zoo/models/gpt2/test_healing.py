"""Token healing on a tiny checkpoint, against plain Python on keras-hub's network."""

import functools
import re

import keras_nlp
import numpy as np
import pytest
import tokenizers
from hypothesis import example, given, settings
from hypothesis import strategies as st

import zoo
from tests.test_contract import assert_same
from tests.tiny import CHECKPOINT
from zoo.model import Predictor
from zoo.models.gpt2 import healing
from zoo.models.gpt2.healing import _split_white_space
from zoo.tokenizers.bpe_vocabulary import BYTES

BPE = tokenizers.ByteLevelBPETokenizer(f"{CHECKPOINT}/vocab.json", f"{CHECKPOINT}/merges.txt")
END = BPE.token_to_id("<|endoftext|>")
TOKENS = [bytes(map(BYTES.get, BPE.id_to_token(i))) if i != END else b"" for i in range(END + 1)]
ODDS = 1.0  # random weights are never as sure as a trained model's
PIECES = [" ", " ", "\n", " w", " t", "h", " a", "i", "e", "é", ".", " the"]
PROMPTS = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)


@pytest.fixture(scope="module")
def model():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(healing, "MIN_ODDS", ODDS)
        yield zoo.load(CHECKPOINT)


@pytest.fixture(scope="module")
def traced(model):
    return Predictor.on_network(model.spec, model.network)


@pytest.fixture(scope="module")
def probabilities():
    stock = keras_nlp.models.GPT2Backbone.from_preset(str(CHECKPOINT))

    @functools.cache
    def after(*ids):
        padded = np.array([[*ids, *[0] * (32 - len(ids))]])  # so that it is traced once
        hidden = stock.predict_on_batch({"token_ids": padded, "padding_mask": padded * 0 + 1})
        weights = np.exp(stock.token_embedding.embeddings.numpy() @ hidden[0, len(ids) - 1])
        return weights / weights.sum()

    return after


def healed_by_hand(prompt, after):
    """Return the ids to read, the typed bytes, and a mask of the possible first tokens."""
    ids = BPE.encode(prompt).ids
    if prompt.endswith(" "):
        return BPE.encode(prompt[:-1]).ids or [END], b" ", [t[:1] == b" " for t in TOKENS]
    if word := re.search(r" ?[^\W\d]+\Z", prompt):
        kept, typed = ids[: -len(BPE.encode(word[0]).ids)] or [END], word[0].encode()
        longer = [token.startswith(typed) and token != typed for token in TOKENS]
        if after(*kept)[longer].sum() > ODDS * after(*kept)[BPE.encode(word[0]).ids[0]]:
            return kept, typed, longer
    return ids or [END], b"", [True] * len(TOKENS)


@settings(max_examples=25)
@given(prompts=st.lists(PROMPTS, min_size=1, max_size=4))
@example(prompts=["a w", "a the ", "", " ", "t", "e. th", "é a", "a\n  "])
def test_greedy_texts_in_a_batch_follow_the_rules(model, traced, probabilities, prompts):
    results = model.generate(prompts, max_new_tokens=3)
    assert_same(results, traced.predict(prompts, max_new_tokens=3))
    for prompt, result in zip(prompts, results, strict=True):
        ids, typed, allowed = healed_by_hand(prompt, probabilities)
        chances = probabilities(*ids) * allowed
        new, total = [int(chances.argmax())], np.log(chances.max() / chances.sum())
        while len(new) < 3 and new[-1] != END:
            chances = probabilities(*ids, *new)
            new, total = [*new, int(chances.argmax())], total + np.log(chances.max())
        text = b"".join(TOKENS[index] for index in new).removeprefix(typed)
        assert result["texts"] == [text.decode(errors="replace")]
        assert result["scores"] == pytest.approx([total / len(new)], abs=1e-4)


def test_the_examples_include_words_that_are_healed_and_words_that_are_not(probabilities):
    typed = [healed_by_hand(p, probabilities)[1] for p in ("a w", "t", "e. th", "é a")]
    assert any(typed) and not all(typed)


@pytest.mark.parametrize(
    "options",
    [
        {"num_beams": 4, "num_return_sequences": 4},
        {"do_sample": True, "seed": 0, "num_return_sequences": 20, "top_p": 0.9},
    ],
    ids=["beams", "sampling"],
)
def test_every_strategy_starts_with_the_rest_of_a_token(model, traced, probabilities, options):
    prompts = ["a the ", "a w"]
    results = model.generate(prompts, max_new_tokens=1, **options)
    assert_same(results, traced.predict(prompts, max_new_tokens=1, **options))
    for prompt, result in zip(prompts, results, strict=True):
        _, typed, allowed = healed_by_hand(prompt, probabilities)
        rests = {t[len(typed) :].decode() for t, ok in zip(TOKENS, allowed, strict=True) if ok}
        assert typed and len(set(result["texts"])) > 1 and set(result["texts"]) <= rests


@pytest.mark.parametrize("prompt", ["a the ", "a w"])
def test_streams_and_stop_strings_see_only_the_text_to_append(model, prompt):
    options = {"max_new_tokens": 6, "stop_strings": [prompt[-2:].lstrip("e")]}
    (result,) = model.generate([prompt], **options)
    (free,) = model.generate([prompt], max_new_tokens=6)[0]["texts"]
    before, stop, _ = free.partition(options["stop_strings"][0])
    assert result["texts"] == [before + stop] == ["".join(model.stream(prompt, **options))]


def test_a_word_can_be_finished_although_it_would_repeat(model, probabilities):
    words = [token.decode() for token in TOKENS if token.startswith(b" w") and token != b" w"]
    prompt = "".join(words) + " w"
    assert healed_by_hand(prompt, probabilities)[1] == b" w"
    (result,) = model.generate([prompt], max_new_tokens=1, no_repeat_ngram_size=1)
    assert " w" + result["texts"][0] in words


@pytest.mark.parametrize("prompt", ["a the ", "a w"])
def test_without_healing_the_prompt_is_read_as_it_is_tokenised(model, probabilities, prompt):
    (result,) = model.generate([prompt], max_new_tokens=1, token_healing=False)
    chances = probabilities(*BPE.encode(prompt).ids)
    assert result["texts"] == [TOKENS[chances.argmax()].decode(errors="replace")]
    assert result["scores"] == pytest.approx([np.log(chances.max())], abs=1e-4)


def test_a_run_of_white_space_gives_up_its_last_character():
    texts = [b" ", b"\n", b"\n\n", b"\n ", b"a ", b"   ", b""]
    expected = [[-1, 0], [-1, 1], [1, 1], [1, 0], [-1, -1], [-1, -1], [-1, -1]]
    assert _split_white_space(texts).tolist() == expected
