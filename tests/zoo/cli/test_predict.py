import contextlib
import csv
import gzip
import io
import os
import pty
import select
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tiny import TINY
from tests.zoo.cli.test_cli import invoke
from zoo.family import FAMILIES, get_family
from zoo.io import files
from zoo.io.tables import read_table

ROWS = [
    ["", "Label", "Message"],
    ["007", "=1+1", "Where is my parcel?"],
    ["-1,5", "@cmd\x07", ""],
    ["12", "-2+3", 'Charged "twice";\nplease refund'],
]


@pytest.fixture
def table(tmp_path):
    with (tmp_path / "in.csv").open("w", encoding="utf-16", newline="") as file:
        csv.writer(file, delimiter=";").writerows([["Tickets of May"], *ROWS])
    return tmp_path / "in.csv"


def test_a_table_comes_back_with_answers_and_no_formula(trained, table):
    model = trained("vib")
    printed = invoke("predict", model.folder.path, "--input", table).stdout
    header, *rows = csv.reader(io.StringIO(printed), delimiter=";")
    assert header == [*ROWS[0], "predicted_label", "probability", "tokens_cut", "in_scope"]
    assert [row[:3] for row in rows] == [[a, f"'{b}", c] for a, b, c in ROWS[1:]]
    assert rows[1][3:] == ["", "", "", ""]
    for row, result in zip(rows[::2], model.predict([ROWS[1][2], ROWS[3][2]]), strict=True):
        assert row[3] == result["label"]
        whole, fraction = row[4].split(",")  # as the table writes its own numbers
        chance = result["probabilities"][row[3]]
        assert float(f"{whole}.{fraction}") == pytest.approx(chance, abs=1e-5)


def test_a_workbook_has_text_cells_and_reads_back(segmenter, table, tmp_path):
    first, second = tmp_path / "first.xlsx", tmp_path / "second.tsv"
    invoke("predict", segmenter.folder.path, "--input", table, "--output", first)
    cells = list(openpyxl.load_workbook(first).active.iter_rows(min_row=2))
    assert [(c.value, c.data_type) for c in cells[0][:2]] == [("007", "s"), ("=1+1", "s")]
    assert cells[2][0].value == 12
    assert [row["Label"] for _, row in read_table(first, "utf-8").rows] == [r[1] for r in ROWS[1:]]
    arguments = ["--input", first, "--output", second, "--column", "label"]
    invoke("predict", segmenter.folder.path, *arguments)
    assert read_table(second, "utf-8").columns == ["Label", "Message", "words", "words_2"]


@pytest.mark.parametrize("family", FAMILIES)
def test_every_task_has_the_same_columns_for_any_input(family, trained):
    model, tiny = trained(family), TINY[family]
    for name, task in get_family(family).tasks.items():
        results = model.predict([*tiny.inputs, tiny.empty], name)
        (columns,) = {tuple(task.cells(result)) for result in results}
        assert columns


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("a,b\n1,2\n", [], "give --column once"),
        ("note,b\n1,2\n", ["--column", "notes"], "Did you mean 'note'"),
        ("text,b\n1,2\n3,4,5\n6,7\n", ["--output", "out.csv"], "line 3: 3 cells"),
        ("text\n1\n", ["--output", "in.csv"], "would replace --input"),
        ("text\n1\n", ["--output", "out.xls"], "Name a table's --output"),
    ],
)
def test_a_mistake_writes_nothing(content, arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text(content)
    result = invoke("predict", "segmenter-zh", "--input", "in.csv", *arguments)
    assert message in result.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"in.csv": content}


def test_the_answers_before_a_bad_line_are_printed(segmenter, tmp_path):
    (tmp_path / "in.txt.gz").write_bytes(gzip.compress(b"a\nb\n\xff\n"))
    result = invoke("predict", segmenter.folder.path, "--input", tmp_path / "in.txt.gz")
    assert (result.exit_code, result.stdout) == (1, "a\nb\n")
    assert "line 3" in result.stderr


def test_a_pipe_is_answered_as_it_comes_and_a_terminal_sees_progress(segmenter):
    screen, terminal = pty.openpty()
    argv = [sys.executable, "-m", "zoo", "predict", segmenter.folder.path, "--input", "-"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": terminal, "bufsize": 0}

    def watch():
        with contextlib.suppress(OSError):  # which is how a terminal ends on Linux
            yield from iter(lambda: os.read(screen, 4096), b"")

    env = {**os.environ, "TERM": "xterm"}
    with ThreadPoolExecutor() as pool, subprocess.Popen(argv, env=env, **pipes) as process:
        os.close(terminal)
        shown = pool.submit(b"".join, watch())
        for line in (b"first\n", b"second\n"):
            process.stdin.write(line)
            assert select.select([process.stdout], [], [], 120)[0]
            assert process.stdout.readline() == line
        process.stdout.close()  # as `| head` does
        process.stdin.write(b"third\n")
    assert b"2 answered" in shown.result() and b"Error" not in shown.result()


@given(
    st.lists(st.text(st.characters(exclude_characters="\r\n\ufeff", codec="utf-8"), max_size=9)),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-16"]),
    st.integers(1, 9),
)
def test_lines_do_not_depend_on_where_blocks_end(tmp_path_factory, lines, end, encoding, block):
    path = tmp_path_factory.getbasetemp() / "lines.txt"
    path.write_bytes("".join(line + end for line in lines).encode(encoding))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "BLOCK_BYTES", block)
        assert list(files.read_lines(path)) == lines


def test_an_empty_continuation_is_explained_once(trained, notes):
    folder, finished = trained("lstm-lm").folder.path, TINY["lstm-lm"].data.read_text().splitlines()
    assert invoke("predict", folder, *finished[:2]).stdout == "\n\n"
    assert notes.text.count("set min_new_tokens") == 1
    assert invoke("predict", folder, finished[0], "--set", "min_new_tokens=2").stdout.strip()
    assert notes.text.count("set min_new_tokens") == 1
