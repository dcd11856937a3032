"""The segmenter's features, network and scoring, each against a plain calculation."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import training
import zoo
from tests.bare import bare_runs
from tests.tiny import ROOT, TINY
from training.engine.configure import read_toml
from training.tasks.segmenter import TASK
from training.tasks.segmenter.augmentation import augmented
from training.tasks.segmenter.scoring import score
from training.tasks.segmenter.word_lists import word_groups
from zoo.layers.reverse import Reverse
from zoo.models.segmenter import vocabulary as v
from zoo.models.segmenter.characters import code_points
from zoo.models.segmenter.config import SegmenterConfig
from zoo.models.segmenter.windows import windows
from zoo.models.segmenter.word_list import WordList, build_trie
from zoo.runtime import numpy_ops
from zoo.storage.assets import pack
from zoo.storage.folder import open_folder


@given(
    st.text("甲乙 ", max_size=30),
    st.dictionaries(st.text("甲乙", min_size=1, max_size=8), st.integers(1, 8), min_size=1),
)
def test_word_features_equal_a_search_for_every_word(text, bands):
    expected = np.zeros((len(text), v.SLOTS), int)
    for word, band in bands.items():
        slot = min(len(word), v.LENGTHS) - 1
        for start in (i for i in range(len(text)) if text.startswith(word, i)):
            for place in ((start, slot), (start + len(word) - 1, v.LENGTHS + slot)):
                expected[place] = max(expected[place], band * v.PARTS_OF_SPEECH + 3)
    word_list = WordList(numpy_ops, build_trie([v.WordGroup(n, 3, [w]) for w, n in bands.items()]))
    found = word_list.features(code_points(text + " ").astype(np.int64))
    np.testing.assert_equal(found[:-1], expected)


def test_an_extra_list_adds_its_new_words_on_the_main_lists_scale(tmp_path):
    lists = {
        "main.txt": "甲 1 n\n乙 9 v\n丙 81 n\n",
        "more/a.txt": "丁 \t 5000\r丙 \t 7000\r戊 \t 9000000\r",
        "more/b.txt": "己\t0\n",
        "more/LICENSE": "MIT",
    }
    (tmp_path / "more").mkdir()
    for name, content in lists.items():
        (tmp_path / name).write_text(content, encoding="utf-8")
    extras = SegmenterConfig(extra_word_lists=[tmp_path / "more"]).extra_word_lists
    groups = word_groups(tmp_path / "main.txt", extras, str)
    bands = {word: group.band for group in groups for word in group.words}
    classes = {word: group.part_of_speech for group in groups for word in group.words}
    assert bands == {"甲": 1, "乙": 2, "丙": 4, "丁": 1, "戊": 4, "己": 1}
    assert (classes["丙"], classes["丁"]) == (classes["甲"], classes["戊"])
    assert len({classes[word] for word in "甲乙丁己"}) == 4


def test_extra_lists_never_take_the_classes_of_the_main_list(tmp_path):
    (tmp_path / "main.txt").write_text("的 9 uj\n", encoding="utf-8")
    extras = [tmp_path / f"{number}.txt" for number in range(v.PARTS_OF_SPEECH)]
    for number, path in enumerate(extras):
        path.write_text(f"甲{number}\n乙{number}\n", encoding="utf-8")
    groups = word_groups(tmp_path / "main.txt", extras, str)
    assert [group.words for group in groups if group.part_of_speech == 1] == [["的"]]
    assert max(group.part_of_speech for group in groups) == v.PARTS_OF_SPEECH - 1


@pytest.mark.parametrize("runtime", ["float32", "savedmodel"])
def test_the_network_reads_across_a_space_only_beside_a_number_or_latin_word(segmenter, runtime):
    def words(*texts):
        return [w for result in segmenter.predict(texts, runtime=runtime) for w in result["words"]]

    text = "".join(TINY["segmenter"].data.read_text(encoding="utf-8").split())
    for left, right in ((text[i : i + 9], text[i + 9 : i + 18]) for i in range(0, 400, 18)):
        assert words(f"{left} {right}") == words(left, right)
        joined = " ".join(words(f"{left}3{right}"))
        assert words(f"{left} 3 {right}") == joined.replace("3", " 3 ").split()


@given(st.lists(st.integers(0, 70), max_size=5), st.integers(0, 4))
def test_window_cores_tile_the_text_with_context_around_them(lengths, margin):
    space = np.array([flag for length in lengths for flag in [False] * length + [True]], bool)
    cores = []
    for start, end, first, last in np.stack(windows(numpy_ops, space, size=12, margin=margin), 1):
        assert end - start <= 12
        assert not space[start:end].any()
        assert first - start == margin or start == 0 or space[start - 1]
        assert end - last == margin or space[end]
        cores += range(first, last)
    assert cores == list(np.flatnonzero(~space))


@pytest.mark.parametrize("architecture", ["stacked", "unstacked"])
def test_the_network_is_the_papers_and_ignores_padding(architecture):
    network = zoo.build("segmenter", architecture=architecture, units=4, word_list=None)
    layer = network.get_layer
    ids = np.array([[5, 6, 7, 8]])
    x = np.concatenate([layer("char_embedding")(ids), layer("bigram_embedding")(ids)], -1)

    def lstm(name, x):
        plain = keras.layers.LSTM(4, return_sequences=True)
        plain.build(x.shape)
        plain.set_weights(layer(name).get_weights())
        return plain(x).numpy()

    backward = lstm("backward", x[:, ::-1])[:, ::-1]
    if architecture == "stacked":
        expected = layer("tags")(lstm("forward", backward))
    else:
        expected = layer("tags")(np.concatenate([lstm("forward", x), backward], -1))
    padded = np.array([[5, 6, 7, 8, 9, 9]])
    logits = network({"chars": padded, "bigrams": padded, "mask": padded != 9})
    np.testing.assert_allclose(logits[:, :4], expected, atol=1e-6)


def test_the_convolutions_are_residual_and_ignore_padding():
    network = zoo.build("segmenter", architecture="convolutional", units=4, word_list=None)
    random, layer, ids = np.random.default_rng(0), network.get_layer, np.array([5, 6, 7, 8])
    for name in ("projection", "near_0", "near_1", "near_2"):
        layer(name).bias.assign(random.normal(size=4))
    x = np.concatenate([layer("char_embedding")(ids), layer("bigram_embedding")(ids)], -1)
    x = np.pad(layer("projection")(x), [[0, 20], [0, 0]])
    for kernel, bias in (layer(f"near_{i}").get_weights() for i in range(3)):
        wide = np.pad(x, [[1, 1], [0, 0]])
        x = x + np.maximum(sum(wide[k : k + len(x)] @ kernel[k] for k in range(3)) + bias, 0)
    for padding in (0, 1, 9):
        padded = np.array([[*ids, *[9] * padding]])
        logits = network({"chars": padded, "bigrams": padded, "mask": padded != 9})
        np.testing.assert_allclose(logits[0, :4], layer("tags")(x[:4]), atol=1e-5)


def test_reversing_has_the_values_and_the_gradient_of_tensorflows_own():
    x, lengths = tf.random.stateless_normal([3, 4, 2], [0, 0]), [4, 0, 2]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        ours = Reverse()(x, tf.sequence_mask(lengths), training=True)
        found = [ours, tf.reverse_sequence(x, lengths, 1)]
        losses = [tf.reduce_sum(y * tf.sin(x)) for y in found]
    np.testing.assert_array_equal(*found)
    np.testing.assert_allclose(*(tape.gradient(loss, x) for loss in losses), atol=1e-6)


def test_the_papers_setting_is_a_config_file():
    network = zoo.build(
        "segmenter", **read_toml(ROOT / "training/configs/segmenter-paper.toml", SegmenterConfig)
    )
    assert network.get_layer("forward").cell.kernel.shape == (256, 4 * 256)
    assert network.get_layer("forward").recurrent_dropout > 0
    assert set(network.input) == {"chars", "bigrams", "mask"}


def test_a_long_sentence_is_trained_on_whole(segmenter):
    batches = TASK().batches([("咖啡", "的", "咖啡豆") * 50], segmenter.spec, False)
    tags = [tag for _, targets, weights in batches.in_order() for tag in targets[weights > 0]]
    assert "".join("BIES"[tag] for tag in tags) == "BESBIE" * 50


def test_augmentation_inserts_tokens_but_not_where_they_could_join_a_word():
    vocabulary = v.Vocabulary({"９": "0"}, [], [])
    assets = {v.VOCABULARY: vocabulary.to_asset(), v.TRAINING_WORDS: pack(["９年"])}
    copies = augmented([("好", "年", "的")] * 1000, assets, share=0.5, seed=0)
    assert len(copies) == 500
    assert {tuple(w for w in copy if w in "好年的") for copy in copies} == {("好", "年", "的")}
    text = "\n".join(map(" ".join, copies))
    assert ("0 的" in text, "a 年" in text, "0 年" in text) == (True, True, False)


@pytest.mark.parametrize("frozen", [True, False])
def test_pretrained_vectors_are_used_frozen_or_tuned(tmp_path, frozen):
    (tmp_path / "v.txt").write_text("咖 1 -1\n龜 -1 1\n咖啡 1 -1\n", encoding="utf-8")
    tiny = TINY["segmenter"]
    with bare_runs():
        training.fit(
            "segmenter",
            train=tiny.data,
            out=tmp_path / "out",
            vectors=tmp_path / "v.txt",
            bigram_vectors=tmp_path / "v.txt",
            freeze_vectors=frozen,
            word_list=None,
            units=4,
            epochs=1,
            min_epoch_steps=1,
        )
    folder = open_folder(tmp_path / "out")
    known, weights = v.Vocabulary.from_assets(folder.spec.assets), folder.weights()
    chars = weights["char_embedding/embeddings"][v.FIRST_CHAR :]
    bigrams = weights["bigram_embedding/embeddings"][v.FIRST_BIGRAM :]
    rows = [chars[known.chars.index("咖")], bigrams[known.bigrams.index("咖啡")]]
    np.testing.assert_allclose(rows, [[0.25, -0.25]] * 2, atol=0.05)
    assert np.array_equal(rows, [[0.25, -0.25]] * 2) == frozen
    # Not in the corpus, and folded to its simplified form.
    np.testing.assert_allclose(chars[known.chars.index("龟")], [-0.25, 0.25], atol=0.01)


def test_scores_and_errors_match_a_count_by_hand():
    gold = [("研究", "生命", "的", "起源"), ("的", "的的")]
    answers = [["研究生", "命", "的", "起源"], ["的的", "的"]]
    report = score([*gold, ("新词",)], [*answers, ["新", "词"]], {"研究", "的"}, errors=True)
    assert report.values == pytest.approx(
        {
            "precision": 2 / 8,
            "recall": 2 / 7,
            "f1": 4 / 15,
            "oov_recall": 1 / 4,
            "oov_rate": 4 / 7,
            "words": 7,
        }
    )
    assert [(e["sentence"], e["gold"], e["predicted"]) for e in report.details] == [
        (1, "研究 生命", "研究生 命"),
        (2, "的 的的", "的的 的"),
        (3, "新词", "新 词"),
    ]
