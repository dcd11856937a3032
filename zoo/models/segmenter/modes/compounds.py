"""Listed words and names that span several of the network's words: coarse and search mode."""

from collections.abc import Mapping

import numpy as np

from zoo.models.segmenter.joins import is_among
from zoo.models.segmenter.modes.names import find_names, name_table
from zoo.models.segmenter.rules import Spans, concat_spans, gaps_inside, positions_to_mask
from zoo.models.segmenter.trie import Trie
from zoo.models.segmenter.vocabulary import BANDS, PARTS_OF_SPEECH
from zoo.runtime.backend import Array, Backend, Ops
from zoo.storage.table_cache import Tables
from zoo.tokenizers.lookup import SHIFT, pack_pair

# A model's word list numbers its classes without naming them. A word of each, as jieba's list has
# it, tells which is which. A list that lacks these words has no class that counts. Only classes
# with many words are here, because further lists can crowd the rarest ones out.
CLASS_EXAMPLES = {
    **{"n": "电脑", "v": "认为", "a": "重要", "d": "已经", "r": "我们", "m": "一个", "q": "公斤"},
    **{"c": "但是", "p": "对于", "f": "之间", "t": "今天", "s": "国内", "b": "大型", "z": "雪白"},
    **{"nr": "毛泽东", "nrfg": "李自成", "nrt": "爱因斯坦", "ns": "北京", "nt": "国务院"},
    **{"nz": "诺贝尔奖", "vn": "研究", "an": "困难", "ad": "认真", "i": "一举两得", "l": "没想到"},
    **{"j": "政协", "mq": "这件", "y": "吗", "e": "哎", "o": "哗啦", "u": "等"},
}
# Frequency bands: from 10 in jieba's counts, where mere phrases mostly have 3, and from 730.
FREQUENT, VERY_FREQUENT = 3, 7
UNSURE = 0.9  # a boundary that is less probable does not keep two listed characters apart
_COMPLEMENTS = list(map(ord, "于为到出"))  # they end a word that is seldom two, as in 位于 and 成为
# These are often two words, as in 从 马 上 下来, so the network decides however frequent they are.
_AMBIGUOUS = (
    "马上 将来 才能 个人 把手 学会 一起 十分 中将 上将 少将 都会 人才 的话 的确 难过 起身 "
    "家人 是非 之中 中和 和会 会同 要点 打的 好在 上下 上来 上去 过去 过来"
)
_AMBIGUOUS_KEYS = [ord(word[0]) * SHIFT + ord(word[1]) for word in _AMBIGUOUS.split()]

# What an entry of the word list says about its word.
JOINS_TWO, JOINS_LONG, JOINS_SUFFIX, IS_NO_NAME, IS_FREQUENT = 1, 2, 4, 8, 16


def class_numbers(trie: Trie) -> dict[str, int]:
    """Return the number of each of jieba's classes in a model's word list, if it has them all."""
    numbers = {name: trie.entry(word) % PARTS_OF_SPEECH for name, word in CLASS_EXAMPLES.items()}
    return numbers if len(set(numbers.values()) - {0}) == len(numbers) else {}


def _entry_flags(classes: Mapping[str, int]) -> np.ndarray:
    """Return the flags of each entry, which is a frequency band and a class."""

    def columns(*names: str) -> list[int]:
        return [classes[name] for name in names if classes]

    flags = np.full((BANDS, PARTS_OF_SPEECH), IS_NO_NAME, np.int32)
    flags[:, columns("nr", "nrfg")] = 0
    flags[:, columns("m", "mq", "r", "c", "p", "nrfg")] |= JOINS_TWO
    flags[FREQUENT:, columns("d", "l", "nz", "ns")] |= JOINS_TWO
    if classes:  # the long entries of further lists, such as THUOCL's, are mostly phrases
        flags[FREQUENT:, list(classes.values())] |= JOINS_LONG
        flags[:, list(classes.values())] |= JOINS_SUFFIX
    else:
        flags |= JOINS_LONG
    flags[:, columns("nt", "nrt", "nrfg")] |= JOINS_LONG
    flags[VERY_FREQUENT:] |= IS_FREQUENT | JOINS_TWO
    return flags.ravel()


class Compounds:
    """Finds the runs of whole words that are one listed word, or a person's name."""

    def __init__(self, backend: Backend, tables: Tables) -> None:
        self.ops = backend.ops
        self.flags = backend.table(_entry_flags(class_numbers(Trie(tables))))
        self.names = backend.table(name_table())

    def __call__(
        self, folded: Array, boundaries: Array, chances: Array, listed: tuple[Array, Array, Array]
    ) -> Spans:
        """Return the spans, which may overlap.

        Args:
            folded: The [N] folded code points.
            boundaries: The [N + 1] mask of gaps between words.
            chances: The probability of a boundary in each gap.
            listed: The starts, ends and entries of the listed words, from every word's start on.
        """
        ops, (starts, ends, entries) = self.ops, listed
        is_whole = (entries > 0) & ops.gather(boundaries, starts) & ops.gather(boundaries, ends)
        starts, ends, flags = (
            starts[is_whole],
            ends[is_whole],
            ops.gather(self.flags, entries[is_whole]),
        )
        counts = ops.cumsum(ops.cast(boundaries, "int32"))
        lengths, parts = ends - starts, ops.gather(counts, ends) - ops.gather(counts, starts)
        is_compound = parts > 1

        def listed_compounds() -> Spans:
            first, last = ops.gather(folded, starts), ops.gather(folded, ends - 1)
            pairs = pack_pair(ops, first, last)
            is_usual = ((flags & JOINS_TWO) > 0) | is_among(ops, last, _COMPLEMENTS)
            is_usual |= first == ord("a")  # any Latin letter, as in T恤
            is_unsure = ops.gather(chances, starts + 1) < UNSURE
            of_two = is_unsure | (is_usual & ~is_among(ops, pairs, _AMBIGUOUS_KEYS))
            # A short word with an affix is a word. A row of longer words may be a mere phrase.
            in_halves = (parts == 2) & ops.gather(boundaries, ops.maximum(ends - 2, starts))
            has_affix = (lengths == 3) | ((lengths == 4) & ~in_halves)
            has_affix |= ops.gather(boundaries, ends - 1) & ((flags & JOINS_SUFFIX) > 0)
            of_more = has_affix | ((flags & JOINS_LONG) > 0)
            kept = is_compound & ops.where(lengths == 2, of_two, of_more)
            # A rare word gives way to a frequent one that it would cut, as 云服务 to 服务器.
            is_strong = kept & (lengths > 2) & ((flags & JOINS_LONG) > 0)
            in_strong = gaps_inside(ops, starts[is_strong], ends[is_strong], ops.size(boundaries))
            kept &= is_strong | ~ops.gather(in_strong, ends)
            return starts[kept], ends[kept]

        words = ops.cond(ops.reduce_any(is_compound), listed_compounds, lambda: (starts[:0],) * 2)
        is_common = ~is_compound & ((flags & ops.where(lengths == 1, IS_FREQUENT, IS_NO_NAME)) > 0)
        common = positions_to_mask(ops, starts[is_common], ops.size(folded))
        return concat_spans(ops, [words, find_names(ops, self.names, folded, boundaries, common)])


def in_search_order(ops: Ops, coarse_starts: Array, starts: Array, ends: Array) -> Spans:
    """Sort distinct spans as jieba does: by the coarse word that each starts in, then by length."""
    owners = ops.searchsorted(coarse_starts, starts, side="right")
    keys = ops.cast(owners, "int64") * 2**8 + ops.cast(ops.minimum(ends - starts, 255), "int64")
    keys = keys * 2**27 + ops.cast(starts, "int64")
    order = ops.argsort(keys)
    keys = ops.gather(keys, order)
    order = order[keys != ops.concat([keys[:1] - 1, keys[:-1]])]
    return ops.gather(starts, order), ops.gather(ends, order)
