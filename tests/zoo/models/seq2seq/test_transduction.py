"""Learning one right answer for each source: symbols, forward attention and the error rates."""

import itertools
import random
import unicodedata

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import training
import zoo
from tests.bare import bare_runs
from tests.engines import on_both, texts_with
from tests.test_contract import assert_same
from training.data.readers.pair_kinds import settle
from training.engine.objective import Batch
from training.engine.resuming import config_as_started
from training.tasks.seq2seq import TASK
from training.tasks.seq2seq.scoring import EvaluationOptions, compare
from zoo.model import Predictor
from zoo.models.seq2seq.config import Seq2SeqConfig
from zoo.models.seq2seq.forward_attention import MOVES, ForwardAttention
from zoo.models.seq2seq.preprocessor import CHARACTERS, TARGET_SYMBOLS, Preprocessor
from zoo.runtime.backend import TEXT
from zoo.storage.assets import pack, unpack

SOUNDS = {"a": "AA1", "ee": "IY0", "sh": "ʃ", "s": "S", "x": "K S", "t": "T"}
SPELLINGS = list(itertools.product(SOUNDS, repeat=4))
random.Random(0).shuffle(SPELLINGS)
WORDS = [("".join(parts), " ".join(map(SOUNDS.get, parts))) for parts in SPELLINGS[:400]]
SMALL = {"units": 32, "embedding_dim": 16, "layers": 1, "dropout": 0.0, "embedding_dropout": 0.0}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    settings = {**SMALL, "learning_rate": 0.02, "epochs": 3, "min_epoch_steps": 70}
    out = tmp_path_factory.mktemp("pronunciation")
    return training.fit("seq2seq", train=WORDS[:300], out=out, export=False, **settings)


def test_it_learns_to_pronounce_new_words_and_keeps_the_best_epoch(model):
    assert training.evaluate(model, WORDS[300:]).values["exact_match"] >= 0.95
    log = np.genfromtxt(model.folder.path / "log.csv", delimiter=",", names=True)
    assert model.folder.manifest.metrics[0].values["exact_match"] == max(log["val_exact_match"])


def test_the_engines_agree_and_decode_as_teacher_forcing_scores(model):
    words, options = ["sheetax", "x", "at"], {"num_beams": 2, "length_penalty": 0}
    results = model.predict(words, **options)
    assert_same(results, Predictor.on_network(model.spec, model.network).predict(words, **options))
    targets = np.array([result["texts"][0] for result in results], object)
    scored = model.signatures["likelihood"](text=np.array(words, object), target=targets)
    assert [result["scores"][0] for result in results] == pytest.approx(
        scored["log_prob"], abs=1e-3
    )


def test_case_and_accents_do_not_matter_and_nothing_gives_nothing(model):
    words = ["shatx", " SHÁTX", "sha\u0301t\xadx", "", " "]
    texts = [result["texts"] for result in model.predict(words)]
    assert texts == [["ʃ AA1 T K S"]] * 3 + [[""]] * 2
    assert list(model.stream("shatx")) == ["ʃ", " AA1", " T", " K", " S"]


def test_a_character_that_the_model_has_not_learnt_gets_no_invented_answer(model):
    words = ["shatx", "sh4tx", "shatx 好"]
    for predictor in (model, model.on("savedmodel")):
        results = predictor.predict(words, num_beams=2, num_return_sequences=2)
        assert results[0]["texts"][0] == "ʃ AA1 T K S"
        assert [result["texts"] for result in results[1:]] == [[""], [""]]
        assert predictor.predict(words, do_sample=True)[1]["texts"] == [""]
        assert "".join(predictor.stream("sh4tx", min_new_tokens=2))
    notes = [model.spec.task().note(result) for result in results]
    assert notes[0] is None and "has not learnt" in notes[1]


def test_fine_tuning_learns_new_characters_and_symbols(model, tmp_path):
    pairs = [(a.replace("x", "4").upper(), b.replace("K S", "F")) for a, b in WORDS[:300]]
    settings = {"learning_rate": 0.02, "epochs": 1, "min_epoch_steps": 70}
    with bare_runs():
        training.fit("seq2seq", train=pairs, from_model=model.folder.path, out=tmp_path, **settings)
    tuned = zoo.load(tmp_path)
    assert tuned.predict(["sha4t"])[0]["texts"] == ["ʃ AA1 F T"]
    assert unpack(tuned.spec.assets, CHARACTERS) == [*unpack(model.spec.assets, CHARACTERS), "4"]


def test_evaluation_takes_several_answers_and_lists_the_errors(model):
    pairs = [("shatx", "S AA1"), ("shatx", "ʃ AA1 T K S"), ("tatat", "T AA0 T AA0 T")]
    report = training.evaluate(model, pairs, errors=True)
    assert (report.values["word_error_rate"], report.values["symbol_error_rate"]) == (0.5, 0.2)
    assert report.details == [
        {"source": "tatat", "expected": "T AA0 T AA0 T", "predicted": "T AA1 T AA1 T", "edits": 2}
    ]
    assert training.evaluate(model, pairs, ignore_characters="012").values["exact_match"] == 1


def test_without_symbols_the_edits_are_characters():
    answers = {"a": ["mitten", "sitting"], "b": ["x y"], "c": ["abc"]}
    values = compare(answers, ["kitten", "x y", ""], False, EvaluationOptions()).values
    assert values["exact_match"] == pytest.approx(1 / 3)
    assert values["symbol_error_rate"] == pytest.approx((1 + 0 + 3) / (6 + 3 + 3))


@pytest.fixture(scope="module")
def encode_and_decode():
    config = Seq2SeqConfig(target_symbols=True, decompose_hangul=True)
    assets = {CHARACTERS: pack(["a", "é"]), TARGET_SYMBOLS: pack(["a", "t͡ʃ", "AA1"])}

    def build(backend):
        preprocessor = Preprocessor(config, assets, backend)

        def run(sources, targets):
            source = preprocessor.source(sources)
            target = preprocessor.target(targets, source)["target"]
            return source["points"], preprocessor.decode(source, target[:, None])

        return run

    return on_both(build, TEXT, TEXT)


@given(
    pairs=st.lists(
        st.tuples(
            texts_with(*"가각힣꯿힤a한 "), st.lists(st.sampled_from(["a", "t͡ʃ", "AA1", "t", "aa"]))
        ),
        max_size=3,
    )
)
def test_both_engines_decompose_hangul_and_spell_symbols(encode_and_decode, pairs):
    sources, targets = [s for s, _ in pairs], ["  ".join(t) for _, t in pairs]
    for (source, symbols), points, (text,) in zip(
        pairs, *encode_and_decode(sources, targets), strict=True
    ):
        letters = (unicodedata.normalize("NFD", c) if "가" <= c <= "힣" else c for c in source)
        assert "".join(chr(p) for p in points if p >= 0) == " ".join("".join(letters).split())
        assert text == " ".join("\ufffd" if s in ("t", "aa") else s for s in symbols)


def test_forward_attention_follows_its_recurrence():
    rng, layer = np.random.default_rng(0), ForwardAttention()
    state, memory = (rng.normal(size=(1, n, 4)).astype("float32") for n in (3, 9))
    _, found, _ = layer(state, memory, np.arange(9)[None] < 7)
    kernel, bias, move_kernel, move_bias = layer.get_weights()
    moves = np.array(keras.ops.softmax(memory[0] @ move_kernel + move_bias))
    prior = np.eye(7)[0]
    for step, query in enumerate(state[0] @ kernel + bias):
        weights = np.exp(memory[0, :7] @ query[:4] / 2) * (prior + 1 / (1 + np.exp(-query[4])))
        weights, prior = weights / weights.sum(), np.zeros(7)
        np.testing.assert_allclose(found[0, step], [*weights, 0, 0], atol=1e-4)
        for place, move in np.ndindex(7, len(MOVES)):
            if 0 <= place + move - 1 < 7:
                prior[place + move - 1] += weights[place] * moves[place, move]


def test_the_loss_is_smoothed_and_the_network_holds_the_average():
    untrained = training.create("seq2seq", WORDS, **SMALL, average_decay=0.5)
    network, element = untrained.network, next(iter(training.dataset(untrained, WORDS)))
    objective = TASK().objective(network, untrained.spec.config, None)
    objective.set_up()
    logits = network(element[0])
    losses = keras.losses.categorical_crossentropy(
        tf.one_hot(element[1], logits.shape[-1]), logits, from_logits=True, label_smoothing=0.05
    )
    found = objective.compute_losses(Batch.of(element), training=True)["characters"].mean
    assert float(found) == pytest.approx(np.average(losses, weights=element[2]), abs=1e-5)

    objective.optimizer.iterations.assign(100)  # past the average's warm-up
    before = network.get_weights()
    objective.train_step(Batch.of(element))
    for old, learnt, average in zip(
        before, objective.learner.get_weights(), network.get_weights(), strict=True
    ):
        assert not np.array_equal(old, learnt)
        np.testing.assert_allclose(average, (old + learnt) / 2, atol=1e-6)


def test_r_drop_adds_the_divergence_between_two_passes():
    settings = {**SMALL, "dropout": 0.5, "label_smoothing": 0, "average_decay": 0, "r_drop": 3}
    untrained = training.create("seq2seq", WORDS, **settings)
    batch = Batch.of(next(iter(training.dataset(untrained, WORDS))))
    objective = TASK().objective(untrained.network, untrained.spec.config, None)
    seen = []

    def learner(inputs, training):
        seen.append(untrained.network(inputs, training=training))
        return seen[0]

    objective.learner = learner
    found = objective.compute_losses(batch, training=True)["characters"].mean
    p, q = np.split(np.array(keras.ops.softmax(seen[0])), 2)
    assert not np.allclose(p, q)
    kl, entropy = keras.losses.kl_divergence, keras.losses.sparse_categorical_crossentropy
    losses = entropy(batch.targets, p) + entropy(batch.targets, q) + 3 * (kl(p, q) + kl(q, p))
    assert float(found) == pytest.approx(np.average(losses, weights=batch.weights) / 2, abs=1e-4)


@pytest.mark.parametrize("given", [{}, {"transduction": True}, {"dropout": 0.4}])
def test_a_run_from_before_r_drop_resumes_with_the_defaults_that_it_had(given):
    earlier = {"embedding_dim": 64, "dropout": 0.3, "weight_decay": 0.1, "label_smoothing": 0.1}
    earlier |= {"learning_rate": 3e-3, "plateau_patience": 3, "patience": 8}
    today = settle(Seq2SeqConfig(**given), WORDS)
    recorded = today.model_dump(exclude={"r_drop", "embedding_dropout"}) | earlier | given
    for settings in (recorded, today.model_dump()):
        config = config_as_started(Seq2SeqConfig(**given), settings, given, has_source=False)
        assert settle(config, WORDS) == Seq2SeqConfig.from_saved(settings)
