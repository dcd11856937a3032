import math

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import training
import zoo
from tests.bare import bare_runs
from tests.engines import on_both, texts_with
from tests.tiny import ROOT, TINY
from training.engine.configure import read_toml
from zoo.models.seq2seq.config import Seq2SeqConfig
from zoo.models.seq2seq.copying import LONGEST_MATCH, Matches
from zoo.models.seq2seq.preprocessor import CHARACTERS, Preprocessor
from zoo.runtime.backend import TEXT
from zoo.storage.assets import pack

CLASSIC = ROOT / "training/configs/seq2seq-classic.toml"


@pytest.fixture(scope="module")
def model(trained):
    return trained("seq2seq")


def assert_steps_equal_teacher_forcing(model):
    (result,) = model.predict(["Pedro Ж"], num_beams=3, num_return_sequences=3, length_penalty=0)
    texts, targets = np.array([["Pedro Ж"] * 3, result["texts"]], object)
    outputs = model.signatures["likelihood"](text=texts, target=targets)
    assert result["scores"] == pytest.approx(outputs["log_prob"], abs=1e-3)


@pytest.mark.parametrize("runtime", ["float32", "savedmodel"])
def test_decoding_step_by_step_equals_teacher_forcing(model, runtime):
    assert_steps_equal_teacher_forcing(model.on(runtime))


@pytest.fixture(scope="module")
def encode_and_decode():
    def build(backend):
        characters = Preprocessor(Seq2SeqConfig(), {CHARACTERS: pack([*"ab é😀"])}, backend)

        def run(sources, targets):
            source = characters.source(sources)
            target = characters.target(targets, source)
            return characters.decode(source, target["target"][:, None]), source, target

        return run

    return on_both(build, TEXT, TEXT)


@given(pairs=st.lists(st.tuples(*[texts_with(*"ab éЖ中")] * 2), max_size=4))
def test_both_engines_spell_the_known_and_the_copied_characters(encode_and_decode, pairs):
    texts, *_ = encode_and_decode([source for source, _ in pairs], [target for _, target in pairs])
    for (source, target), (text,) in zip(pairs, texts, strict=True):
        writable = "ab é😀" + "".join(source.split())
        assert text == "".join(char if char in writable else "\ufffd" for char in target)


def test_the_classic_form_is_a_config_file(tmp_path):
    network = zoo.build("seq2seq", **read_toml(CLASSIC, Seq2SeqConfig))
    assert [x.units for x in network.layers if isinstance(x, keras.layers.LSTM)] == [512] * 4
    assert "attention" not in [layer.name for layer in network.layers]
    small = {"units": 16, "epochs": 1, "learning_rate": 0.02, "transduction": False}
    pairs = [(f"t{i}", "ab") for i in range(20)]
    with bare_runs():
        training.fit("seq2seq", train=pairs, out=tmp_path, config=CLASSIC, **small)
    assert_steps_equal_teacher_forcing(zoo.load(tmp_path))


@pytest.mark.parametrize("name", ["Pedro", "pedro", "Anna Banana", "Жанна", "李小龙 Xu"])
def test_new_names_and_unseen_characters_are_copied(model, name):
    assert model.predict([f" {name}\n"])[0]["texts"][0].startswith(f"{name} ")


def test_the_shipped_model_spells_invented_names():
    names = ["pedro", "Zyxxa Qorr", "Ulla-Britt Åkesson", "KX-4471", "Lalalala Lalla"]
    for name, result in zip(names, zoo.load("seq2seq-starwars").predict(names), strict=True):
        assert result["texts"][0].lstrip('"').startswith(name)


@settings(max_examples=25)
@given(*[st.lists(st.integers(2, 3), min_size=1, max_size=8)] * 2)
def test_matches_are_common_suffix_lengths(written, source):
    previous, before = [0, *written], [0, *source]
    features, _ = Matches()(
        np.int32([previous]), np.int32([[*source, 0]]), np.ones((1, len(before)), bool)
    )
    for t, s in np.ndindex(len(previous), len(before)):
        length = max(
            n
            for n in range(min(t, s) + 2)
            if previous[t + 1 - n : t + 1] == before[s + 1 - n : s + 1]
        )
        assert np.argmax(features[0, t, s, : LONGEST_MATCH + 1]) == min(length, LONGEST_MATCH)


def test_probabilities_add_up_to_one_over_vocabulary_and_source(model):
    size = model.network.get_layer("characters").units
    source = np.int32([[5, size + 1, 5, size + 1, 0, 0]])
    inputs = {
        "source": source,
        "source_mask": np.arange(6)[None] < 5,
        "previous": np.int32([[0, 5]]),
    }
    chances = np.exp(model.network(inputs))
    np.testing.assert_allclose(chances.sum(2), 1, atol=1e-5)
    assert list(np.flatnonzero(chances[0, 1, size:])) == [1]


def test_evaluation_counts_every_character_and_agrees_with_training(model):
    values = training.evaluate(model, [("Pedro", "Pedro is 中."), ("中", "中")]).values
    assert (values["tokens"], values["unknown"]) == (12 + 2, 1)
    best = min(np.genfromtxt(model.folder.path / "log.csv", delimiter=",", names=True)["val_loss"])
    measured = training.evaluate(model, TINY["seq2seq"].data).values["bits_per_char"]
    assert measured == pytest.approx(best / math.log(2), rel=1e-4)


def test_a_stream_gives_the_same_text(model):
    assert "".join(model.stream("Pedro")) == model.generate(["Pedro"])[0]["texts"][0]
    with pytest.raises(zoo.ZooError, match="one text"):
        next(model.stream("Pedro", num_beams=2))
