"""Which row is the header, tables without one, and what a table keeps when it gets answers."""

import csv
import datetime
import gzip
import io
import json
import stat
import subprocess
import sys
import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.styles import PatternFill

import training
from tests.tiny import TINY
from tests.training.data.test_saved_files import TABLES, delimited, load, records, workbook, write
from tests.zoo.cli.test_cli import invoke
from zoo import ZooError
from zoo.family import FAMILIES
from zoo.io import files, sheets
from zoo.io.table_writer import table_writer
from zoo.io.tables import open_grid

NAMES = ["text", "comment", "content", "label"]
POSTS = [
    ["Post ID", "Type", "Format", "Content"],
    ["1", "post", "image", "I love it"],
    ["2", "comment", "text", "Awful film"],
    ["3", "post", "text", "So boring"],
]


@pytest.fixture
def answer(segmenter):
    def run(source, *arguments):
        result = invoke("predict", segmenter.folder.path, "--input", source, *arguments)
        assert result.exit_code == 0, result.stderr
        return list(csv.reader(io.StringIO(result.stdout)))

    return run


def saved(rows, kind, folder):
    return write(folder / f"a.{kind}", workbook(rows) if kind == "xlsx" else delimited(rows))


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_column_names_among_the_data_do_not_move_the_header(kind, answer, tmp_path):
    header, *rows = answer(saved(POSTS, kind, tmp_path))
    assert header == [*POSTS[0], "words"]
    assert [row[4] for row in rows] == [row[3] for row in POSTS[1:]]
    messages = [["id", "type", "body"], [1, "text", "See you at the gate"], [2, "image", "A cat"]]
    with pytest.raises(ZooError, match=r"text_column\. There are: 'id', 'type', 'body'"):
        load("gpt2", saved(messages, kind, tmp_path))


@given(
    width=st.integers(1, 4),
    title=st.sampled_from([[], [["Export of 3 May"]], [["Export"], []]]),
    data=st.data(),
)
def test_no_later_row_overrides_the_header(tmp_path_factory, width, title, data):
    cells = st.lists(st.sampled_from([*NAMES, "7", "So boring"]), min_size=width, max_size=width)
    header = data.draw(st.permutations(["Post ID", "Type", "Nr.", "Content"]))[:width]
    rows = data.draw(st.lists(cells, min_size=1, max_size=6))
    title = title if width > 1 else []
    path = saved([*title, header, *rows], "csv", tmp_path_factory.getbasetemp())
    try:
        grid = open_grid(path, "utf-8", NAMES)
    except ZooError as error:
        assert "could be the header" in str(error) and set(rows[0]) <= set(NAMES)
    else:
        assert (grid.columns, [row.cells for row in grid.rows()]) == (header, rows)


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["Sentiment", "March 2024"], ["text", "label"], ["a", "x"]], "line 1 and line 2"),
        ([["Export"], ["text"], ["a"]], "line 1 and line 2"),
        ([["Text"], ["id", "text"], ["1", "a"], ["2", "b"]], "If line 1 is the header"),
        ([["text", "label", ""], ["a", "x", "text"], ["b", "y", "c"]], "If line 1 is the header"),
    ],
)
def test_two_possible_headers_are_both_named(rows, message, kind, tmp_path):
    with pytest.raises(ZooError, match=message):
        load("vib", saved(rows, kind, tmp_path))


def test_every_row_gets_an_answer(answer, segmenter, tmp_path):
    path = write(tmp_path / "a.csv", 'text\nhello\ntext\n""\ncomment, please\n')
    texts = ["hello", "text", "", "comment, please"]
    assert [row[0] for row in answer(path)] == ["text", *texts]
    printed = invoke("predict", segmenter.folder.path, "--input", path, "--json").stdout
    assert list(map(json.loads, printed.splitlines())) == segmenter.predict(texts)


def test_training_says_that_it_leaves_a_repeated_header_out(tmp_path, notes):
    path = write(tmp_path / "a.csv", "text,label\na,x\n\ufefftext,label\nb,y\n")
    assert [example.text for example in load("vib", path)] == ["a", "b"]
    assert "header where it comes again (line 3)" in notes.text


@pytest.mark.parametrize("kind", ["csv", "xlsx", "frame"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_table_without_a_header_is_read_by_position(family, kind, tmp_path):
    header, *rows = TABLES[family]
    data = pd.DataFrame(rows) if kind == "frame" else saved(rows, kind, tmp_path)
    settings = {"text_column": 2} if header[0] == "id" else {}
    assert load(family, data, header=False, **settings) == load(family, records(TABLES[family]))


@pytest.mark.parametrize(
    ("family", "content", "message"),
    [
        ("gpt2", "1,a\n2,b\n", "position of text_column, from 1 to 2"),
        ("vib", "1,a,x\n2,b,y\n", "position of text_column and label_column"),
        ("vib", "ham,See you\nspam,Win now\nham,Hello\n", "Column 1 does not seem"),
        ("vib", "text,label\na,x\n", "this is a header"),
    ],
)
def test_unclear_positions_are_refused(family, content, message, tmp_path):
    with pytest.raises(ZooError, match=message):
        load(family, write(tmp_path / "a.csv", content), header=False)


def test_evaluation_takes_a_table_without_a_header(trained, tmp_path):
    frame = pd.read_csv(TINY["vib"].data)
    frame.to_csv(tmp_path / "a.csv", header=False, index=False)
    bare = training.evaluate(trained("vib"), tmp_path / "a.csv", header=False)
    assert bare.values == training.evaluate(trained("vib"), frame).values


def test_predict_takes_a_table_without_a_header(answer, segmenter, tmp_path):
    path = write(tmp_path / "a.csv", "text,1\nSo boring,2\n")
    expected = [["text", "1", "text"], ["So boring", "2", "So boring"]]
    assert answer(path, "--set", "header=false") == expected
    path = saved(POSTS[1:], "csv", tmp_path)
    arguments = ["predict", segmenter.folder.path, "--input", path, "--set", "header=false"]
    assert "position from 1 to 4" in invoke(*arguments).stderr
    assert answer(path, "--set", "header=false", "--column", "4")[0] == [*POSTS[1], "I love it"]


def test_a_dataframe_is_read_as_a_table(segmenter):
    frame = pd.DataFrame([*POSTS[1:], ["4", "post", "text", None]], columns=POSTS[0])
    texts = [*(row[3] for row in POSTS[1:]), ""]
    assert segmenter.predict(frame) == segmenter.predict(texts)
    assert segmenter.segment(frame, column="type") == segmenter.predict(list(frame["Type"]))
    with pytest.raises(ZooError, match=r"give column=.*'Post ID', 'Type'"):
        segmenter.predict(frame[["Post ID", "Type"]])


def test_a_workbook_comes_back_as_a_copy_with_answers(answer, tmp_path):
    own = [100 / 3, 1234567890.25, datetime.datetime(2024, 5, 3), True, "123", "=1+1", "#N/A"]
    book = openpyxl.Workbook()
    for row in (["Tickets"], ["text", *"abcdefg"], ["=good", *own], [], ["a\tb", *own]):
        book.active.append(row)
    book.active["A3"].data_type = "s"
    book.active["I3"].fill = book.active["K3"].fill = PatternFill("solid", "FF0000")
    book.create_sheet("Other").append(["kept"])
    book.save(source := tmp_path / "in.xlsx")
    answer(source, "--output", target := tmp_path / "out.xlsx")

    before, after = (list(openpyxl.load_workbook(p).active.values) for p in (source, target))
    assert [row[:8] for row in after] == [row[:8] for row in before]
    assert [row[8] for row in after[1:]] == ["words", "= good", None, "a b"]
    assert openpyxl.load_workbook(target).active["I3"].data_type == "s"
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target) as new:
        changed = [name for name in old.namelist() if old.read(name) != new.read(name)]
    assert changed == ["xl/worksheets/sheet1.xml"]
    assert answer(source)[1][6:8] == ["'=1+1", "#N/A"]


def test_a_csv_keeps_its_cells_and_counts_those_it_escapes(answer, tmp_path, notes):
    rows = [[" id", "text", "sum"], ["  7", " a", "1234567.89"], [" =1", "b", "-2"]]
    answered = answer(saved(rows, "csv", tmp_path))
    assert [row[:3] for row in answered] == [*rows[:2], ["' =1", "b", "-2"]]
    assert "escaped 1 cell " in notes.text
    with table_writer(tmp_path / "b.csv", ",", ".") as write_row:
        write_row([1234567.89])
    assert (tmp_path / "b.csv").read_text("utf-8-sig") == "1234567.89\n"


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_a_replaced_file_keeps_its_permissions(name, answer, tmp_path):
    (tmp_path / name).touch(0o600)
    answer(saved(POSTS, "csv", tmp_path), "--output", tmp_path / name)
    assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("family", "header"),
    [("vib", ["id", "label"]), ("vib", ["Ticket", "label"]), ("seq2seq", ["pageId", "text"])],
)
def test_ids_are_not_taken_for_texts(family, header, kind, tmp_path):
    with pytest.raises(ZooError, match="Name the columns"):
        load(family, saved([header, ["T-1", "x"], [2, "y"]], kind, tmp_path))


def test_a_run_inside_the_data_folder_is_not_data(tmp_path):
    write(tmp_path / "a.txt", "Some text.")
    for name in ("checkpoints/run.json", "log.csv", "logs/train/events"):
        write(tmp_path / "runs/mine" / name, '{"text": "output"}')
    assert load("gpt2", tmp_path) == ["Some text."]


def test_an_endless_line_is_refused_before_it_is_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE_BYTES", 100_000)
    cut_short = gzip.compress(b"short\n" * 50_000 + b"a" * 10**7)[:-9]
    with pytest.raises(ZooError, match="line 50001: the line is over the limit"):
        list(files.read_lines(write(tmp_path / "a.txt.gz", cut_short)))


def test_only_a_sheets_used_cells_are_visited(tmp_path, monkeypatch):
    book, seen = openpyxl.Workbook(), []
    for text in ("text", "a", "b"):
        book.active.append([text])
    for number in (1, 2, 3, 1_000_000):
        book.active[f"XFD{number}"].fill = PatternFill("solid", "FF0000")
    book.save(tmp_path / "a.xlsx")
    monkeypatch.setattr(sheets, "_cell_to_text", lambda cell: seen.append(cell) or cell.value)
    assert load("gpt2", tmp_path / "a.xlsx") == ["a", "b"] and len(seen) == 3
    book.active["XFD1000000"] = "stray"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(ZooError, match="column XFD and row 1,000,000"):
        load("gpt2", tmp_path / "a.xlsx")


def test_a_workbook_that_unpacks_to_far_more_than_its_size_is_refused(tmp_path):
    path = saved(POSTS, "xlsx", tmp_path)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", b" " * 25_000_000)
    with pytest.raises(ZooError, match="unpacks to over 100 times"):
        load("gpt2", path)


def test_long_cells_are_read_without_changing_the_csv_modules_limit(tmp_path):
    script = "import csv, zoo.io.tables; assert csv.field_size_limit() == 131_072"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert load("gpt2", saved([["text"], ["a" * 200_000]], "csv", tmp_path)) == ["a" * 200_000]
