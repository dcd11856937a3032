"""Tokens and features against transformers' recorded answers, and Hugging Face's tokenizer."""

import functools
import io
import json
import shutil

import keras_nlp
import numpy as np
import pytest
import sentencepiece
import tokenizers
from hypothesis import example, given, settings
from hypothesis import strategies as st

import zoo
from tests.engines import on_both, text_backend, texts_with
from tests.tiny import BERT, DATA, EXAMPLES
from tests.zoo.tokenizers.unknown import keep_unknown_words_whole, same_but_for_unknown
from training.data.readers.labelled import Labelled
from training.tasks.vib import TASK, choices
from zoo.models.vib.config import ENGLISH_BASE, MULTILINGUAL_BASE, VibConfig
from zoo.models.vib.encoders import open_base
from zoo.models.vib.network import ClassifierLayers
from zoo.models.vib.preprocessor import Preprocessor
from zoo.runtime.backend import TEXT
from zoo.storage.assets import pack, unpack
from zoo.storage.pretrained.bert import WORDPIECES

TWO = [Labelled("a", None, "x"), Labelled("b", None, "y")]


def framing(assets, max_length):
    """A function from a list of texts, or two lists, to the inputs that both engines give."""

    @functools.cache
    def build(count):
        return on_both(
            lambda side: Preprocessor(assets, max_length, side).__call__, *[TEXT] * count
        )

    return lambda *columns: build(len(columns))(*columns)


def encoder(base, **options):
    """A function from one text, or the two of a pair, to its ids and its features."""
    spec = TASK().create_spec(TWO, VibConfig(base=str(base), **options))
    parts = ClassifierLayers.of(spec.network())
    preprocessor = Preprocessor(spec.assets, 64, text_backend("onnx"))

    def encode(*texts):
        # Beside a longer row, so that it is padded.
        framed = preprocessor(*(np.array([text, "my " * 50], object) for text in texts))
        return framed["tokens"][0][framed["mask"][0]].tolist(), parts.features(framed)[0]

    return encode


@pytest.mark.parametrize("pooling", ["mean", "pooler"])
@pytest.mark.parametrize("name", ["tiny-bert", "tiny-distilbert", "tiny-roberta", "tiny-mpnet"])
def test_ids_and_features_are_those_of_transformers(name, pooling, monkeypatch):
    keep_unknown_words_whole(monkeypatch)
    encode = encoder(DATA / name, pooling=pooling)
    for case in json.loads((DATA / name / "answers.json").read_bytes())["cases"]:
        ids, features = encode(*case["texts"])
        assert ids == case["ids"]
        np.testing.assert_allclose(features, case[pooling], atol=2e-5)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("tiny-bert", "Bert"), ("tiny-distilbert", "DistilBert"), ("tiny-roberta", "Roberta")],
)
def test_a_keras_preset_gives_keras_hubs_features(name, kind, tmp_path):
    sizes = {"num_layers": 1, "num_heads": 2, "hidden_dim": 8, "intermediate_dim": 12}
    backbone = getattr(keras_nlp.models, f"{kind}Backbone")(300, max_sequence_length=64, **sizes)
    random = np.random.default_rng(0)
    backbone.set_weights([random.normal(0, 0.3, w.shape) for w in backbone.weights])
    backbone.save_to_preset(str(tmp_path))
    files = {"vocabulary": str(DATA / name / "vocab.txt"), "lowercase": True}
    if kind == "Roberta":
        files = {
            "vocabulary": str(DATA / name / "vocab.json"),
            "merges": str(DATA / name / "merges.txt"),
        }
    getattr(keras_nlp.models, f"{kind}Tokenizer")(**files).save_to_preset(str(tmp_path))

    case = json.loads((DATA / name / "answers.json").read_bytes())["cases"][0]
    ids, features = encoder(tmp_path)(*case["texts"])
    assert ids == case["ids"]
    row = np.array([ids])
    inputs = {"token_ids": row, "padding_mask": row * 0 + 1, "segment_ids": row * 0}
    states = backbone({key: inputs[key] for key in backbone.input})
    states = states["sequence_output"] if kind == "Bert" else states
    np.testing.assert_allclose(features, np.mean(states[0], 0), atol=1e-3)  # its GELU is tanh's


def test_sentencepiece_ids_make_room_for_the_special_tokens(tmp_path):
    base, model = shutil.copytree(DATA / "tiny-roberta", tmp_path / "base"), io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        input=EXAMPLES / "vib.csv", model_writer=model, vocab_size=100, minloglevel=2
    )
    (base / "sentencepiece.bpe.model").write_bytes(model.getvalue())
    reference = keras_nlp.models.XLMRobertaTokenizer(proto=model.getvalue())
    text = "Where is my 中 parcel?"
    assert encoder(base)(text)[0] == [0, *np.array(reference(text)).tolist(), 2]
    assert not np.any(framing(open_base(str(base))[0], 64)([text], [text])["segments"])


@functools.cache
def wordpieces(lowercase):
    found = unpack(open_base(str(BERT))[0], WORDPIECES)
    found["normalizer"]["lowercase"] = lowercase
    ours = on_both(lambda side: side.tokenizer("wordpiece", {WORDPIECES: pack(found)}).ids, TEXT)
    theirs = tokenizers.BertWordPieceTokenizer(str(BERT / "vocab.txt"), lowercase=lowercase)
    return ours, theirs


TEXTS = texts_with(*"aeéÉiİΣς한中'#|- \t\n\0\u0301\u200b\u00a0\ufffd≠", "my", "ing")


@pytest.mark.parametrize("lowercase", [True, False])
@given(texts=st.lists(TEXTS | st.text(), max_size=8))
@example(texts=["a" * 100, "a" * 101, "é" * 100, ""])
def test_wordpiece_agrees_with_hugging_face(lowercase, texts):
    ours, theirs = wordpieces(lowercase)
    for ids, text in zip(ours(texts), texts, strict=True):
        expected = theirs.encode(text, add_special_tokens=False).ids
        assert same_but_for_unknown(ids, expected, theirs.token_to_id("[UNK]"))


@pytest.fixture(scope="module", params=["tiny-bert", "tiny-roberta", "tiny-gpt2"])
def frame(request):
    spec = TASK().create_spec(TWO, VibConfig(base=str(DATA / request.param)))
    return framing(spec.assets, 12)


@settings(max_examples=25)
@given(pairs=st.lists(st.tuples(TEXTS, TEXTS), max_size=4))
@example(pairs=[("", "")])
def test_the_engines_frame_texts_and_pairs_alike(frame, pairs):
    texts, seconds = ([pair[i] for pair in pairs] for i in range(2))
    for framed in (frame(texts), frame(texts, seconds)):
        for mask, cut in zip(framed["mask"], framed["tokens_cut"], strict=True):
            assert sum(mask) == 12 if cut else sum(mask) <= 12


@pytest.mark.hub
@pytest.mark.parametrize("name", ["sentence-transformers/all-MiniLM-L6-v2"])
def test_the_real_vocabulary_gives_the_recorded_ids(name):
    frame = framing(open_base(f"hf://{name}")[0], 64)
    for case in json.loads((DATA / "bert_cases.json").read_bytes())["token_ids"][name]:
        framed = frame(*([case[k]] for k in ("text", "text_pair") if k in case))
        ids = case["ids"]
        if "😀" in case["text"]:  # "grinning face" takes the place of [UNK]
            ids = [*ids[:-2], 11478, 2227, ids[-1]]
        assert framed["tokens"] == [ids]
        segments = case.get("segment_ids", [0] * len(ids))
        assert framed["segments"] == [segments]


@pytest.mark.parametrize(
    ("config", "pooling"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, "first"),
        ({"pooling_mode": "max"}, "max"),
    ],
)
def test_a_sentence_encoders_pooling_and_prefix_are_followed(config, pooling, tmp_path):
    base = shutil.copytree(BERT, tmp_path / "my-e5-small")
    (base / "1_Pooling").mkdir()
    (base / "1_Pooling/config.json").write_text(json.dumps(config))
    ids, features = encoder(base)("my parcel")
    same_ids, same = encoder(BERT, pooling=pooling)("query: my parcel")
    assert ids == same_ids
    np.testing.assert_allclose(features, same, atol=1e-5)
    assert not np.allclose(features, encoder(BERT)("query: my parcel")[1], atol=0.1)
    assert encoder(base, prefix="")("my parcel")[0] == encoder(BERT)("my parcel")[0]


def test_a_text_is_readable_if_any_token_is_known(frame):
    found = frame(["", " \n\u00a0", "my", " my 🍿"])["readable"]
    assert found == [False, False, True, True]


def test_fewer_layers_are_the_encoders_first(tmp_path):
    base = shutil.copytree(BERT, tmp_path / "base")
    described = json.loads((base / "config.json").read_bytes())
    (base / "config.json").write_text(json.dumps(described | {"num_hidden_layers": 1}))
    features = encoder(BERT, encoder_layers=1)("my parcel")[1]
    np.testing.assert_allclose(features, encoder(base)("my parcel")[1], atol=1e-6)
    with pytest.raises(zoo.ZooError, match="over the encoder's 2"):
        encoder(BERT, encoder_layers=3)


@pytest.mark.hub
@pytest.mark.parametrize(
    ("texts", "base"),
    [
        (["Where is my parcel?", "kubectl timeout staging", "SSO login loop okta"], ENGLISH_BASE),
        (["Where is my parcel?", "Wo ist mein Paket?"], MULTILINGUAL_BASE),
        (["我的包裹在哪里", "退款"], MULTILINGUAL_BASE),
        (["Где моя посылка?"], MULTILINGUAL_BASE),
    ],
)
def test_the_default_encoder_follows_the_language(texts, base, notes):
    assert choices.choose_base(texts, small=False) == base
    assert base in notes.text


def test_a_long_text_keeps_its_ends_and_the_longer_of_a_pair_gives_way():
    frame, names = framing(open_base(str(BERT))[0], 8), (BERT / "vocab.txt").read_text().split("\n")

    def read(*texts):
        framed = frame(*([text] for text in texts))
        return " ".join(names[i] for i in framed["tokens"][0]), framed["tokens_cut"][0]

    assert read("0 1 2 3 4 5") == ("[CLS] 0 1 2 3 4 5 [SEP]", 0)
    assert read("0 1 2 3 4 5 6 7 8 9") == ("[CLS] 0 1 2 7 8 9 [SEP]", 4)
    assert read("a", "0 1 2 3 4 5") == ("[CLS] a [SEP] 0 1 4 5 [SEP]", 2)
    assert read("a b c d", "0 1 2 3") == ("[CLS] a b d [SEP] 0 3 [SEP]", 3)
    assert read("", "") == ("[CLS] [SEP] [SEP]", 0)
    assert read("[SEP]")[0].count("[SEP]") == 1


def test_a_gpt2_model_is_an_encoder_with_what_it_has_learnt(trained):
    model, text = trained("gpt2"), "Version 1.3 adds"
    ids, features = encoder(model.folder.path, pooling="pooler")(text)
    (scored,) = model.score([text])
    assert len(ids) == len(scored["tokens"]) + 1
    logits = features.numpy() @ model.network.get_layer("base_embedding").table.numpy().T
    np.testing.assert_allclose(logits, model.network(np.array([ids]))[0, -1], atol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "albert"}, "is a albert model"),
        ({"hidden_act": "relu"}, "hidden_act=relu"),
        ({"num_hidden_layers": 3}, "lacks encoder/block_2"),
        ({"intermediate_size": 7}, "lacks encoder/block_0/mlp_input"),
    ],
)
def test_another_architecture_is_refused(change, message, tmp_path):
    base = shutil.copytree(BERT, tmp_path / "base")
    described = json.loads((base / "config.json").read_bytes())
    (base / "config.json").write_text(json.dumps(described | change))
    with pytest.raises(zoo.ZooError, match=message):
        encoder(base)
