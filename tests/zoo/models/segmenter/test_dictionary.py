"""Dictionary files, in the forms in which people keep them."""

import pytest

from zoo.models.segmenter.dictionary import read_dictionary

LATTE = "燕麦拿铁"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("燕麦拿铁 nz 100", [(LATTE, 100, "nz")]),
        ("燕麦拿铁 nz 100 n 5", [(LATTE, 100, "nz")]),
        ("燕麦拿铁 10 饮品", [(LATTE, 10, "饮品")]),
        ("燕麦拿铁 饮品 10", [(LATTE, 10, "饮品")]),
        ("燕麦拿铁\u300010\u3000nz", [(LATTE, 10, "nz")]),
        ("燕麦拿铁 1,280 nz", [(LATTE, 1280, "nz")]),
        ("燕麦拿铁 NOUN", [(LATTE, None, "noun")]),
        ("燕麦拿铁\t饮品", [(LATTE, None, "饮品")]),
        ("燕麦拿铁 \t 125472s", [(LATTE, 125472, "")]),
        ("燕麦拿铁\t", [(LATTE, None, "")]),
        ("\ufeff燕麦拿铁\t3?", [(LATTE, 3, "")]),
        ("燕麦拿铁,nz", [(LATTE, None, "nz")]),
        ("燕麦拿铁,,", [(LATTE, None, "")]),
        ("燕麦拿铁，10，饮品", [(LATTE, 10, "饮品")]),
        ('"燕麦拿铁";"1,280";"NZ"', [(LATTE, 1280, "nz")]),
        ('"燕麦拿铁"', [(LATTE, None, "")]),
        ("燕麦拿铁 １０ ｎｚ", [(LATTE, 10, "nz")]),
        (",燕麦拿铁,10", [(LATTE, 10, "")]),
        ("7,燕麦拿铁,10", [(LATTE, 10, "")]),
        ("１，２８０", [("１，２８０", None, "")]),
        ("iPhone15,100", [("iPhone15", 100, "")]),
        ("New York\t5", [("New York", 5, "")]),
        ("New York 5 ns", [("New York", 5, "ns")]),
        ("machine learning", [("machine learning", None, "")]),
        ("GitHub nz", [("GitHub", None, "nz")]),
        ("燕麦拿铁 drink", [(LATTE, None, "drink")]),
        ("燕麦拿铁,#DIV/0!,nz", [(LATTE, None, "nz")]),
        ("燕麦拿铁,NaN,nz", [(LATTE, None, "nz")]),
        ("维生素 C 5", [("维生素 C", 5, "")]),
        ("一不做，二不休", [("一不做，二不休", None, "")]),
        ("一不做，二不休 3 i", [("一不做，二不休", 3, "i")]),
        ("#include", [("#include", None, "")]),
        ("# 饮品", []),
        ("词语,词频,词性", []),
        ("word\tfrequency", []),
        ("词语 n", [("词语", None, "n")]),
        (",,", []),
    ],
)
def test_a_line_gives_its_word_frequency_and_tag(tmp_path, line, expected):
    (tmp_path / "terms.txt").write_text("甲\r" * 4 + f"{line}\r\n", encoding="utf-8")
    assert list(read_dictionary(tmp_path / "terms.txt"))[4:] == expected


@pytest.mark.parametrize(
    "table",
    [
        "word,freq,tag\n燕麦拿铁,10,nz\n",
        "tag,freq,word\nnz,10,燕麦拿铁\nn,3\n",
        "id;Word;note;pos;count\n0;燕麦拿铁;new;nz;10\n",
        "词性\t词语\t词频\nnz\t燕麦拿铁\t10\nn\t\t3\n",
    ],
)
@pytest.mark.parametrize("title", ["", "\n", "产品词表,,\n,,\n", "产品词表 word frequency\n"])
def test_a_header_may_name_the_columns_in_any_order_below_a_title(tmp_path, notes, table, title):
    (tmp_path / "terms.csv").write_text(title + table, encoding="utf-8-sig")
    assert list(read_dictionary(tmp_path / "terms.csv")) == [(LATTE, 10, "nz")]
    assert ("产品词表" in notes.text) == ("产品词表" in title)


@pytest.mark.parametrize(
    "lines", ["小红书\n# word freq tag\n云计算 3 n\n", "小红书,5\nword,freq\n云计算,3\n"]
)
def test_entries_above_a_comment_or_a_repeated_header_are_no_title(tmp_path, lines):
    (tmp_path / "terms.txt").write_text(lines, encoding="utf-8")
    assert [entry.word for entry in read_dictionary(tmp_path / "terms.txt")] == ["小红书", "云计算"]
