import dataclasses
import textwrap

import pytest
import tensorflow_datasets as tfds

import training
import zoo
from training.data.readers.documents import read_documents, split_documents
from training.tasks.gpt2 import TASK
from zoo.models.gpt2.config import GPT2Config

PROSE = "\n\n".join(
    textwrap.fill(f"Chapter {n} goes on, as chapters do, for quite a few words more. " * 9, 72)
    for n in range(5)
)


@pytest.mark.parametrize(
    ("content", "unit", "expected"),
    [
        ("\ufeffa\x85b\r\n\r\nc\r\n", "auto", ["a\x85b", "c"]),
        ("a\nb\n \n\nc\n", "paragraph", ["a\nb", "c"]),
        ("a\nb\n\nc\n", "file", ["a\nb\n\nc"]),
        (PROSE, "auto", [PROSE]),
        ("a\n\nb\n<|endoftext|>\n\n  c\nd <|endoftext|> e", "auto", ["a\n\nb", "  c\nd", "e"]),
        ("<|startoftext|>a\r\nb<|endoftext|>\r\n<|startoftext|>c", "auto", ["a\nb", "c"]),
        ("a\nb\n<|endoftext|>\n", "auto", ["a", "b"]),
        ("a\nb<|endoftext|>c\n", "line", ["a", "b", "c"]),
        ("a\nb\nc <|endoftext|> d\ne\n", "auto", ["a", "b", "c", "d", "e"]),
        ("a\nb<|endoftext|>" * 11 + "a\nb", "auto", ["a\nb"] * 12),
    ],
    ids=[
        *("lines", "paragraphs", "file", "wrapped", "ends", "starts", "one marker"),
        *("marked lines", "a mention", "joined"),
    ],
)
def test_what_a_document_is(tmp_path, content, unit, expected):
    (tmp_path / "text.txt").write_bytes(content.encode())
    assert read_documents(tmp_path / "text.txt", "utf-8", unit, None) == expected


def test_a_tables_column(tmp_path):
    (tmp_path / "t.csv").write_text('Stars;Review\n5;"Good;\nvery"\n1;Bad\n')
    assert read_documents(tmp_path / "t.csv", "utf-8", "auto", "review") == ["Good;\nvery", "Bad"]
    with pytest.raises(zoo.ZooError, match=r"text_column.*Stars"):
        read_documents(tmp_path / "t.csv", "utf-8", "auto", None)
    rows = [{"Stars": 5, " Review": "Good"}]
    assert TASK().load(rows, "utf-8", GPT2Config(text_column="review"))[0] == ["Good"]


def test_markers_divide_cells_and_items_unless_a_run_began_without_that(tmp_path):
    texts = ["<|startoftext|>a<|endoftext|>b<|endoftext|>", "c "]
    (tmp_path / "t.csv").write_text("\n".join(["text", *texts]))
    (tmp_path / "t.txt").write_text("\n".join(texts))
    saved = GPT2Config().model_dump(exclude={"document_markers"})
    for data in (texts, {"text": texts}, tmp_path / "t.csv", tmp_path / "t.txt"):
        documents, _ = TASK().load(data, "utf-8", GPT2Config())
        assert list(map(str.strip, documents)) == ["a", "b", "c"]
        assert TASK().load(data, "utf-8", GPT2Config.from_saved(saved))[0][0] == texts[0]


def test_evaluation_takes_markers_as_boundaries_also_for_an_earlier_model(trained, monkeypatch):
    model = trained("gpt2")
    earlier = model.spec.config.model_copy(update={"document_markers": False})
    monkeypatch.setattr(model, "spec", dataclasses.replace(model.spec, config=earlier))
    marked = ["Version 1<|endoftext|>Version 2"]
    clean = training.evaluate(model, ["Version 1", "Version 2"]).values
    assert training.evaluate(model, marked).values == clean
    assert training.evaluate(model, marked, document_markers=False).values["documents"] == 1


@pytest.mark.parametrize("text", [PROSE, "Title\n" + "word " * 500, "字" * 2000], ids=range(3))
def test_one_long_document_gives_its_end_to_validation(text):
    (first,), (last,) = split_documents([text], GPT2Config(valid_share=0.2))
    assert first + last == text and 0.15 < len(last) / len(text) < 0.21


def test_json_lines_under_another_suffix(tmp_path):
    (tmp_path / "t.ndjson").write_text('{"id": 1, "text": "a\\nb"}')
    assert read_documents(tmp_path / "t.ndjson", "utf-8", "auto", None) == ["a\nb"]


class TinyReviews(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        label = tfds.features.ClassLabel(names=["neg", "pos"])
        features = tfds.features.FeaturesDict({"text": tfds.features.Text(), "label": label})
        return tfds.core.DatasetInfo(builder=self, features=features)

    def _split_generators(self, dl_manager):
        labels = {"train": 1, "test": 0, "unsupervised": -1}
        return {split: self._generate_examples(split, label) for split, label in labels.items()}

    def _generate_examples(self, split, label):
        yield from ((n, {"text": f"{split} é {n}", "label": label}) for n in range(3))


def test_a_tfds_name_stands_for_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path))

    def load(name, *splits, **settings):
        examples, names = TASK().load(name, "utf-8", GPT2Config(**settings), *splits)
        return sorted(examples), names

    texts = [f"train é {n}" for n in range(3)]
    assert load("tfds:tiny_reviews") == (texts, ["tfds:tiny_reviews:train"])
    assert len(load("tfds:tiny_reviews:unsupervised[:2]")[0]) == 2
    assert load("tfds:tiny_reviews", ["test"], text_column="label")[0] == ["neg"] * 3
    with pytest.raises(zoo.ZooError, match="It has: train, test, unsupervised"):
        load("tfds:tiny_reviews", ["validation"])
