"""Parts of speech: learning them, giving them on each engine, and passing them to a student."""

from collections import Counter

import keras
import numpy as np
import pytest
import tensorflow as tf

import training
import zoo
from tests.bare import bare_runs
from tests.tiny import TINY
from training.data.readers.segmented import make_sentence, pos_of, read_segmented
from training.tasks.segmenter import TASK
from training.tasks.segmenter.scoring import pos_f1
from zoo.models.segmenter.config import SegmenterConfig
from zoo.models.segmenter.parts_of_speech import in_tag_set_of
from zoo.models.segmenter.vocabulary import read_pos_tags
from zoo.storage.folder import open_folder

SETTINGS = {**TINY["segmenter"].settings, "fold_traditional": False}
SENTENCES = read_segmented(TINY["segmenter"].data, "utf-8", "words")
TEXTS = ["".join(sentence) for sentence in SENTENCES]


def tag_of(word):
    return "w" if not word.isalnum() else "short" if len(word) == 1 else "long"


TAGGED = [" ".join(f"{word}/{tag_of(word)}" for word in sentence) for sentence in SENTENCES]


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    out = tmp_path_factory.mktemp("pos") / "model"
    with bare_runs():
        training.fit("segmenter", train=TAGGED, valid=TAGGED, out=out, **SETTINGS)
    return zoo.load(out)


def test_the_tags_of_the_corpus_are_learnt_and_scored(tagger):
    (result,) = tagger.predict(TEXTS[:1], pos=True)
    assert result["pos"] == list(map(tag_of, SENTENCES[0]))
    assert training.evaluate(tagger, TAGGED).values["pos_f1"] > 0.95
    assert "pos_f1" not in training.evaluate(tagger, SENTENCES).values
    assert "pos_f1" not in training.evaluate(tagger, ["咖啡/NOUN 好/ADJ"]).values


@pytest.mark.parametrize("mode", ["default", "search"])
def test_a_word_gets_the_tag_that_is_likeliest_over_its_characters(tagger, mode):
    text, tags = "来一杯燕麦拿铁，咖啡豆子很好的", read_pos_tags(tagger.spec.assets)
    chances = tf.nn.softmax(tagger.network(tagger.preprocess([text]))["pos"][0]).numpy()
    (result,) = tagger.predict([text], pos=True, mode=mode, user_words=["燕麦拿铁", "很好的"])
    assert result["pos"] == [tags[chances[a:b].sum(0).argmax()] for a, b in result["spans"]]


def test_a_dictionarys_own_tag_stands_in_the_models_tag_set(tagger, tmp_path):
    (tmp_path / "terms.txt").write_text("燕麦拿铁 3 Drink\n咖啡豆\n", encoding="utf-8")
    options = {"user_dict": tmp_path / "terms.txt", "force": True, "pos": True}
    result = tagger.predict(["好", "咖啡豆和燕麥拿鐵"], **options)[1]
    assert (result["pos"][0], result["pos"][-1]) == ("long", "Drink")
    given = ["nz", "NR", "vn", "verb", "饮品"]
    expected = ["PROPN", "PROPN", "NOUN", "VERB", "饮品"]
    assert [in_tag_set_of("ADJ", tag) for tag in given] == expected
    assert [in_tag_set_of("a", tag) for tag in given] == given


def test_the_engines_agree_and_asking_for_tags_changes_no_word(tagger):
    texts = [*TINY["segmenter"].inputs, "", " ", "".join(TEXTS)]
    results = tagger.predict(texts, pos=True)
    assert results == tagger.predict(texts, pos=True, runtime="savedmodel")
    assert [len(result.pop("pos")) for result in results] == [len(r["words"]) for r in results]
    assert results == tagger.predict(texts)


def test_tags_are_shown_as_a_corpus_has_them_and_get_a_column(tagger):
    task, (result,) = tagger.spec.task(), tagger.predict(TEXTS[:1], pos=True)
    assert task.show(result) == TAGGED[0]
    assert task.cells(result)["pos"] == " ".join(map(tag_of, SENTENCES[0]))


def test_a_model_without_tags_says_so(segmenter):
    with pytest.raises(zoo.ZooError, match="no parts of speech"):
        segmenter.predict(["好"], pos=True)


def test_the_f1_needs_both_the_span_and_the_tag():
    gold = [make_sentence(["研究", "生命", "的"], "vnu"), ("无", "标记")]
    predicted = [make_sentence(["研究", "生", "命", "的"], "nnnu"), make_sentence("无标记", "nnn")]
    assert pos_f1(gold, predicted) == pytest.approx(2 * 1 / (3 + 4))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("[中央/n 电台/n]nt 1/2/m", ("n", "n", "m")),
        ("上海_NR 雨_NN", ("NR", "NN")),
        ("1\t上海\t_\tPROPN\tNNP\t_\t0\troot\t_\t_\n2\t雨\t_\t_\t_\t_\t1\tx\t_\t_", ("PROPN", "")),
    ],
)
def test_each_corpus_form_gives_its_tags(tmp_path, content, expected):
    (path := tmp_path / "corpus.txt").write_text(content, encoding="utf-8")
    (sentence,) = TASK().read_file(path, "utf-8", SegmenterConfig())
    assert pos_of(sentence) == expected
    # A run that began before tags were learnt has hashed its examples without them.
    (before,) = TASK().read_file(path, "utf-8", SegmenterConfig.from_saved({}))
    assert repr(before) == repr(tuple(sentence)) != repr(sentence)


def test_words_without_a_tag_teach_only_their_boundaries(tagger):
    sentences = [make_sentence(["咖啡", "的", "豆"], ["long", "", "w"]), ("好",)]
    ((_, targets, weights),) = TASK().batches(sentences, tagger.spec, False).in_order()
    tags = read_pos_tags(tagger.spec.assets)
    assert [tags[i] for i in targets["pos"][weights["pos"] > 0]] == ["long", "long", "w"]
    assert np.sum(weights["tags"]) == 5


@pytest.mark.parametrize(
    ("corpus", "tags", "kept"),
    [
        (SENTENCES, [], False),
        (["咖啡/long"], ["long", "short", "w"], True),
        (["好/a"], ["a"], False),
    ],
    ids=["none", "known", "others"],
)
def test_fine_tuning_keeps_replaces_or_drops_the_tags(tagger, corpus, tags, kept):
    model = training.create("segmenter", corpus, from_model=tagger.folder.path, pos=True)
    before, after = tagger.folder.weights(), {w.path: w.numpy() for w in model.network.weights}
    assert read_pos_tags(model.spec.assets) == tags
    assert np.array_equal(after["tags/kernel"], before["tags/kernel"])
    assert np.array_equal(after.get("pos/kernel"), before["pos/kernel"]) == kept


def test_your_own_keras_code_learns_tags_only_if_it_asks_for_them():
    assert training.create("segmenter", TAGGED, **SETTINGS).network.output.shape[-1] == 4
    model = training.create("segmenter", TAGGED, **SETTINGS, pos=True)
    model.network.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    history = model.network.fit(training.dataset(model, TAGGED), epochs=3, shuffle=False).history
    assert history["pos_loss"][-1] < history["pos_loss"][0]


def test_a_student_learns_its_teachers_words_and_tags(tagger, tmp_path):
    with bare_runs():
        data = {"teacher": tagger, "unlabelled": TEXTS, "valid": ["咖啡 好"]}
        training.fit("segmenter", out=tmp_path, keep_epoch="last", **data, **SETTINGS)
    student = zoo.load(tmp_path)
    pairs = zip(student.predict(TEXTS, pos=True), tagger.predict(TEXTS, pos=True), strict=True)
    assert Counter(ours == theirs for ours, theirs in pairs)[True] > 0.8 * len(TEXTS)
    assert "Distilled from" in open_folder(tmp_path).manifest.recipe
