import numpy as np
import pytest

from training.data.readers.segmented import read_segmented
from training.data.readers.vectors import read_vectors
from zoo import ZooError
from zoo.io.files import read_lines
from zoo.models.segmenter.dictionary import read_dictionary

SENTENCES = [("上海", "的", "雨", "1/2"), ("中央", "电台", "说")]


@pytest.fixture
def file(tmp_path):
    def write(content, encoding="utf-8", name="data.txt"):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return tmp_path / name

    return write


def conllu(*rows):
    return "".join(
        f"{row.replace(' ', chr(9))}{chr(9) + '_' + 7 * (chr(9) + '_')}\n"
        if row[:1].isdigit()
        else f"{row}\n"
        for row in rows
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_end_only_at_line_ends(file, encoding, end):
    lines = ["上\x85海", "", "a\u2028b", "last"]
    assert list(read_lines(file(end.join(lines), encoding))) == lines
    assert list(read_lines(file(end.join(lines) + end, encoding))) == lines


@pytest.mark.parametrize("encoding", ["gb18030", "big5"])
def test_a_legacy_encoding_is_named_and_never_garbled(file, encoding):
    path = file("ok\n上海 下雨\n", encoding)
    with pytest.raises(ZooError, match=r"line 2.*--encoding"):
        list(read_lines(path))
    assert list(read_lines(path, encoding)) == ["ok", "上海 下雨"]


@pytest.mark.parametrize(
    "content",
    [
        "上海  的  雨  1/2  \r\n\r\n中央  电台  说  \r\n",
        "上海\u3000的\u3000雨\u30001/2\n中央\t电台\t说",
        "上海/ns 的/u 雨/n 1/2/m\n中央/n 电台/n 说/v\n",
        "上海_NR 的_DEG 雨_NN 1/2_CD\n中央_NN 电台_NN 说_VV\n",
        "19980101-01-001-001/m 上海/ns 的/u 雨/Ng 1/2/m\n[中央/n 电台/n]nt 说/v\n",
        conllu(
            "# text = x",
            "1 上海",
            "2 的",
            "2.1 空",
            "3 雨",
            "4 1/2",
            "",
            "1 中央",
            "2 电台",
            "3 说",
        ),
        conllu(
            "1-2 上海",
            "1 上",
            "2 海",
            "3 的",
            "4 雨",
            "5 1/2",
            "1-2 中央",
            "1 中",
            "2 央",
            "3 电台",
            "4 说",
        ),
    ],
)
def test_every_form_of_corpus_gives_the_same_sentences(file, content):
    assert read_segmented(file(content), "utf-8", "auto") == SENTENCES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("上海的雨\n中央电台说\n", "does not look segmented"),
        ("上海/的/雨\n中央/电台/说\n", "does not look segmented"),
        ("上 B\n海 E\n\n雨 S\n", "one token and its tag"),
        ("上海\tns\n的\tB-SEG\n", "one token and its tag"),
        ("上海/ns 的/u\n中央/n 电台\n", "line 2: '电台' has no /TAG"),
        (conllu("1 上海") + "2\t的\n", "line 2: expected CoNLL-U"),
    ],
)
def test_a_file_that_is_no_corpus_is_refused(file, content, message):
    with pytest.raises(ZooError, match=message):
        read_segmented(file(content), "utf-8", "auto")


def test_the_form_can_be_stated(file):
    assert read_segmented(file("TCP/IP I/O\n"), "utf-8", "words") == [("TCP/IP", "I/O")]


@pytest.mark.parametrize("header", ["", "4 2\n"])
def test_vectors_are_read_with_and_without_a_header(file, header):
    path = file(header + '的 0.5 -1 \n\u3000 1 2\n. . . 3 4\n" 5e-1 6\n')
    vectors = dict(read_vectors(path, lambda token: token != "的"))
    np.testing.assert_equal(vectors, {"\u3000": [1, 2], '"': [0.5, 6]})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a 1 2\nb 1\n", "line 2: expected 2"),
        ("a 1 2\nb nan 1\n", "line 2: expected 2 finite"),
        ("a 1,5 2,5\n", "line 1.*decimal points"),
        ("3 2\na 1 2\n", "after 1 of the 3"),
    ],
)
def test_broken_vectors_are_refused(file, content, message):
    with pytest.raises(ZooError, match=message):
        list(read_vectors(file(content), lambda token: True))


def test_dictionary_entries_may_leave_out_frequency_and_class(file):
    path = file(
        "云计算 5\n\n创新办 3 i\r\n凱特琳 nz\n台中\n"
        "C++\t9\tnz\nEdu Trust认证 2000\n1,280\n拿铁,7,n\n甲 0.5 NR\n维生素 C",
        "utf-8-sig",
    )
    assert list(read_dictionary(path)) == [
        ("云计算", 5, ""),
        ("创新办", 3, "i"),
        ("凱特琳", None, "nz"),
        ("台中", None, ""),
        ("C++", 9, "nz"),
        ("Edu Trust认证", 2000, ""),
        ("1,280", None, ""),
        ("拿铁", 7, "n"),
        ("甲", 0.5, "nr"),
        ("维生素 C", None, ""),
    ]
