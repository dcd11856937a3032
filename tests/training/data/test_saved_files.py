"""Every family reads a file as people really save it, and gets the clean file's examples."""

import csv
import gzip
import io
import json

import openpyxl
import pytest
import tensorflow as tf

import training
from tests.tiny import BERT
from tests.zoo.cli.test_cli import invoke
from training.data.report import data_report
from training.tasks.base import get_training_task
from zoo import ZooError
from zoo.family import FAMILIES, get_family

TEXTS = ["Déjà vu, again", 'He said "no"; twice', "two\nlines", "NA", "007", "None left"]
TABLES = {
    "segmenter": [["id", "text"], *([str(n), f"上海 的 雨 , {n}"] for n in range(6))],
    "seq2seq": [["title", "text"], *([f"Name {n}", f"{t} and more."] for n, t in enumerate(TEXTS))],
    "lstm-lm": [["id", "text"], *([str(n), text] for n, text in enumerate(TEXTS))],
    "gpt2": [["text"], *([text] for text in TEXTS)],
    "turngpt": [
        ["dialog", "speaker", "text"],
        *([str(n // 3), "AB"[n % 2], text] for n, text in enumerate(TEXTS)),
    ],
    "vib": [["text", "label"], *zip(TEXTS, ["NA", "None", "007"] * 2, strict=True)],
}


def delimited(rows, delimiter=",", end="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=end).writerows(rows)
    return text.getvalue()


def workbook(rows):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(content)
    return content.getvalue()


def records(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


FORMS = {
    "bom.csv": lambda rows: delimited(rows, end="\r\n").encode("utf-8-sig"),
    "excel.tsv": lambda rows: delimited(rows, "\t", "\r\n").encode("utf-16"),
    "excel.txt": lambda rows: delimited([[*r, r is rows[0]] for r in rows], "\t").encode("utf-16"),
    "semicolons.CSV": lambda rows: delimited(rows, ";").encode(),
    "header.csv": lambda rows: delimited([[f" {n.upper()} " for n in rows[0]], *rows[1:]]).encode(),
    "gaps.csv": lambda rows: delimited(
        [[], *rows[:3], [""] * len(rows[0]), *rows[3:], []]
    ).encode(),
    "title.csv": lambda rows: delimited([["Export of 3 May"], [], *rows]).encode(),
    "packed.csv.gz": lambda rows: gzip.compress(delimited(rows).encode()),
    "book.xlsx": lambda rows: workbook([["Export of 3 May"], [], *rows]),
    "array.json": lambda rows: json.dumps(records(rows), indent=2).encode(),
    "lines.jsonl.gz": lambda rows: gzip.compress(
        "\n".join(map(json.dumps, records(rows))).encode()
    ),
}


def load(family, data, encoding="utf-8", **settings):
    declared = get_family(family)
    return get_training_task(declared).load(data, encoding, declared.config.parse(settings))[0]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_table_however_saved_gives_the_examples_that_its_rows_do(family, form, tmp_path):
    rows = TABLES[family]
    assert load(family, write(tmp_path / form, FORMS[form](rows))) == load(family, records(rows))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_folder_gives_its_files_in_order_without_the_litter(family, tmp_path, notes):
    header, *rows = TABLES[family]
    write(tmp_path / "part10.csv", delimited([header, *rows[3:]]))
    write(tmp_path / "part2.csv.gz", gzip.compress(delimited([header, *rows[:3]]).encode()))
    write(tmp_path / "sub/empty.csv", "")
    for name in (".DS_Store", "~$part.xlsx", "README.md"):
        write(tmp_path / name, b"\xff\x00")
    assert load(family, tmp_path) == load(family, records(TABLES[family]))
    assert "left out README.md" in notes.text and "empty.csv: no examples" in notes.text


@pytest.mark.parametrize("family", FAMILIES)
def test_tfds_names_work_wherever_a_file_does(family, tmp_path, monkeypatch):
    tfds = pytest.importorskip("tensorflow_datasets")
    rows = records(TABLES[family])

    class Made(tfds.core.GeneratorBasedBuilder):
        name, VERSION = f"made_{FAMILIES[family]}", "1.0.0"
        BUILDER_CONFIGS = [tfds.core.BuilderConfig(name=name) for name in ("other", "own")]

        def _info(self):
            features = tfds.features.FeaturesDict({key: tfds.features.Text() for key in rows[0]})
            return tfds.core.DatasetInfo(builder=self, features=features, disable_shuffling=True)

        def _split_generators(self, manager):
            return {"train": enumerate(rows[:3]), "extra": enumerate(rows)}

        def _generate_examples(self):
            raise NotImplementedError

    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    assert load(family, f"tfds:{Made.name}/own:extra") == load(family, rows)
    assert load(family, f"tfds:{Made.name}") == load(family, rows[:3])
    if family == "segmenter":
        printed = invoke("predict", "segmenter-zh", "--input", f"tfds:{Made.name}:train").stdout
        assert printed.splitlines()[:2] == ["id,text,words", '0,"上海 的 雨 , 0","上海 的 雨 , 0"']


@pytest.mark.parametrize(
    ("family", "content", "expected"),
    [
        ("gpt2", ",text\n0,hello\n1,world\n", ["hello", "world"]),
        ("gpt2", "text\nHello, world\nGood, bad\nA; b\n", ["Hello, world", "Good, bad", "A; b"]),
        ("gpt2", "Texts\nid,text\n1,a\n2,b\n", ["a", "b"]),
        ("gpt2", workbook([["text"], *([c] for c in "abc"), ["d", "remark"]]), list("abcd")),
        (
            "seq2seq",
            "en,de\nthe house.,das Haus.\ntitle,text\n",
            [("the house.", "das Haus."), ("title", "text")],
        ),
        ("seq2seq", "Glossary,March\n\ntitle,text\nAb,Cd.\n", [("Ab", "Cd.")]),
        (
            "vib",
            "Umfrage, 2024\ntext;score\ngut;1,5\nnein;2,5\nja;3,5\n",
            [("gut", None, "1,5"), ("nein", None, "2,5"), ("ja", None, "3,5")],
        ),
        (
            "gpt2",
            "text\tn\n" + "x\t1\n" * 20_000 + '"open\t1\ny\t1\nclose"\t1\n',
            ["x"] * 20_000 + ['"open', "y", 'close"'],
        ),
    ],
    ids=[
        "index",
        "commas",
        "title",
        "remark",
        "names in data",
        "wide title",
        "two separators",
        "late quotes",
    ],
)
def test_the_header_and_the_separator_are_found(family, content, expected, tmp_path):
    name = "a.xlsx" if isinstance(content, bytes) else "a.csv"
    assert load(family, write(tmp_path / name, content)) == expected


def test_a_row_may_leave_its_last_cells_out(tmp_path, notes):
    path = write(tmp_path / "a.tsv", "id\ttext\tnote\n1\ta\n2\tb\tx\n3\tc\n4\td\tx\n5\te\tx\n")
    assert load("gpt2", path) == list("abcde")
    assert "empty cells 2 of 5 rows (line 2, 4)" in notes.text


def test_bare_quotes_in_a_tsv_of_one_column(tmp_path):
    assert load("gpt2", write(tmp_path / "a.tsv", 'text\n"Hi," he said\nb\n')) == [
        '"Hi," he said',
        "b",
    ]


@pytest.mark.parametrize("separator", ",;\t")
def test_a_segmenters_table_is_not_taken_for_a_plain_corpus(separator, tmp_path):
    rows = [["id", "句子"], *TABLES["segmenter"][1:]]
    with pytest.raises(ZooError, match=r"name the column.*句子"):
        load("segmenter", write(tmp_path / "a.csv", delimited(rows, separator)))
    plain = write(tmp_path / "b.csv", "雨 , 1,000 年\n" * 3)
    assert load("segmenter", plain) == [("雨", ",", "1,000", "年")] * 3


def test_a_segmenters_examples_from_python_are_read_as_a_files_lines_are():
    assert load("segmenter", [{"text": "我/r 爱/v"}, ["你/r"]]) == [("我", "爱"), ("你",)]
    with pytest.raises(ZooError, match="does not look segmented"):
        load("segmenter", ["我爱你", "你爱我"])


@pytest.mark.parametrize("family", ["segmenter", "seq2seq", "vib"])
def test_a_data_set_of_batches_is_refused(family):
    header, *rows = TABLES[family]
    columns = dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))
    with pytest.raises(ZooError, match="unbatch"):
        load(family, tf.data.Dataset.from_tensor_slices(columns).batch(2))


def test_a_data_set_of_other_bytes_is_refused():
    with pytest.raises(ZooError, match="not UTF-8"):
        load("gpt2", tf.data.Dataset.from_tensor_slices([b"caf\xe9"]))


def test_windows_1252_needs_its_name(tmp_path):
    path = write(tmp_path / "a.csv", delimited(TABLES["vib"]).encode("cp1252"))
    with pytest.raises(ZooError, match=r"a\.csv, line 2.*--encoding"):
        load("vib", path)
    assert load("vib", path, "windows-1252")[0].text == TEXTS[0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv.gz", gzip.compress(b"text,label\n" * 99)[:-12], "cut short"),
        ("a.csv.gz", b"text,label\n", "not gzip"),
        ("a.csv", "text,label\na,b\nc,d,e\nf,g\n", r"a\.csv, line 3: 3 cells"),
        ("a.csv", 'text,label\na,b\n"c,d\nf,g\n', r"a\.csv, line 3: broken quoting"),
        ("a.csv", "text,label\na,b\nI liked it, really,\nf,g\n", "line 3: 3 cells"),
        ("a.csv", "id,text,label\n1,a,b\n2,c\nd\ne,f\n3,g,h\n4,i,j\n", "line 3: .* until line 5"),
        ("a.csv", 'text\n"Hi," he said\n', "line 2: broken quoting .the line's end"),
        ("a.json", '[\n{"text": "a"},\n{"text": }\n]', "not valid JSON.*line 3"),
        ("a.jsonl", '{"text": "a"}\n\n[1]\n', r"a\.jsonl, line 3"),
    ],
)
def test_a_broken_file_is_named_with_its_line(name, content, message, tmp_path):
    with pytest.raises(ZooError, match=message):
        load("vib", write(tmp_path / name, content))


def test_folders_named_for_labels_hold_a_text_a_file(tmp_path, notes):
    for name, text in {"pos/1": "good\r\nvery", "pos/2": " ", "neg/1": "bad", "urls": "x"}.items():
        write(tmp_path / f"{name}.txt", text)
    assert load("vib", tmp_path, label_map={"POS": "+"}) == [
        ("bad", None, "neg"),
        ("good\nvery", None, "+"),
    ]
    assert "urls.txt: left out" in notes.text and "2.txt: left out" in notes.text
    write(tmp_path / "test/pos/1.txt", "more")
    with pytest.raises(ZooError, match="folders within folders"):
        load("vib", tmp_path)


def test_a_folders_many_files_get_one_note(tmp_path, notes):
    for number in range(30):
        write(tmp_path / f"{number}.txt", f"Story {number}.")
    assert len(load("gpt2", tmp_path)) == 30
    assert len({record.message for record in notes.records}) == 2


def test_the_survey_gives_counts_lengths_balance_and_overlap(notes):
    examples = load("vib", [("x" * n, "ab"[n > 15]) for n in range(1, 21)])
    held = load("vib", [("XXX ", "b"), ("xxx", "a"), ("new", "a")])
    data_report(get_training_task(get_family("vib")), examples, held)
    for part in ("20 texts, with the labels a 15, b 5", "1 to 20, median 10, 95% at most 19"):
        assert part in notes.text
    assert "2 of 3 validation examples are also in the training data" in notes.text


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"valid": [("c", "maybe")]}, "never seen the labels 'maybe'"),
        ({"valid": [("c", "d", "no")]}, "pairs of texts and some single"),
        ({"regression": True}, "not a number"),
        ({"out": BERT / "config.json" / "run"}, "not a folder that you can write to"),
    ],
)
def test_a_mistake_shows_before_the_base_is_fetched(given, message, tmp_path):
    arguments = {"out": tmp_path / "run", "base": str(tmp_path / "no-such-base"), **given}
    with pytest.raises(ZooError, match=message):
        training.fit("vib", train=[("a", "yes"), ("b", "no"), ("c", "no")], **arguments)
    assert not (tmp_path / "run").exists()
