"""Recognising what kind of task a set of pairs is, for the settings that the data decides."""

import re
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any

from rapidfuzz.distance import Indel

from zoo.models.seq2seq.config import Seq2SeqConfig

SAMPLE_PAIRS = 5000
MAX_SYMBOLS = 1000
MAX_SHORT_WORDS, MAX_SHORT_CHARACTERS = 3, 100  # of a target that is no free text
MIN_SIMILARITY = 0.6  # from which a longer target counts as an edited source

HANGUL = re.compile("[가-힣]")
_SENTENCE_END = re.compile(r"(?:\s.*\S[.!?]|[。！？])[\"'”’)]*(?:\[[^\[\]]*\])*\Z")


def settle(config: Seq2SeqConfig, pairs: Sequence[tuple[str, str]]) -> Seq2SeqConfig:
    """Fill in the settings that the pairs decide, and the defaults that follow from those."""
    given = config.model_dump(include=config.model_fields_set)
    filled = [pair for pair in pairs if all(map(str.strip, pair))]
    if not (sample := filled[:: len(filled) // SAMPLE_PAIRS + 1]):
        return config
    sources, targets = zip(*sample, strict=True)

    def decide(name: str, found: Any) -> bool:
        if given.get(name) is None:
            given[name] = bool(found)
        return given[name]

    # Copying needs both sides in the same characters, so asking for it rules the rest out.
    may_differ, has_symbols = not given.get("copying"), are_symbols(targets)
    is_short = has_symbols or statistics.fmean(map(_is_free_text, sources, targets)) < 0.5
    is_determined = len(set(filled)) < 2 * len({source for source, _ in filled})
    may_differ &= decide("transduction", is_short and is_determined)
    decide("target_symbols", may_differ and has_symbols)
    may_differ &= not decide("source_symbols", may_differ and are_symbols(sources))
    in_hangul = _share_in_hangul(sources) > 0.5 and not any(map(HANGUL.search, targets))
    decide("decompose_hangul", may_differ and in_hangul)
    return Seq2SeqConfig.parse(given)


def are_symbols(texts: Sequence[str]) -> bool:
    """Tell whether the texts are sequences of space-separated symbols from a small set."""
    counts = Counter(symbol for text in texts for symbol in text.split())
    total = counts.total()
    if not texts or total < 2 * len(texts) or len(counts) > min(MAX_SYMBOLS, total / 2):
        return False
    if statistics.fmean(_is_sentence(text) for text in texts) > 0.5:
        return False
    are_short = sum(len(symbol) * count for symbol, count in counts.items()) <= 3 * total
    # The share of symbols that occur once estimates how often a new text would need a new one.
    return are_short or sum(count == 1 for count in counts.values()) <= 0.01 * total


def _is_sentence(text: str) -> bool:
    return bool(_SENTENCE_END.search(text.strip()[-MAX_SHORT_CHARACTERS:]))


def _is_free_text(source: str, target: str) -> bool:
    """Tell whether a target is a sentence or a phrase, and not just an edited source."""
    is_long = len(target) > MAX_SHORT_CHARACTERS or len(target.split()) > MAX_SHORT_WORDS
    if not (is_long or _is_sentence(target)):
        return False
    return Indel.normalized_similarity(source[:1000], target[:1000]) < MIN_SIMILARITY


def _share_in_hangul(texts: Sequence[str]) -> float:
    return statistics.fmean(bool(HANGUL.search(text)) for text in texts)
