"""The engines agree on the architectures that the contract suite's models do not have."""

import numpy as np
import pytest

import training
import zoo
from tests.test_contract import assert_same
from tests.tiny import CHECKPOINT, DATA, TINY
from tests.zoo.tokenizers.test_added_tokens import unigram
from tests.zoo.tokenizers.variants import checkpoint

# The tests of lstm-lm cover SentencePiece, and those of vib a regressor of pairs.
ARCHITECTURES = {
    "stacked": ("segmenter", {"architecture": "stacked", "recurrent_dropout": 0.2}),
    "projected": ("segmenter", {"projection_dim": 6}),
    "convolutional": ("segmenter", {"architecture": "convolutional"}),
    "no word list": ("segmenter", {"word_list": None}),
    "no copying": ("seq2seq", {"copying": False, "layers": 1}),
    "no attention": ("seq2seq", {"copying": False, "attention": False}),
    "transduction": ("seq2seq", {"transduction": True}),
    "from symbols": ("seq2seq", {"source_symbols": True, "decoder_layers": 3}),
    "vib on gpt2": ("vib", {"base": str(CHECKPOINT), "pooling": "pooler", "head": "plain"}),
    "frozen bert": ("vib", {"tuning": "frozen"}),
    "whole bert": ("vib", {"tuning": "full"}),
    "frozen gpt2": ("turngpt", {"pretrained": True, "hidden_dim": None, "tuning": "frozen"}),
    "roberta": ("vib", {"base": str(DATA / "tiny-roberta"), "pooling": "pooler"}),
    "distilbert": ("vib", {"base": str(DATA / "tiny-distilbert"), "head": "deterministic"}),
}
OPTIONS = {"seq2seq": {"max_new_tokens": 6, "num_beams": 2}, "segmenter": {"tags": True}}


def assert_engines_agree(family, folder, data, inputs, **settings):
    """Compare a network with random weights, which runs on TensorFlow, with its saved model."""
    model = training.create(family, data, **{**TINY[family].settings, **settings})
    random = np.random.default_rng(0)
    for weight in model.network.trainable_weights:
        weight.assign_add(random.normal(0, 0.2, weight.shape))
    model.save(folder)
    saved, options = zoo.load(folder), OPTIONS.get(family, {})
    for task in model.spec.tasks:
        assert_same(saved.predict(inputs, task, **options), model.predict(inputs, task, **options))


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_the_engines_agree(name, tmp_path):
    family, settings = ARCHITECTURES[name]
    tiny = TINY[family]
    assert_engines_agree(family, tmp_path, tiny.data, [*tiny.inputs, tiny.empty], **settings)


def test_the_engines_agree_on_pairs_for_xlm_roberta(tmp_path):
    unigram(base := checkpoint(tmp_path, "tiny-roberta"))
    texts, rows = [*TINY["vib"].inputs, ""], [(f"{n}", "my", "ab"[n % 2]) for n in range(8)]
    pairs = [{"text": a, "text_pair": b} for a in texts for b in texts]
    assert_engines_agree("vib", tmp_path / "model", rows, pairs, base=str(base))
