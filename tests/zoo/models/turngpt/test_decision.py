"""finished_prob and wait_seconds: learning, fitting and measuring them, and older models."""

import contextlib
import json
import shutil
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from click.testing import CliRunner

import training
import zoo
from tests.bare import bare_runs
from tests.engines import on_both
from tests.test_contract import assert_same
from tests.tiny import CHECKPOINT, DATA
from tests.zoo.models.turngpt.test_turngpt import by_hand
from training.data.pauses import Pause, PausedDialog
from training.data.training_data import digest
from training.engine.objective import Batch
from training.tasks.turngpt import TASK, waits
from training.tasks.turngpt.vocabulary import with_known_words
from zoo.cli import main
from zoo.export.fingerprint import digest as bytes_digest
from zoo.export.fingerprint import spec_digest
from zoo.model import Predictor
from zoo.models.turngpt.config import TurnConfig
from zoo.models.turngpt.known_words import KNOWN_WORDS, KnownWords
from zoo.models.turngpt.network import TurnLayers
from zoo.models.turngpt.words import encode
from zoo.runtime.backend import TEXT
from zoo.storage.assets import unpack
from zoo.storage.folder import open_folder, write_folder
from zoo.storage.manifest import CardText, DataCredit

RELEASED = DATA / "released/turngpt"


@pytest.fixture(scope="module")
def model(trained):
    return trained("turngpt")


def timed(*entries):
    keys = ("speaker", "text", "start", "end")
    return [dict(zip(keys, entry, strict=True)) for entry in entries]


@pytest.mark.parametrize("pauses_only", [False, True])
def test_the_pause_loss_weighs_known_pauses_above_other_words(model, pauses_only):
    # A hold after "close", an end with a pause, and an end without one.
    pauses = [Pause(0, len("We , close"), False), Pause(0, len("We , close at-ten"), True)]
    dialog = PausedDialog(["We , close at-ten", "thank you"], pauses, pauses_only)
    network, config = model.folder.network(), model.spec.config
    windows = TASK().batches([dialog], model.spec, False)
    (batch,) = map(Batch.of, windows.in_order())
    losses = TASK().objective(network, config, windows).compute_losses(batch, training=False)

    tokens, speakers, ends = by_hand(["we close at ten", "thank you"])
    outputs = network({"tokens": tokens[None], "speakers": speakers[None]})
    we, close, at, ten, thank, _ = outputs["finished"][0, :, 0].numpy().astype(float)[ends]
    total = -np.log([1 - close, ten]).sum() - 0.03 * np.log([1 - we, 1 - at, 1 - thank]).sum()
    assert float(losses["pause"].mean) == pytest.approx(total / 5, rel=1e-2)
    assert (float(losses["shift"].items) == 0) == pauses_only


def test_the_figures_at_pauses():
    # 40 turns end, so two of the four holds may be cut off.
    pauses = waits.TimedPauses(
        finished=np.array([True] * 40 + [False] * 4),
        seconds=np.array([9.0] * 40 + [0.6, 1.0, 1.5, 2.0]),
        probabilities=np.array([0.9] * 40 + [0.95, 0.1, 0.1, 0.1]),
        waits=np.array([0.4] * 40 + [0.3, 2.0, 2.0, 2.0]),
    )
    found = waits.pause_metrics(pauses)
    expected = {"pause_auc": 0.75, "mean_wait": 0.4, "cut_off_rate": 1 / 40, "holds": 4}
    expected |= {"silence_wait_at_5_percent": 1.0, "wait_at_5_percent": 0.4 * 1.5 / 2}
    assert {key: found[key] for key in expected} == pytest.approx(expected)


def test_timed_validation_dialogs_set_the_calibration_and_the_waits(model):
    rng, dialogs = np.random.default_rng(0), []
    starts = ["do you", "do you fix brakes", "hello", "hello bike repairs", "we close at", "yes"]
    for first, second in rng.choice(starts, (200, 2)):
        speaker = "A" if rng.random() < (0.1 if first.endswith("s") else 0.6) else "B"
        dialogs.append(timed(("A", first, 0, 1), (speaker, second, 1 + 2 * rng.random(), 4)))
    examples = TASK().load(dialogs, "utf-8", model.spec.config)[0]
    live = Predictor.on_network(model.spec, network := model.folder.network())
    fitted = TASK().validate(network, live, examples)
    answers = waits.answer_pauses(live, examples)
    assert answers.probabilities.mean() == pytest.approx(answers.finished.mean(), abs=0.02)
    assert fitted["mean_wait"] == pytest.approx(answers.waits[answers.finished].mean(), rel=1e-3)
    assert fitted["cut_off_rate"] == pytest.approx(0.05, abs=0.015)

    head = TurnLayers(network).pause_head
    before = [head.calibration.numpy(), head.wait.numpy()]
    assert "pause_auc" not in TASK().validate(network, live, [("do you fix brakes", "we do")])
    np.testing.assert_equal([head.calibration.numpy(), head.wait.numpy()], before)


def test_the_known_words_hold_no_part_of_an_address(model):
    config = model.spec.config.model_copy(update={"known_words_only": True})
    dialog = ("Write to ada.king@example.org, or see www.lovelace.net", "Call 555 0123")
    spec = with_known_words(replace(model.spec, config=config), [dialog] * 2)
    assert unpack(spec.assets, KNOWN_WORDS) == ["call", "or", "see", "to", "write"]


def test_a_turn_is_foreign_if_a_third_of_its_last_words_are_unknown(model):
    config = model.spec.config.model_copy(update={"known_words_only": True})
    spec = with_known_words(replace(model.spec, config=config), [("My name is.", "A table")] * 2)
    spec = with_known_words(spec, [("I’d like bitte", "I'd like einen bitte")])

    def build(backend):
        tokenizer, known = backend.tokenizer("bpe", spec.assets), KnownWords(spec.assets, backend)
        return lambda texts: known.is_foreign(encode(backend.ops, tokenizer, texts))

    cases = {
        "my name is\n我想订": True,
        "": False,
        "ich möchte einen table": True,
        "ich möchte einen\nI'd like": False,
        "Ada Lovelace": False,
        "my name is\nJe voudrais": True,
        "my name is\nme gustaría": True,
        "necesito": True,
        "bitte": False,  # the model has learnt it
        "necesito\nI'd like": False,
        "my name is Ja I'd like a table": False,
        "ich möchte einen\nja": True,
        "my name is Augusta Ada King I'd like a table": False,
        "555 0123 4th": False,
        "warfarin bisoprolol and furosemide": False,
        "and\nczerwona duża walizka": True,
        "ich möchte The Wall": True,
        "my name is " * 9 + "Анна": False,
        "my name is " * 9 + "Мне нужен столик": True,
    }
    assert on_both(build, TEXT)(list(cases)) == list(cases.values())


def test_a_few_quotations_do_not_make_a_common_foreign_word_known(model):
    spec = replace(
        model.spec, config=model.spec.config.model_copy(update={"known_words_only": True})
    )
    dialogs = [("he said mein Fahrrad",)] * 2 + [("we fix bikes " * 100,)] * 100
    known = unpack(with_known_words(spec, dialogs).assets, KNOWN_WORDS)
    assert known == ["bikes", "fahrrad", "fix", "he", "said", "we"]


@pytest.fixture
def released(tmp_path):
    shutil.copytree(CHECKPOINT, tmp_path / CHECKPOINT.name)
    with contextlib.chdir(run := shutil.copytree(RELEASED, tmp_path / "run")):
        yield run


def test_a_released_model_calls_finished_what_passes_its_threshold(released):
    dialogs = [["How can I help?", "I'm late"], ["How can"], ["Yes"], ["How can I"]]
    results = sorted(zoo.load(released).turns(dialogs), key=lambda each: each["end_of_turn"])
    passed = [each["end_of_turn"] >= each["threshold"] for each in results]
    assert passed == [each["finished_prob"] >= 0.5 for each in results] and len(set(passed)) == 2
    seconds = [each["wait_seconds"] for each in results]
    assert 3 >= seconds[0] > seconds[-1] >= 0.2 and seconds == sorted(seconds, reverse=True)


def test_a_released_model_keeps_the_digest_that_its_graphs_record():
    spec = open_folder(RELEASED).spec
    saved = spec.config.model_dump_json(exclude_defaults=True, exclude={"pause_head"})
    assets = (spec.assets[name] for name in sorted(spec.assets))
    assert spec_digest(spec) == bytes_digest([saved.encode(), *assets])


@pytest.fixture
def tiny_default_window():
    """Make the released run's window the default, because the real one exceeds the tiny context."""
    window = open_folder(RELEASED).spec.config.window
    with mock.patch.object(TurnConfig.model_fields["window"], "default", window):
        TurnConfig.model_rebuild(force=True)
        assert TurnConfig().window == window
        yield
    TurnConfig.model_rebuild(force=True)


@pytest.mark.usefixtures("tiny_default_window")
def test_a_run_from_the_earlier_shipped_model_resumes_with_its_terms(released, monkeypatch):
    monkeypatch.setenv("ZOO_BASE_PATH", str(CHECKPOINT))  # the real base is on the Hub
    record = json.loads((released / "checkpoints/run.json").read_bytes())
    card = ["Trained further from `turngpt-en`.", "CC BY-NC-SA: non-commercial"]
    record["digests"]["--from model"] = digest(card)
    (released / "checkpoints/run.json").write_text(json.dumps(record))
    spec = open_folder(released).spec
    changes = {"pause_head": True, "known_words_only": True, "window": spec.config.window // 2}
    changes["lora_rank"] = 2 * spec.config.lora_rank
    config = spec.config.model_copy(update=changes)
    about = CardText(terms="CC BY-SA 4.0", data=[DataCredit(name="PriMock57")])
    source = released.with_name("turngpt-en")
    write_folder(source, with_known_words(replace(spec, config=config), []), {}, about)
    (released / "model.json").unlink()  # a run that was killed early has no card to go by
    # The user's command names neither a default nor what --from decides.
    typed = {
        name: value
        for name, value in record["settings"].items()
        if value != TurnConfig.model_fields[name].default and name not in TurnConfig.structural()
    }
    assert "window" not in typed
    with bare_runs():
        training.fit(
            "turngpt", train="turngpt.jsonl", out=released, from_model=source, resume=True, **typed
        )
    folder = open_folder(released)
    assert folder.spec.assets == spec.assets and not folder.spec.config.pause_head
    assert folder.spec.config.window == spec.config.window
    assert folder.manifest.terms == card[1]
    assert [credit.name for credit in folder.manifest.data][:2] == ["turngpt.jsonl", "DailyDialog"]


def test_the_command_line_says_finished_from_finished_prob(model):
    texts = ["Hello, bike repairs.", "Hello, bike"]
    printed = CliRunner().invoke(main, ["predict", str(model.folder.path), *texts]).stdout
    rows = [line.split("\t") for line in printed.splitlines()]
    assert [row[1] for row in rows] == ["finished", "unfinished"]
    expected = [round(result["finished_prob"], 3) for result in model.turns(texts)]
    assert_same([float(row[0]) for row in rows], expected)
