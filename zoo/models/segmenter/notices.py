"""Other people's data in a segmenter's assets."""

from collections.abc import Iterator

from zoo.family import ModelSpec
from zoo.storage.notices import Notice
from zoo.storage.pretrained import bert_notices

JIEBA = Notice(
    "The word list is derived from the dictionary of jieba.\nhttps://github.com/fxsjy/jieba",
    "jieba.txt",
)
THUOCL = Notice(
    "The word list includes words of THUOCL, the Tsinghua Open Chinese Lexicon.\n"
    "https://github.com/thunlp/THUOCL",
    "thuocl.txt",
)
OPENCC = Notice(
    "The table of traditional and simplified characters is derived from the dictionaries of\n"
    "Open Chinese Convert (OpenCC), copyright Carbo Kuo and contributors. It was reduced to\n"
    "single characters and merged with other mappings.\nhttps://github.com/BYVoid/OpenCC",
    "opencc.txt",
)


def find_notices(spec: ModelSpec) -> Iterator[Notice]:
    """Yield the licence notices of jieba, THUOCL, OpenCC and BERT, if the model uses their data."""
    config = spec.config
    if config.word_list == "jieba":
        yield JIEBA
    if any(path.name.startswith("THUOCL") for path in config.extra_word_lists):
        yield THUOCL
    if config.fold_traditional:
        yield OPENCC
    yield from bert_notices.find_notices(spec)
