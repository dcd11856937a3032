"""The decoder on a toy trigram model, against plain Python."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from zoo import ZooError
from zoo.decoding.graph import generator_signatures
from zoo.decoding.options import GenerateOptions
from zoo.decoding.task import generate_task
from zoo.export.signatures import option_tensors
from zoo.model import translate_graph_errors

LETTERS = "$ab.d"  # $ starts and ends a text
LOGITS = np.random.default_rng(0).normal(size=(5, 5, 5)).astype(np.float32) * 1.5
LOGITS[:, :, 0] -= 1
TASK = generate_task("", GenerateOptions, examples=[], max_length=100)
PROMPTS = st.text(LETTERS[1:], max_size=4)


class Toy:
    end = 0
    banned = ()

    def encode(self, text):
        chars = tf.strings.bytes_split("$" + text)
        ids = tf.argmax(chars.values[:, None] == list(LETTERS), 1, tf.int32)
        return {"history": chars.with_values(ids)[:, ::-1].to_tensor(-1)[:, ::-1]}

    def prefill(self, prompt, options):
        padded = tf.pad(tf.maximum(prompt["history"], 0), [[0, 0], [1, 0]])
        return self.step(padded[:, -1], {"last": padded[:, -2]})

    def step(self, tokens, state):
        return tf.gather_nd(LOGITS, tf.stack([state["last"], tokens], 1)), {"last": tokens}

    def decode(self, prompt, tokens):
        return tf.strings.reduce_join(tf.gather(["", *LETTERS[1:]], tf.maximum(tokens, 0)), 2)


@pytest.fixture(scope="module")
def signatures():
    return generator_signatures(Toy(), GenerateOptions)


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


def penalised(scores, text, penalty, ngram):
    scores, history = scores.copy(), "$" + text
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


def beam_search(prompt, beams, steps, length_penalty, penalty, ngram):
    """Hugging Face's rules, with lists."""
    running, finished = [(0.0, "")], []
    for length in range(1, steps + 1):
        extended = []
        for total, text in running:
            scores = log_softmax(logits_after(prompt + text))
            scores = penalised(scores, prompt + text, penalty, ngram)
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
)
def test_narrow_beams_are_ranked_and_stopped_by_the_rules(
    generate, prompt, beams, length_penalty, penalty, ngram
):
    expected = beam_search(prompt, beams, 7, length_penalty, penalty, ngram)
    result = generate(
        prompt,
        max_new_tokens=7,
        num_beams=beams,
        num_return_sequences=beams,
        length_penalty=length_penalty,
        repetition_penalty=penalty,
        no_repeat_ngram_size=ngram,
    )
    assert result["scores"] == pytest.approx([score for score, _ in expected], abs=1e-4)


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
    inputs = {"text": tf.constant(["a"] * 5), **option_tensors(options, 5)}
    seeds = np.arange(300, dtype=np.int64).reshape(-1, 5)
    texts = np.array(
        [signatures["generate"](**{**inputs, "seed": tf.constant(s)})["texts"] for s in seeds]
    )
    counts = Counter(text.decode() for text in texts.flat)
    assert counts.keys() <= expected.keys()
    for text, p in expected.items():
        assert abs(counts[text] - p * texts.size) < 4.5 * math.sqrt(p * texts.size) + 1


def test_a_seed_repeats_a_draw_and_none_does_not(generate):
    options = {"do_sample": True, "num_return_sequences": 20, "temperature": 3.0}
    first = generate("a", seed=1, **options)
    assert first == generate("a", seed=1, **options) != generate("a", seed=2, **options)
    assert generate("a", **options) != generate("a", **options)
    assert first["scores"] == sorted(first["scores"], reverse=True)


OPTIONS = st.builds(
    lambda common, strategy: GenerateOptions(**common, **strategy),
    st.fixed_dictionaries(
        {
            "max_new_tokens": st.integers(1, 9),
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
    tensors = [{"text": tf.constant([text]), **option_tensors(o, 1)} for text, o in rows]
    outputs = signatures["generate"](
        **{k: tf.concat([t[k] for t in tensors], 0) for k in tensors[0]}
    )
    for index, (text, options) in enumerate(rows):
        (alone,) = TASK.run(signatures, [text], options)
        count = len(alone["texts"])
        assert [t.decode() for t in outputs["texts"][index, :count].numpy()] == alone["texts"]
        assert outputs["scores"][index, :count].numpy() == pytest.approx(alone["scores"], abs=1e-5)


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
        ({"num_beams": 0}, "num_beams"),
        ({"stop_strings": ["x" * 201]}, "stop_strings"),
    ],
)
def test_an_impossible_option_is_refused_in_python_and_in_the_graph(signatures, options, message):
    with pytest.raises(ZooError, match=message):
        GenerateOptions.parse(options)
    with pytest.raises(ZooError, match=message), translate_graph_errors():
        TASK.run(signatures, ["a"], GenerateOptions.model_construct(**options))


def test_a_sampling_option_is_not_silently_ignored():
    with pytest.raises(ZooError, match="Add do_sample=true"):
        GenerateOptions.parse({"temperature": 0.5})
