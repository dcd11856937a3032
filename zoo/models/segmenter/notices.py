"""Other people's data in a segmenter's assets."""

from collections.abc import Iterator

from zoo.family import ModelSpec
from zoo.storage.notices import Notice

JIEBA = Notice(
    "The word list is derived from the dictionary of jieba.\nhttps://github.com/fxsjy/jieba",
    "jieba.txt",
)
OPENCC = Notice(
    "The table of traditional and simplified characters is derived from the dictionaries of\n"
    "Open Chinese Convert (OpenCC), copyright Carbo Kuo and contributors. It was reduced to\n"
    "single characters and merged with other mappings.\nhttps://github.com/BYVoid/OpenCC",
    "opencc.txt",
)


def find_notices(spec: ModelSpec) -> Iterator[Notice]:
    """Yield the licence notices of jieba and OpenCC, if the model uses their data."""
    config = spec.config
    if config.word_list == "jieba":
        yield JIEBA
    if config.fold_traditional:
        yield OPENCC
