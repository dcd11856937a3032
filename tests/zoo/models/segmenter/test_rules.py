"""The boundaries that the rules forbid, whatever a network says."""

from itertools import pairwise

import pytest

from zoo.models.segmenter import characters
from zoo.models.segmenter.rules import Rules
from zoo.runtime import numpy_ops


def finest_parts(text):
    tables = {"shapes": characters.shape_table(), "clusters": characters.cluster_table()}
    _, allowed, _ = Rules(numpy_ops, tables)(characters.code_points(text + "\n"))
    return [text[start:end] for start, end in pairwise(allowed[:-1].nonzero()[0])]


@pytest.mark.parametrize(
    "expected",
    [
        "用 C++ 、 C# 、 F# 、 g++ 、 Notepad++ 和 C / C++ 11",
        "用 Ｃ＋＋ 、 Ｃ＃ 、 .NET 、 ASP.NET 和 ＡＴ＆Ｔ",
        "算 a + b 、 N + 1 、 1 + + 和 # NBA # 、 # iPhone15 #",
        "共 １，２８０ 元 ， １２８，０００，５００．５ 元 ， 1，280 元",
        "在 １２：３０ 、 12：30：05 、 9：00 - 16：00 以 ３：２ 和 21∶16 胜",
        "有 1 ， 2 ， 3 和 １ ， ２ ， ３ 和 100 ， 200 ， 300 和 98 ， 99 ， 100",
        "在 2019 ， 300 人 ， ２０１９ ， ３００ 人 ， 1.5 ， 200 家 ， 1 ， 2000 家",
        "买 iPhone15 ， 128G ， 步 1 ： 3 个 ， 表 １ ： １９４９ 年 ， Q1 ： 20% ， 一 1 ： 20%",
        "见 ｗｗｗ．ａ１．ｏｒｇ／２ ， 写 ａ１＠ｂ２．ｏｒｇ",
    ],
)
def test_programming_names_and_full_width_numbers_are_whole_but_lists_are_not(expected):
    assert finest_parts(expected.replace(" ", "")) == expected.split()
