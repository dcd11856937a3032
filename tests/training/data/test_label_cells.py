"""Telling one label from several in a table's cells."""

import numpy as np
import pandas as pd
import pytest

import zoo
from training.tasks.vib import TASK
from zoo.models.vib.config import VibConfig

SEVERAL = [("billing", "refund"), ("billing",), ("refund",), ()]


def labels_of(cells, **settings):
    rows = [(f"text {number}", cell) for number, cell in enumerate(cells)]
    return [each.label for each in TASK().load(rows, "utf-8", VibConfig(**settings))[0]]


@pytest.mark.parametrize("separator", [";", "; ", "|", ",", ", ", "\n", "；", "、"])
def test_joined_cells_are_several_labels(separator):
    assert labels_of([separator.join(each) for each in SEVERAL]) == SEVERAL


@pytest.mark.parametrize("kind", [list, tuple, set, np.array])
def test_lists_are_several_labels_in_python_and_as_pandas_saves_them(kind, tmp_path):
    assert labels_of(list(map(kind, SEVERAL))) == SEVERAL
    if kind in (list, np.array):
        frame = pd.DataFrame({"text": list("abcd"), "labels": list(map(kind, SEVERAL))})
        frame.to_csv(tmp_path / "data.csv", index=False)
        examples, _ = TASK().load(tmp_path / "data.csv", "utf-8", VibConfig())
        assert [each.label for each in examples] == SEVERAL


@pytest.mark.parametrize(
    "cells",
    [["Billing, refunds", "Delivery"], ["3,5", "3", "5"], ["[urgent]", "low"], ["a/b", "a", "c"]],
)
def test_a_name_or_a_number_stays_whole(cells):
    assert labels_of(cells) == cells


@pytest.mark.parametrize(
    "cells", [["billing|refund", "billing|invoice"], ["a;b", "c"], ["Card, lost", "Card, new"]]
)
def test_an_unclear_column_names_the_setting_that_settles_it(cells):
    with pytest.raises(zoo.ZooError, match="multi_label=false or multi_label=true"):
        labels_of(cells)
    assert labels_of(cells, multi_label=False) == cells
    assert len(labels_of(cells, multi_label=True)[0]) == 2


@pytest.mark.parametrize(
    "cell", ["{'1', '2'}", "[1, 2]", "{1,2}", '{"1",2}', "[1 2]", "('1', '2')", "['1' '2']"]
)
def test_other_programs_lists_are_several_labels(cell):
    assert labels_of([cell, "[]", "[3]"]) == [("1", "2"), (), ("3",)]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "3", "1,2"], "regression=true or multi_label=true"),
        (["a", "b", "a / b"], "put semicolons"),
        (["[0, 1, 1]", "[1. 0. 0.]"], "rows of 0 and 1"),
    ],
)
def test_other_unclear_columns_are_refused(cells, message):
    with pytest.raises(zoo.ZooError, match=message):
        labels_of(cells)


def test_one_multi_label_file_makes_the_others_so(tmp_path):
    (tmp_path / "a.csv").write_text('text,label\nt,x\nu,y\nv,"x, y"\n')
    (tmp_path / "b.csv").write_text('text,label\nw,"x, y"\nz,login\n')
    examples, _ = TASK().load(tmp_path, "utf-8", VibConfig())
    assert [each.label for each in examples[3:]] == [("x", "y"), ("login",)]


def test_each_of_several_labels_is_renamed_and_counted_once():
    assert labels_of(["0;1;zero"], multi_label=True, label_map={"0": "zero"}) == [("zero", "1")]
