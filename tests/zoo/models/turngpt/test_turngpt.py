import json
import re
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
import tokenizers
from click.testing import CliRunner
from hypothesis import example, given
from hypothesis import strategies as st

import training
import zoo
from tests.engines import on_both, texts_with
from tests.test_contract import assert_same
from tests.tiny import CHECKPOINT, TINY
from training.engine.objective import Batch
from training.tasks.turngpt import TASK
from training.tasks.turngpt.attribution import attribute
from zoo.cli import main
from zoo.models.turngpt.config import TurnConfig
from zoo.models.turngpt.network import TurnLayers
from zoo.models.turngpt.words import encode
from zoo.runtime.backend import TEXT
from zoo.storage.folder import open_folder

BPE = tokenizers.ByteLevelBPETokenizer(f"{CHECKPOINT}/vocab.json", f"{CHECKPOINT}/merges.txt")
END = BPE.token_to_id("<|endoftext|>")
TS = END + 1
DATA = TINY["turngpt"].data
DIALOG = ("hello bike repairs", "do you fix brakes", "we do")


@pytest.fixture(scope="module")
def model(trained):
    return trained("turngpt")


def by_hand(dialog):
    """Tokens, speakers and the places of words' ends."""
    tokens, speakers, ends = [END], [0], []
    for number, turn in enumerate(dialog):
        for word in turn.split():
            tokens += BPE.encode(" " + word).ids
            ends.append(len(tokens) - 1)
        tokens += [TS] * (number < len(dialog) - 1)
        speakers += [number % 2] * (len(tokens) - len(speakers))
    return np.array(tokens), np.array(speakers), ends


def run_network(model, tokens, speakers):
    return model.network({"tokens": tokens[None], "speakers": speakers[None]})


@pytest.fixture(scope="module")
def encode_dialogs():
    assets = open_folder(CHECKPOINT).spec.assets

    def build(backend):
        tokenizer = backend.tokenizer("bpe", assets)
        return lambda texts: encode(backend.ops, tokenizer, texts)

    return on_both(build, TEXT)


SPOKEN = texts_with(*" \n'’´-&.sdtyA1é", " ' ", "n't", "ve", "ma", "We", "<ts>")


@given(texts=st.lists(SPOKEN, max_size=4))
@example(texts=["", "\n?\n", "ΟΔΟΣ\0İ", "\ufeffI ’ d ' ve\n\nca n't"])
def test_the_engines_agree_on_a_dialogs_words_and_tokens(encode_dialogs, texts):
    for ids, speakers, ends, words, lengths in zip(*encode_dialogs(texts), strict=True):
        remaining = iter(words)
        expected = by_hand([" ".join(next(remaining) for _ in range(n)) for n in lengths])
        np.testing.assert_equal((ids, speakers, np.flatnonzero(ends)), expected)


@pytest.mark.parametrize("runtime", ["float32", "savedmodel"])
def test_every_word_of_a_long_dialog_gets_its_windows_probability(model, runtime):
    model, dialog = model.on(runtime), DIALOG * 7
    tokens, speakers, ends = by_hand(dialog)
    assert len(tokens) > 2 * 96
    expected = []
    for start in range(0, len(tokens), 72):
        window = run_network(model, tokens[start : start + 96], speakers[start : start + 96])
        if len(expected) < len(tokens):
            last_window = window
        expected += list(
            np.hstack([window["shift"][0], window["shift_soon"][0]])[len(expected) - start :]
        )
    (result,) = model.turns([{"turns": dialog}])
    assert result["words"] == " ".join(dialog).split()
    assert result["turn_lengths"] == [3, 4, 2] * 7
    found = np.transpose([result["shift_probs"], result["shift_soon"]])
    np.testing.assert_allclose(found, np.array(expected)[ends], atol=1e-4)
    assert result["end_of_turn"] == result["shift_probs"][-1]

    (last,) = model.turns([{"turns": dialog}], last_only=True, context_tokens=9)
    start = next(n for n in range(0, len(tokens), 3) if len(tokens) - n <= 9)
    recent = run_network(model, tokens[start:], speakers[start:])
    for key, output in {"end_of_turn": "shift", "finished_prob": "finished"}.items():
        assert_same(last[key], float(recent[output][0, -1, 0]))
        assert_same(result[key], float(last_window[output][0, -1, 0]))


def test_last_only_agrees_where_the_dialog_fits(model):
    dialogs = [DIALOG, ["hello"], [], DIALOG[:2]]
    keys = ("finished_prob", "wait_seconds", "end_of_turn", "threshold")
    full = [{key: r[key] for key in keys} for r in model.turns(dialogs)]
    assert_same(model.turns(dialogs, last_only=True), full)
    assert full[2]["end_of_turn"] == full[2]["finished_prob"] == 0


def test_the_answer_ignores_punctuation_empty_turns_and_who_the_speakers_are(model):
    entries = [
        ("A", "Hello,"),
        ("A", "BIKE\nrepairs!"),
        ("B", "?"),
        ("C", "I ’ m <ts>"),
        ("B", "We"),
    ]
    messy = {"turns": [{"speaker": speaker, "text": text} for speaker, text in entries]}
    assert_same(*model.turns([messy, {"turns": ["hello bike repairs", "", "i'm ts", "we", ""]}]))


def test_a_projection_follows_the_network_to_the_turns_end(model):
    dialog = ["hello bike repairs", "do you"]
    tokens, speakers, _ = by_hand(dialog)
    allowed, written = [re.fullmatch(" [a-z']*", BPE.decode([i])) for i in range(TS)], []
    while len(written) < 30 and TS not in written:
        outputs = run_network(model, np.int32([*tokens, *written]), speakers)
        shift, logits = outputs["shift"][0, -1, 0], outputs["word_logits"][0, -1]
        words = tf.nn.softmax(np.where(list(map(bool, allowed)), logits, -np.inf))
        written.append(int(np.argmax([*words * (1 - shift), shift])))
        allowed = [re.fullmatch(" ?[a-z0-9']+| ", BPE.decode([i])) for i in range(TS)]
        speakers = np.append(speakers, 1)
    said = BPE.decode([token for token in written if token != TS]).split()
    (result,) = model.project([dialog], top_k=1, max_new_tokens=30, num_return_sequences=2)
    assert said and result["continuations"] == [" ".join(said)] * 2
    assert result["words_left"][str(len(said) if TS in written else 30)] == 1


def test_a_draw_that_has_not_ended_is_not_shown_as_a_length(model):
    (result,) = model.project([["Hello, bike"]], num_return_sequences=64, max_new_tokens=2)
    share = result["ended"].count(False) / 64
    assert 0 < share == result["words_left"]["2"]
    shown = model.spec.task("project").show(result)
    assert shown.endswith(f"unended:{share:.2f}") and "2:" not in shown


def test_a_projection_ends_at_once_as_often_as_end_of_turn_says(model):
    dialogs = [["Hello, bike repairs."], ["Hello, bike"]]
    drawn = model.project(dialogs, num_return_sequences=64, max_new_tokens=3)
    for result, turns in zip(drawn, model.turns(dialogs), strict=True):
        assert sum(result["words_left"].values()) == pytest.approx(1)
        assert result["words_left"]["0"] == pytest.approx(turns["end_of_turn"], abs=0.15)
    assert drawn[0]["words_left"]["0"] > 0.5 > drawn[1]["words_left"]["0"]


def test_training_windows_give_every_token_its_targets_once(model):
    dialogs = [DIALOG * 7, ("yes",)]
    seen = []
    dataset = TASK().batches(dialogs, model.spec, False).in_order()
    for inputs, targets, weights in dataset.as_numpy_iterator():
        after = np.where(targets["shift"][:, :, 0], TS, targets["word_logits"])
        columns = (
            inputs["tokens"],
            inputs["speakers"],
            weights["shift"],
            after,
            targets["shift_soon"][:, :, 0],
        )
        learnt = weights["shift_soon"] > 0
        assert (weights["word_logits"] == learnt & (after != TS)).all()
        seen += zip(*(column[learnt].tolist() for column in columns), strict=True)
    expected = []
    for tokens, speakers, ends in map(by_hand, dialogs):
        after = [*tokens[1:], TS]
        expected += [
            (token, speakers[i], i in ends, after[i], TS in after[i : i + 5])
            for i, token in enumerate(tokens)
        ]
    assert sorted(seen) == sorted(expected)


def test_the_losses_are_the_weighted_cross_entropies(model):
    weights = {"token_weight": 0.5, "ts_weight": 3.0, "shift_weight": 7.0, "projection_weight": 0.2}
    config = model.spec.config.model_copy(update=weights)
    network = model.folder.network()
    TurnLayers(network).calibration.values.assign([1, 1, 0, 0, 0.5])
    dialog = ("we close at", "ten lights")
    windows = TASK().batches([dialog], replace(model.spec, config=config), False)
    (batch,) = map(Batch.of, windows.in_order())
    losses = TASK().objective(network, config, windows).compute_losses(batch, training=False)

    tokens, speakers, ends = by_hand(dialog)
    outputs = network({"tokens": tokens[None], "speakers": speakers[None]})
    shift, soon = (outputs[k][0, :, 0].numpy().astype(float) for k in ("shift", "shift_soon"))
    words = tf.nn.softmax(np.where(windows.writable, outputs["word_logits"][0], -np.inf)).numpy()
    after = [*tokens[1:], TS]
    language = [
        -3 * np.log(shift[i]) if token == TS else -0.5 * np.log((1 - shift[i]) * words[i, token])
        for i, token in enumerate(after)
    ]
    expected = {
        "language": (np.mean(language), 1),
        "shift": (-np.log([abs((after[i] != TS) - shift[i]) for i in ends]).mean(), 7),
        "projection": (
            -np.log([abs((TS not in after[i : i + 5]) - p) for i, p in enumerate(soon)]).mean(),
            0.2,
        ),
    }
    for name, (mean, weight) in expected.items():
        assert float(losses[name].mean) == pytest.approx(mean, rel=1e-2)
        assert losses[name].weight == weight


def test_ts_starts_as_the_mean_of_four_marks_and_speakers_can_be_left_out():
    config = TurnConfig(base=str(CHECKPOINT), window=48, speaker_embeddings=False)
    spec = TASK().create_spec([DIALOG], config)
    TASK().initialize(network := spec.network(), spec, [DIALOG], None)
    weights = {weight.path: weight.numpy() for weight in network.weights}
    marks = weights["base_embedding/tokens"][[BPE.token_to_id(mark) for mark in "?!.,"]]
    assert marks.any()
    np.testing.assert_allclose(weights["embedding/ts"], marks.mean(0), atol=1e-6)
    assert "embedding/speakers" not in weights


def test_the_figures_are_taken_at_the_stored_threshold(model):
    dialogs = [("do you sell brakes", "we close at noon thank you"), ("my name is flat", "yes")]
    report = training.evaluate(model, dialogs).values
    results = model.turns(dialogs)
    said = [p >= r["threshold"] for r in results for p in r["shift_probs"]]
    last = [3, 9, 13, 14]
    assert report["true_positive_rate"] == np.mean([said[i] for i in last])
    assert report["true_negative_rate"] == pytest.approx(1 - np.delete(said, last).mean())
    stored = model.folder.manifest.metrics[0].values
    assert report["threshold"] == pytest.approx(stored["shifts"] / stored["words"])


def test_integrated_gradients_add_up_to_the_change_in_output(model):
    found = attribute(model, DIALOG[:2])
    assert found.probability == pytest.approx(model.turns([DIALOG[:2]])[0]["end_of_turn"], abs=1e-4)
    change = found.probability - found.baseline_probability
    assert abs(change) > 0.05 and sum(found.gradients) == pytest.approx(change, rel=0.02)
    assert len(found.attention) == 2 and sum(found.attention) == pytest.approx(1)


def test_explain_writes_its_pictures_and_figures(model, tmp_path, monkeypatch):
    monkeypatch.setattr(training.evaluation.api, "_load_model", lambda *_: model)
    typed = json.dumps({"turns": [*DIALOG, "$5 \\frac{"]})
    arguments = ["explain", model.folder.path, typed, "--data", DATA, "--out", tmp_path]
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    pictures = sorted(path.stem for path in tmp_path.glob("*.png"))
    assert pictures == ["attribution", "context", "projection", "shifts"], done.output
    assert len(json.loads((tmp_path / "input.json").read_bytes())["integrated_gradients"]) == 4
    rows = json.loads((tmp_path / "data.json").read_bytes())["context"]
    assert [(row["earlier_turns"], row["shifts"]) for row in rows] == [(n, 7) for n in range(5)]


def test_a_family_without_analyses_says_so(tmp_path):
    with pytest.raises(zoo.ZooError, match="segmenter has no analyses"):
        training.explain("segmenter-zh", "好", out=tmp_path)
