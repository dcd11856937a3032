"""The decoder on a toy trigram model, against plain Python."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engines import ENGINES, signatures_on
from zoo import ZooError
from zoo.decoding.draws import farmhash
from zoo.decoding.functions import decoder_functions
from zoo.decoding.options import GenerateOptions
from zoo.decoding.signatures import generator_signatures
from zoo.decoding.task import generate_task
from zoo.runtime.sequences import pad_left
from zoo.runtime.signatures import task_inputs

LETTERS = "$ab.d"  # $ starts and ends a text
LOGITS = np.random.default_rng(0).normal(size=(5, 5, 5)).astype(np.float32) * 1.5
LOGITS[:, :, 0] -= 1
TASK = generate_task("", GenerateOptions, examples=[], max_length=100)
PROMPTS = st.text(LETTERS[1:], max_size=4)


class Toy:
    end = 0
    banned = ()

    def __init__(self, ops):
        self.ops = ops

    def encode(self, text):
        ops, points = self.ops, self.ops.unicode_decode("$" + text)
        same = points.values[:, None] == ops.constant(list(LETTERS.encode()), "int32")
        return {
            "history": pad_left(ops, points.with_values(ops.argmax(ops.cast(same, "int32"), 1)))
        }

    def prefill(self, prompt, options):
        history = self.ops.maximum(prompt["history"], 0)
        padded = self.ops.concat([history * 0, history], 1)
        return self.step(padded[:, -1], {"last": padded[:, -2]})

    def step(self, tokens, state):
        table = self.ops.constant(LOGITS.reshape(25, 5), "float32")
        return self.ops.gather(table, state["last"] * 5 + tokens), {"last": tokens}

    def decode(self, prompt, tokens):
        letters = self.ops.constant(["", *LETTERS[1:]], "string")
        return self.ops.reduce_join(self.ops.gather(letters, self.ops.maximum(tokens, 0)))


@pytest.fixture(scope="module", params=ENGINES)
def signatures(request):
    return signatures_on(
        request.param,
        decoder_functions(),
        lambda backend: generator_signatures(backend, Toy(backend.ops), GenerateOptions),
    )


@pytest.fixture(scope="module")
def generate(signatures):
    return lambda prompt, **options: TASK.run(signatures, [prompt], GenerateOptions(**options))[0]


def logits_after(text):
    return LOGITS[tuple(LETTERS.index(char) for char in ("$$" + text)[-2:])].astype(float)


def log_softmax(logits):
    return logits - np.log(np.exp(logits).sum())


def log_prob(prompt, text):
    return sum(
        log_softmax(logits_after(prompt + text[:i]))[LETTERS.index(char)]
        for i, char in enumerate(text)
    )


def penalised(scores, text, penalty, ngram, may_end=True):
    scores, history = scores.copy(), "$" + text
    scores[0] = scores[0] if may_end else -math.inf
    for index, char in enumerate(LETTERS):
        if char in text:
            scores[index] *= penalty if scores[index] < 0 else 1 / penalty
        tail = history[len(history) - ngram + 1 :]
        if 0 < ngram <= len(history) and char != "$" and tail + char in history:
            scores[index] = -math.inf
    return scores


@given(PROMPTS, st.sampled_from([1.0, 1.7, 0.6]), st.integers(0, 4))
def test_greedy_takes_the_best_token_after_the_penalties(generate, prompt, penalty, ngram):
    text = ""
    while len(text) < 12 and not text.endswith("$"):
        text += LETTERS[
            penalised(logits_after(prompt + text), prompt + text, penalty, ngram).argmax()
        ]
    result = generate(
        prompt, max_new_tokens=12, repetition_penalty=penalty, no_repeat_ngram_size=ngram
    )
    assert result["texts"] == [text.rstrip("$")]
    assert result["scores"] == pytest.approx([log_prob(prompt, text) / len(text)], abs=1e-5)


@pytest.mark.parametrize("length_penalty", [0.0, 1.0, 2.0])
@pytest.mark.parametrize("prompt", ["", "ab", "d"])
def test_a_wide_beam_equals_exhaustive_search(generate, prompt, length_penalty):
    texts = ["".join(t) for n in (1, 2, 3) for t in itertools.product(LETTERS, repeat=n)]
    texts = [t for t in texts if "$" not in t[:-1] and (t[-1] == "$" or len(t) == 3)]
    scores = {t.rstrip("$"): log_prob(prompt, t) / len(t) ** length_penalty for t in texts}
    best = sorted(scores, key=scores.get, reverse=True)[:20]
    result = generate(
        prompt,
        max_new_tokens=3,
        num_beams=64,
        num_return_sequences=20,
        length_penalty=length_penalty,
    )
    assert result["scores"] == pytest.approx([scores[text] for text in best], abs=1e-5)
    assert [scores[text] for text in result["texts"]] == pytest.approx(result["scores"], abs=1e-5)


def beam_search(prompt, beams, steps, length_penalty, penalty, ngram, least):
    """Hugging Face's rules, with lists."""
    running, finished = [(0.0, "")], []
    for length in range(1, steps + 1):
        extended = []
        for total, text in running:
            scores = log_softmax(logits_after(prompt + text))
            scores = penalised(scores, prompt + text, penalty, ngram, length > least)
            extended += [(total + s, text + c) for s, c in zip(scores, LETTERS, strict=True)]
        best = sorted((e for e in extended if e[0] > -math.inf), reverse=True)[: 2 * beams]
        ended = [(s, t) for s, t in best[:beams] if t[-1] == "$" or length == steps]
        finished += [(s / length**length_penalty, t.rstrip("$")) for s, t in ended]
        finished = sorted(finished, reverse=True)[:beams]
        running = [(s, t) for s, t in best if t[-1] != "$"][:beams]
        full = len(finished) == beams
        if not running or (full and running[0][0] / length**length_penalty <= finished[-1][0]):
            break
    return finished


@given(
    PROMPTS,
    st.integers(2, 4),
    st.sampled_from([-0.5, 0.0, 1.0, 2.0]),
    st.sampled_from([1.0, 1.4]),
    st.sampled_from([0, 2, 3]),
    st.sampled_from([0, 3]),
)
def test_narrow_beams_are_ranked_and_stopped_by_the_rules(
    generate, prompt, beams, length_penalty, penalty, ngram, least
):
    expected = beam_search(prompt, beams, 7, length_penalty, penalty, ngram, least)
    result = generate(
        prompt,
        max_new_tokens=7,
        min_new_tokens=least,
        num_beams=beams,
        num_return_sequences=beams,
        length_penalty=length_penalty,
        repetition_penalty=penalty,
        no_repeat_ngram_size=ngram,
    )
    assert result["scores"] == pytest.approx([score for score, _ in expected], abs=1e-4)


@given(st.integers(0, 999), st.integers(0, 6))
def test_a_draw_is_long_enough_and_says_why_it_ended(generate, seed, least):
    options = {"do_sample": True, "temperature": 3.0, "num_return_sequences": 8, "seed": seed}
    result = generate("a", min_new_tokens=least, max_new_tokens=6, stop_strings=["dd"], **options)
    for text, score, reason in zip(*result.values(), strict=True):
        expected = "stop_sequence" if "dd" in text else "length" if len(text) == 6 else "eos_token"
        assert reason == expected and (len(text) >= least or reason == "stop_sequence")
        written = text + "$" * (reason == "eos_token")
        assert score == pytest.approx(log_prob("a", written) / len(written), abs=1e-5)


def test_a_length_that_cannot_be_reached_is_refused(generate):
    with pytest.raises(ZooError, match="Raise max_new_tokens"):
        GenerateOptions.parse({"min_new_tokens": 51})
    for strategy in ({}, {"num_beams": 9}, {"do_sample": True}):
        with pytest.raises(ZooError, match="leaves no text"):
            generate("a", min_new_tokens=5, no_repeat_ngram_size=1, **strategy)


def test_callers_and_exports_from_before_min_new_tokens_still_work(signatures, generate):
    options, expected = GenerateOptions(max_new_tokens=5), generate("ab", max_new_tokens=5)
    tensors = task_inputs(["ab"], options)
    del tensors["min_new_tokens"]
    assert signatures["generate"](**tensors)["texts"].tolist() == [expected["texts"]]
    for name in ("encode", "prefill", "select", *["step", "select"] * 4, "decode"):
        tensors |= signatures[name](**tensors)
    assert tensors["texts"].tolist() == [expected["texts"]]

    earlier = {name: signatures[name] for name in signatures if not name.startswith("generate_")}
    assert TASK.run(earlier, ["ab"], options) == [expected]
    with pytest.raises(ZooError, match="Export the model again"):
        TASK.run(earlier, ["ab"], GenerateOptions(min_new_tokens=1))


def test_fewer_texts_than_asked_for_may_exist(generate):
    result = generate("a", max_new_tokens=1, num_beams=9, num_return_sequences=9)
    assert sorted(result["texts"]) == sorted(["", *LETTERS[1:]])


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p"), [(1.0, 0, 1.0), (2.5, 3, 1.0), (0.7, 0, 0.9), (2.0, 4, 0.7)]
)
def test_sampling_follows_the_distribution_it_claims(signatures, temperature, top_k, top_p):
    def chances(text):
        p = np.exp(log_softmax(logits_after(text) / temperature))
        order = np.argsort(-p)[: top_k or None]
        kept = order[: np.searchsorted(np.cumsum(p[order] / p[order].sum()), top_p) + 1]
        return {LETTERS[i]: p[i] / p[kept].sum() for i in kept}

    expected = Counter()
    for first, p in chances("a").items():
        for second, q in ({"": 1} if first == "$" else chances("a" + first)).items():
            expected[(first + second).rstrip("$")] += p * q
    options = GenerateOptions(
        do_sample=True,
        max_new_tokens=2,
        num_return_sequences=50,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
    )
    inputs = task_inputs(["a"] * 5, options)
    seeds = np.arange(300, dtype=np.int64).reshape(-1, 5)
    texts = np.array([signatures["generate"](**{**inputs, "seed": s})["texts"] for s in seeds])
    counts = Counter(texts.flat)
    assert counts.keys() <= expected.keys()
    for text, p in expected.items():
        assert abs(counts[text] - p * texts.size) < 4.5 * math.sqrt(p * texts.size) + 1


def test_a_seed_repeats_a_draw_and_none_does_not(generate):
    options = {"do_sample": True, "num_return_sequences": 20, "temperature": 3.0}
    first = generate("a", seed=1, **options)
    assert first == generate("a", seed=1, **options) != generate("a", seed=2, **options)
    assert generate("a", **options) != generate("a", **options)
    assert first["scores"] == sorted(first["scores"], reverse=True)


@given(st.lists(st.tuples(*[st.integers(0, 2**63 - 1)] * 2), min_size=1))
def test_the_hash_behind_the_draws_is_tensorflows_fingerprint(pairs):
    keys = tf.constant(pairs, tf.int64)
    expected = tf.bitcast(tf.fingerprint(keys), tf.int64)
    assert farmhash(keys[:, 0], keys[:, 1]).numpy().tolist() == expected.numpy().tolist()


OPTIONS = st.builds(
    lambda common, strategy: GenerateOptions(**common, **strategy),
    st.fixed_dictionaries(
        {
            "max_new_tokens": st.integers(1, 9),
            "min_new_tokens": st.integers(0, 1),
            "seed": st.integers(0, 9),
            "no_repeat_ngram_size": st.sampled_from([0, 2, 3]),
            "repetition_penalty": st.sampled_from([1.0, 1.5]),
            "stop_strings": st.sampled_from([["zz"], ["."], ["ab"]]),
        }
    ),
    st.sampled_from(
        [
            {},
            {"num_beams": 2},
            {"num_beams": 4, "num_return_sequences": 3},
            {"do_sample": True, "top_p": 0.8},
            {"do_sample": True, "top_k": 3, "num_return_sequences": 2},
        ]
    ),
)


@settings(max_examples=30)
@given(st.lists(st.tuples(PROMPTS, OPTIONS), min_size=2, max_size=4))
def test_each_row_has_its_own_options_and_ignores_its_neighbours(signatures, rows):
    tensors = [task_inputs([text], o) for text, o in rows]
    outputs = signatures["generate_v2"](
        **{k: np.concatenate([t[k] for t in tensors]) for k in tensors[0]}
    )
    for index, (text, options) in enumerate(rows):
        (alone,) = TASK.run(signatures, [text], options)
        count = len(alone["texts"])
        assert outputs["texts"][index, :count].tolist() == alone["texts"]
        assert outputs["scores"][index, :count] == pytest.approx(alone["scores"], abs=1e-5)


@given(st.integers(0, 999), st.lists(st.text("ab.", min_size=1, max_size=2), max_size=2))
def test_a_text_ends_with_its_first_stop_string_and_streams_the_same(signatures, seed, stops):
    options = {"do_sample": True, "temperature": 3.0, "seed": seed, "max_new_tokens": 8}
    (free,) = TASK.run(signatures, ["ab"], GenerateOptions(**options))[0]["texts"]
    end = min((free.index(s) + len(s) for s in stops if s in free), default=len(free))
    options = GenerateOptions(**options, stop_strings=stops)
    assert TASK.run(signatures, ["ab"], options)[0]["texts"] == [free[:end]]
    assert list(TASK.stream(signatures, "ab", options)) == list(free[:end])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_return_sequences": 2}, "num_return_sequences"),
        ({"do_sample": True, "num_beams": 2}, "exclude each other"),
        ({"do_sample": True, "temperature": 0.0}, "temperature"),
        ({"do_sample": True, "top_p": 1.5}, "top_p"),
        ({"max_new_tokens": 10**6}, "max_new_tokens"),
        ({"min_new_tokens": -1}, "min_new_tokens"),
        ({"num_beams": 0}, "num_beams"),
        ({"stop_strings": ["x" * 201]}, "stop_strings"),
    ],
)
def test_an_impossible_option_is_refused_in_python_and_in_the_graph(signatures, options, message):
    with pytest.raises(ZooError, match=message):
        GenerateOptions.parse(options)
    with pytest.raises(ZooError, match=message):
        TASK.run(signatures, ["a"], GenerateOptions.model_construct(**options))


def test_a_sampling_option_is_not_silently_ignored():
    with pytest.raises(ZooError, match="Add do_sample=true"):
        GenerateOptions.parse({"temperature": 0.5})
