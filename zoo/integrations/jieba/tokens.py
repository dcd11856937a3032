"""Turning a segmenter's words into jieba's tokens: with whitespace, and without deleted words."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise

import regex

from zoo.models.segmenter.user_words.spellings import standard_spelling

Token = tuple[str, int, int]  # a word, its start and its end
Segment = Callable[[str, str], list[list[int]]]  # from a text and a mode to the words' spans
Deleted = Mapping[str, Sequence[int]]  # each word's parts' lengths, if the program chose them

WHITESPACE = re.compile(r"\r\n|\s")
_SMALLEST_PART = regex.compile(r"[\p{Latin}\p{Nd}][\p{Latin}\p{Nd}\p{M}]*|\X")


def with_whitespace(text: str, tokens: list[Token]) -> list[Token]:
    """Put each whitespace character before the first token that starts after it. CRLF is one."""
    spaces = [(match[0], *match.span()) for match in WHITESPACE.finditer(text)][::-1]
    if not spaces:
        return tokens
    merged = []
    for token in tokens:
        while spaces and spaces[-1][1] < token[1]:
            merged.append(spaces.pop())
        merged.append(token)
    return merged + spaces[::-1]


def without_deleted(tokens: list[Token], deleted: Deleted, segment: Segment) -> list[Token]:
    """Cut the deleted words into their parts. One that lies inside another token is left out."""
    unwanted = {token for token in tokens if standard_spelling(token[0]) in deleted}
    if not unwanted:
        return tokens
    outermost, reached = set[Token](), 0
    for token in sorted(tokens, key=lambda token: (token[1], -token[2])):
        if token[2] > reached:
            outermost.add(token)
            reached = token[2]

    @functools.cache
    def parts(word: str) -> list[str]:
        if (lengths := deleted.get(standard_spelling(word))) is None:
            return [word]
        if lengths:
            return [word[a:b] for a, b in pairwise(accumulate(lengths, initial=0))]
        found = _natural_parts(word, segment)
        return found if len(found) == 1 else [each for part in found for each in parts(part)]

    kept: list[Token] = []
    for token in tokens:
        if token not in unwanted:
            kept.append(token)
        elif token in outermost:
            pieces = parts(token[0])
            edges = pairwise(accumulate(map(len, pieces), initial=token[1]))
            kept += ((piece, *span) for piece, span in zip(pieces, edges, strict=True))
    return list(dict.fromkeys(kept))


def _natural_parts(word: str, segment: Segment) -> list[str]:
    """Cut a word as the network does or, if that keeps it whole, at the listed words inside it."""
    if len(spans := segment(word, "default")) > 1:
        return [word[start:end] for start, end in spans]
    longest = {a: b for a, b in sorted(segment(word, "search")) if b - a < len(word)}
    parts, start = [], 0
    while smallest := _SMALLEST_PART.match(word, start):
        end = longest.get(start, smallest.end())
        parts.append(word[start:end])
        start = end
    return parts
