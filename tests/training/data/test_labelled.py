"""Labelled tables, their labels and their split."""

from collections import Counter

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from training.data.readers.labelled import Labelled
from training.tasks.vib import TASK
from training.tasks.vib.labels import is_regression, learn_labels, stratified_split, targets
from zoo import ZooError
from zoo.models.vib.config import VibConfig
from zoo.models.vib.labels import Labels


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.tsv", **settings):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return TASK().load(tmp_path / name, "utf-8", VibConfig(**settings))[0]

    return read


def labelled(*labels):
    return [Labelled(f"text {index}", None, label) for index, label in enumerate(labels)]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('sentence\tlabel\n"a\t0', ('"a', None, "0")),
        ("index\tsentence1\tsentence2\tlabel\n0\ta\tb\tNA", ("a", "b", "NA")),
        ("\ufeffQuality\t#1 ID\t#2 ID\t#1 String\t#2 String\n1\t7\t8\ta\tb", ("a", "b", "1")),
        ("index\tgenre\tsentence1\tsentence2\tscore\n0\tx\ta\tb\t2.500", ("a", "b", "2.500")),
        ("id\tqid1\tquestion1\tquestion2\tis_duplicate\n0\t1\ta\tb\t0", ("a", "b", "0")),
        ("index\tquestion\tsentence\tlabel\n0\ta\tb\t007", ("a", "b", "007")),
        ("sentence1\tsentence2\tgold_label\nc\td\t-\na\tb\tNone", ("a", "b", "None")),
        ("gj04\t0\t*\tThey drank the pub.", ("They drank the pub.", None, "0")),
        ("Ticket \t CATEGORY\na\t x ", ("a", None, "x")),
        ("Survey\tMarch 2024\ntext\tlabel\tid\na\tx\t1", ("a", None, "x")),
        ('{"text": "a", "label": ["x"]}\n{"text": "b", "label": []}', ("a", None, "x")),
        ("Team\tText\nx\ta", ("a", None, "x")),
    ],
)
def test_obvious_columns_are_found(read, content, expected):
    assert read(content) == [expected]


def test_a_table_with_classes_and_scores_gives_the_kind_that_is_wanted(read):
    content = "sentence_A\tsentence_B\trelatedness_score\tentailment_judgment\na\tb\t3.3\tNEUTRAL"
    assert read(content)[0].label == "NEUTRAL"
    assert read(content, regression=True)[0].label == "3.3"
    assert read("text\tlabel\tscore\na\t0.5\t9", regression=True)[0].label == "0.5"


def test_other_columns_are_listed_and_can_be_named(read):
    content = "one,two,three\na,b,c"
    with pytest.raises(ZooError, match=r"text_column, label_column .* pair_column.*'one', 'two'"):
        read(content, "data.csv")
    names = {"text_column": "Three", "pair_column": "one", "label_column": "two"}
    assert read(content, "data.csv", **names) == [("c", "a", "b")]
    with pytest.raises(ZooError, match="label_column=four is not among"):
        read(content, "data.csv", label_column="four")


def test_json_labels_are_text_and_can_be_renamed(read):
    content = '{"text": "a", "label": 0}\n{"text": "b", "label": true}'
    found = read(content, "data.jsonl", label_map={"0": "neg"})
    assert [example.label for example in found] == ["neg", "true"]


def test_rows_without_a_label_are_reported(read, notes):
    assert len(read("text,label\na,x\nb,\n,y", "data.csv")) == 1
    assert "an empty label, 1 of 3 rows (line 3)" in notes.text
    assert "an empty text, 1 of 3 rows (line 4)" in notes.text


def test_a_workbook_reads_as_it_looks(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Tickets")
    for row in (
        ["Our tickets"],
        [],
        ["Text", "Label"],
        ["a\nb", 1],
        [],
        [12, 7],
        ["c", True],
        ["d", "#N/A"],
    ):
        sheet.append(row)
    sheet["B6"].number_format = "000"
    book.save(tmp_path / "data.xlsx")
    found, _ = TASK().load(tmp_path / "data.xlsx", "utf-8", VibConfig())
    assert found == [("a\nb", None, "1"), ("12", None, "007"), ("c", None, "TRUE")]
    (tmp_path / "data.xlsx").write_text("text,label")
    with pytest.raises(ZooError, match="as a workbook"):
        TASK().load(tmp_path / "data.xlsx", "utf-8", VibConfig())


def test_examples_can_come_from_python():
    frame = pd.DataFrame({"text": ["a", "b", "c"], "label": pd.array([1, None, 0], "Int64")})
    expected = [("a", None, "1"), ("c", None, "0")]
    rows = [{"id": 7, "text": b"a", "label": 1}, {"id": 8, "text": "b"}, {"text": "c", "label": 0}]
    for data in (frame, rows, [("a", np.int64(1)), ("c", 0)]):
        assert TASK().load(data, "utf-8", VibConfig())[0] == expected


@pytest.mark.parametrize(
    ("labels", "expected"),
    [(["1", "5"], False), (["1.0", "0.0"], False), (["1", "2,5"], True), (["a", "b", ".5"], False)],
)
def test_only_fractions_mean_regression(labels, expected):
    assert is_regression(labelled(*labels), VibConfig()) is expected
    assert is_regression(labelled(*labels), VibConfig(regression=True))


def test_a_word_among_scores_is_an_error():
    examples = labelled("1.5", "2", "n/a")
    with pytest.raises(ZooError, match="'n/a', of 'text 2', is not a number"):
        learn_labels(examples, is_regression(examples, VibConfig()), None)


def test_a_comma_that_may_mark_thousands_is_an_error():
    with pytest.raises(ZooError, match="thousands or decimals"):
        learn_labels(labelled("950", "1,200"), True, None)
    assert learn_labels(labelled("0,500", "1,500"), True, None).mean == 1


def test_a_first_regressors_scale_stays_only_if_it_fits():
    known = Labels([], 2.5, 1.0)
    assert learn_labels(labelled("1", "3"), True, known) == known
    assert learn_labels(labelled("1000", "3000"), True, known) == ([], 2000, 1000)


def test_spellings_of_a_label_are_one_class_under_the_commonest():
    examples = labelled("spam", "Spam", "Spam", "7", "007")
    labels = learn_labels(examples, False, None)
    assert labels.classes == ["007", "7", "Spam"]
    assert targets(examples, labels).tolist() == [2, 2, 2, 1, 0]


def test_a_first_models_classes_stay_only_if_the_data_shares_one():
    known = Labels(["neg", "pos"])
    assert learn_labels(labelled("POS", "meh"), False, known).classes == ["meh", "neg", "pos"]
    assert learn_labels(labelled("a", "b"), False, known).classes == ["a", "b"]


@given(
    sizes=st.lists(st.just(1) | st.integers(1, 40), min_size=2, max_size=30),
    seed=st.integers(0, 99),
)
def test_a_split_keeps_each_classes_share_and_trains_on_every_class(sizes, seed):
    examples = labelled(*(f"c{i}" for i, size in enumerate([*sizes, 10]) for _ in range(size)))
    train, held = stratified_split(examples * 2, VibConfig(seed=seed, valid_share=0.2))
    assert sorted(train + held) == sorted(examples * 2) and not set(train) & set(held)
    counts = Counter(example.label for example in set(held))
    for index, size in enumerate(sizes):
        assert counts[f"c{index}"] < size and abs(counts[f"c{index}"] - 0.2 * size) < 2
