"""A word's part of speech in jieba's tag set, which is finer than the universal one."""

import functools

import regex

from zoo.family import Assets
from zoo.models.segmenter.characters import code_points
from zoo.models.segmenter.modes.compounds import class_numbers
from zoo.models.segmenter.modes.names import is_person_name
from zoo.models.segmenter.parts_of_speech import JIEBA_TAGS
from zoo.models.segmenter.tables import load_tables
from zoo.models.segmenter.trie import Trie
from zoo.models.segmenter.vocabulary import PARTS_OF_SPEECH

_NUMBER = regex.compile(r"\d[\d.,:/%，：．％]*")
_LATIN = regex.compile(r"(?=.*\p{Latin})\P{Han}+")
_LETTER = regex.compile(r"[\p{L}\p{N}]")
_PLACE = tuple("省市县区州镇乡村国岛山河江湖海路街湾港")
_ORGANISATION = ("公司", "集团", "大学", "学院", "银行", *"局部厅院会社厂队党")

# These classes hardly depend on the context, or the universal tags have no counterpart to them.
_FIXED = {"i", "l", "j", "t", "s", "nt", "m", "mq", "r", "u", "e", "o", "y"}
# UD's Chinese treebanks also use these tags for words of these classes.
_ALSO = {"ADP": ("f", "c"), "ADV": ("c",), "VERB": ("p",), "DET": ("b",)}
_PARTICLES = {"的": "uj", "了": "ul", "着": "uz", "过": "ug", "地": "uv", "得": "ud", "们": "k"}
_PARTICLES |= dict.fromkeys("啊呀吧呢吗嘛哦啦哇", "y")


class JiebaTags:
    """Combines the network's universal tag with the word's class in the model's word list.

    The list knows one class for each word. That class stands if it agrees with the network's tag,
    and otherwise the network, which has seen the context, decides.
    """

    def __init__(self, assets: Assets) -> None:
        tables = load_tables(assets)
        self._folds = tables["folds"]
        self._trie = Trie(tables) if "trie_entries" in tables else None
        numbers = class_numbers(self._trie) if self._trie else {}
        self._classes = {number: name for name, number in numbers.items()}
        self._remembered = functools.lru_cache(2**16)(self._tag)

    def __call__(self, word: str, tag: str) -> str:
        """Return jieba's tag for a word that the network tagged with `tag`, or with "" for none."""
        return self._remembered(word, tag)

    def _tag(self, word: str, tag: str) -> str:
        if not _LETTER.search(word):
            return "x"
        if _NUMBER.fullmatch(word):
            return "m"
        if _LATIN.fullmatch(word):
            return "eng"
        if tag and tag not in JIEBA_TAGS:
            return tag  # the model learnt another tag set
        folded = "".join(map(chr, self._folds[code_points(word)]))
        if folded in _PARTICLES and tag in ("PART", "AUX", "X", "SCONJ"):
            return _PARTICLES[folded]
        entry = self._trie.entry(folded) if self._trie else 0
        listed = self._classes.get(entry % PARTS_OF_SPEECH, "")
        if tag in ("", "PART"):  # in UD, any affix is a particle, as 市 is in 北京 市
            return listed or "n"
        if listed in _FIXED or listed in JIEBA_TAGS[tag] + _ALSO.get(tag, ()):
            return listed
        if tag == "NOUN" and listed in ("v", "a"):
            return f"{listed}n"
        if tag == "NOUN" and listed in ("ns", "nz") and len(word) > 3:  # as it ends in a noun
            return listed
        return _kind_of_name(folded) if tag == "PROPN" else JIEBA_TAGS[tag][0]


def _kind_of_name(folded: str) -> str:
    if len(folded) > 3 and folded.endswith(_ORGANISATION):
        return "nt"
    if is_person_name(folded):
        return "nr"
    return "ns" if folded.endswith(_PLACE) else "nz"
