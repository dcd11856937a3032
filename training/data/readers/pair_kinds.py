"""Recognising what kind of task a set of pairs is, for the settings that the data decides."""

import re
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any

import regex
from rapidfuzz.distance import Indel

from zoo.models.seq2seq.config import Seq2SeqConfig

SAMPLE_PAIRS = 5000
MAX_SYMBOLS = 1000
MAX_SYMBOL_LENGTH = 3  # on average, as of phonemes. Longer ones are words
MAX_NUMBERS = 12  # different ones among symbols, such as the tones 55 and 214
MAX_SHORT_WORDS, MAX_SHORT_CHARACTERS = 3, 100  # of a target that is no free text
MIN_SIMILARITY = 0.6  # from which a longer target counts as an edited source

HANGUL = re.compile("[가-힣]")
_NUMBER = re.compile(r"\d\d")
# About how many characters make a word in the scripts that have no spaces.
_WORD_LENGTHS = {
    regex.compile(r"\p{Han}"): 2,
    regex.compile(r"[\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"): 4,
}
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
    may_differ = not given.get("copying")
    is_short = are_symbols(targets) or statistics.fmean(map(_is_free_text, sources, targets)) < 0.5
    is_determined = len(set(filled)) < 2 * len({source for source, _ in filled})
    may_differ &= decide("transduction", is_short and is_determined)
    decide("target_symbols", may_differ and _are_closed_set(targets))
    may_differ &= not decide("source_symbols", may_differ and _are_closed_set(sources))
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
    # The share of symbols that occur once estimates how often a new text would need a new one.
    rarely_new = sum(count == 1 for count in counts.values()) <= 0.01 * total
    return rarely_new or _mean_length(texts) <= MAX_SYMBOL_LENGTH


def _are_closed_set(texts: Sequence[str]) -> bool:
    """Tell whether the texts are symbols like phonemes, and not words or numbers.

    A model of symbols can neither read nor write a new one, such as another year.
    """
    numbers = {symbol for text in texts for symbol in text.split() if _NUMBER.search(symbol)}
    is_short = _mean_length(texts) <= MAX_SYMBOL_LENGTH
    return is_short and len(numbers) <= MAX_NUMBERS and are_symbols(texts)


def _mean_length(texts: Sequence[str]) -> float:
    return statistics.fmean(len(symbol) for text in texts for symbol in text.split())


def _is_sentence(text: str) -> bool:
    return bool(_SENTENCE_END.search(text.strip()[-MAX_SHORT_CHARACTERS:]))


def _is_free_text(source: str, target: str) -> bool:
    """Tell whether a target is a sentence or a phrase, and not just an edited source."""
    is_long = len(target) > MAX_SHORT_CHARACTERS or _count_words(target) > MAX_SHORT_WORDS
    if not (is_long or _is_sentence(target)):
        return False
    return Indel.normalized_similarity(source[:1000], target[:1000]) < MIN_SIMILARITY


def _count_words(text: str) -> float:
    unspaced = sum(len(script.findall(text)) / size for script, size in _WORD_LENGTHS.items())
    return max(len(text.split()), unspaced)


def _share_in_hangul(texts: Sequence[str]) -> float:
    return statistics.fmean(bool(HANGUL.search(text)) for text in texts)
