"""A segmenter on a BERT base."""

import numpy as np
import pytest

import training
import zoo
from tests.bare import bare_runs
from tests.tiny import BERT, CHECKPOINT, DATA
from zoo.models.segmenter.base import character_ids
from zoo.models.segmenter.config import SegmenterConfig
from zoo.storage.assets import pack
from zoo.storage.pretrained.bert import WORDPIECES

TOKENS = (BERT / "vocab.txt").read_text(encoding="utf-8").split("\n")
CORPUS = ["中文/n 中/v 文文/a ./w", "中/v 中文/n ,/w 文文/a", "文文/a 中文/n 中/v ./w"]
TEXTS = ["中文中文文.", "", "中中文，文文 iPhone 12" * 30]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    out = tmp_path_factory.mktemp("bert") / "model"
    settings = {"word_list": None, "fold_traditional": False, "dropout": 0.0, "augment": 0.0}
    settings |= {"epochs": 1, "min_epoch_steps": 150, "learning_rate": 0.01, "lora_rank": 8}
    with bare_runs():
        training.fit("segmenter", train=CORPUS, valid=CORPUS, out=out, base=str(BERT), **settings)
    return zoo.load(out)


def test_it_learns_in_adapters_and_answers_alike_on_every_runtime(model):
    assert training.evaluate(model, CORPUS).values["pos_f1"] == 1
    assert all("lora_" in path for path in model.folder.weights() if path.startswith("base_"))
    results = model.predict(TEXTS, pos=True)  # the last is longer than the base's 64 positions
    assert results == model.predict(TEXTS, pos=True, runtime="savedmodel")
    assert results[0] == model.predict(TEXTS, pos=True, runtime="int8")[0]


def test_each_folded_character_is_one_token_between_the_special_ones(model):
    inputs, layer = model.preprocess(["中B７，龘。", "文"]), model.network.get_layer
    logits = model.network(inputs)["tags"]
    for row, tokens in enumerate([["中", "a", "0", ",", "[UNK]", "."], ["文"]]):
        ids = np.array([[TOKENS.index(token) for token in ["[CLS]", *tokens, "[SEP]"]]], np.int32)
        states = layer("base_encoder")([ids, ids * 0, ids >= 0])[0, 1:-1]
        np.testing.assert_allclose(logits[row, : len(tokens)], layer("tags")(states), atol=1e-4)


def test_a_character_that_the_base_lacks_takes_the_token_of_a_variant():
    assets = {WORDPIECES: pack({"tokens": ["[UNK]", "「", "機", "机"]})}
    ids, unknown = character_ids(assets, {"「": "“", "機": "机"})
    assert (ids["“"], ids["机"], unknown) == (1, 3, 0)


def test_a_base_brings_defaults_that_given_settings_override():
    plain, lora = SegmenterConfig(), SegmenterConfig(base="hf://a/b", epochs=9)
    assert SegmenterConfig(base="hf://a/b", tuning="full").learning_rate < lora.learning_rate
    assert (lora.learning_rate < plain.learning_rate, lora.epochs) == (True, 9)


@pytest.mark.parametrize("base", [CHECKPOINT, DATA / "tiny-roberta"])
def test_a_base_without_wordpieces_is_refused(base):
    with pytest.raises(zoo.ZooError, match="needs BERT's WordPiece vocabulary"):
        training.create("segmenter", CORPUS, base=str(base))
