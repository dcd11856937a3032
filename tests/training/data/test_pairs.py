import pytest

from training.data.cleaning import first_sentence, strip_citations
from training.data.readers.pairs import read_pairs
from zoo import ZooError
from zoo.models.seq2seq.config import Seq2SeqConfig

PAIRS = [("007", 'A spy, called "Bond".'), ("NA", "A gap; no more, no less.")]


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="data.csv", **settings):
        (tmp_path / name).write_bytes(content.encode())
        return read_pairs(tmp_path / name, "utf-8", Seq2SeqConfig(**settings))

    return write_and_read


@pytest.mark.parametrize(
    "content",
    [
        'title,text\n007,"A spy, called ""Bond""."\nNA,"A gap; no more, no less."\n',
        '\ufeff Text ;URL; TITLE\r\n\r\n"A spy,\ncalled ""Bond"".";u;007\r\n;;\r\n'
        '"A gap; no more, no less.";u;NA',
        'My list,\nword,gloss\n007, "A spy, called ""Bond""."\nNA,"A gap; no more, no less."',
        'title\ttext\tnote\n007\tA spy, called "Bond".\t"open\n'
        'NA\tA gap; no more, no less.\t"x" y\n',
        '{"title": "007", "text": "A spy, called \\"Bond\\".[12]"}\n\n'
        '{"title": "NA", "text": "A gap; no more, no less.", "more": [1]}',
    ],
    ids=range(5),
)
def test_a_table_as_people_save_it_gives_the_same_pairs(read, content):
    assert read(content) == PAIRS


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            'title,text\nA,"a; b\nc; d\ne; f"\nB,"g; h\ni; j"',
            [("A", "a; b c; d e; f"), ("B", "g; h i; j")],
        ),
        ('title\ttext\nA\t"Hi\nB\tho\nC\t5 ft 3"', [("A", '"Hi'), ("B", "ho"), ("C", '5 ft 3"')]),
        ('title\ttext\nA\t"one\ntwo"\nB\tho', [("A", "one two"), ("B", "ho")]),
        ("text,summary\nlong,short", [("long", "short")]),
        ("title,text\n'-ing',x = a[1]", [("'-ing'", "x = a[1]")]),
        (",\n,\n", []),
    ],
    ids=range(6),
)
def test_cells_are_not_misread(read, content, expected):
    assert read(content) == expected


def test_any_two_columns_can_be_named(read):
    assert read("a,b,c\n1,2,3\n", source_column="C", target_column="a") == [("3", "1")]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("a,b,c\n1,2,3\n", {}, "source_column and target_column. There are: 'a', 'b', 'c'"),
        ("Bo,Bo is a pilot.\nAl,Al is a cook.\n", {}, "add a header row"),
        ("cat,chat\ndog,chien\n", {}, "add a header row"),
        ("title,text\nA,one, two\nB,one, two\n", {}, "line 2: 3 cells under 2"),
        ('{"title": "a", "text": "\\ud83d"}', {}, "line 1: not one JSON value"),
        ("a,b\n1,2\n", {"source_column": "x"}, "x is not among the columns"),
        ("a,b\n1,2\n3,4,5\n", {}, "line 3: 3 cells under 2"),
        ('a,b\n1,2\n3,"4\n5,6\n', {}, "line 3: broken quoting"),
        ('{"a": 1}\n[2]\n', {}, "line 2: expected one JSON object"),
    ],
)
def test_an_unclear_table_is_refused(read, content, settings, message):
    with pytest.raises(ZooError, match=message):
        read(content, **settings)


def test_cleaning_reports_what_it_changed_and_left_out(read, notes):
    content = f"a,b\nw,One.[1] Two.\nx,\ny,{'long ' * 9}\n,z\n"
    assert read(content, first_sentence=True, max_target_length=20) == [("w", "One.")]
    for note in (
        "Removed citation marks (strip_citations) from 1 of 4 rows (line 2)",
        "Kept only the first sentence of 1 of 4 rows (line 2)",
        "an empty target, 1 of 4 rows (line 3)",
        "max_target_length=20, 1 of 4 rows (line 4)",
        "an empty source, 1 of 4 rows (line 5)",
    ):
        assert note in notes.text


@pytest.mark.parametrize(
    "sentence",
    [
        "Dr. J. R. Ames of Acme Inc. flew 3.5 km to St. Ives.",
        "Ames (b. 1901. Leeds) was a pilot.",
        'She said "Go."',
        "Yahoo! is a site.",
        "Cmdr. Cody left in 1901.",
        "वह पायलट है।",
        "It is in the U.S. state of Ohio.",
        "他是飞行员。",
    ],
)
def test_the_first_sentence_ends_where_a_reader_would_end_it(sentence):
    assert first_sentence(f"{sentence} Then more. And more.") == sentence
    assert first_sentence(sentence) == sentence


def test_only_citation_marks_are_stripped():
    text = "A [1] b[2, 3] c[citation needed] d[note 4] x[0] [sic] [1999]."
    assert strip_citations(text) == "A b c d x[0] [sic] [1999]."
