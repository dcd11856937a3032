"""jieba's interface on a Text Zoo segmenter: `import zoo.integrations.jieba as jieba`.

As in jieba, the functions are the methods of one `Tokenizer`, which is called `dt`.
"""

import logging

from zoo.integrations.jieba import posseg
from zoo.integrations.jieba.tokenizer import Tokenizer, dt

__all__ = [
    "Tokenizer",
    "add_word",
    "cut",
    "cut_for_search",
    "del_word",
    "dt",
    "initialize",
    "lcut",
    "lcut_batch",
    "lcut_for_search",
    "load_userdict",
    "posseg",
    "setLogLevel",
    "suggest_freq",
    "tokenize",
]

cut, lcut, lcut_batch, tokenize = dt.cut, dt.lcut, dt.lcut_batch, dt.tokenize
cut_for_search, lcut_for_search = dt.cut_for_search, dt.lcut_for_search
add_word, del_word, suggest_freq = dt.add_word, dt.del_word, dt.suggest_freq
load_userdict, initialize = dt.load_userdict, dt.initialize


def setLogLevel(log_level: int | str) -> None:
    """Set the level of the logger `zoo`, which reports on dictionary files."""
    logging.getLogger("zoo").setLevel(log_level)
