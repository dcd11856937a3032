"""Where a word boundary may not fall, and where one must, whatever the network says.

Gap i lies before character i, so N characters have N + 1 gaps.
"""

import string
from collections.abc import Iterable, Sequence

from zoo.models.segmenter import characters as ch
from zoo.runtime.backend import Array, Arrays, Ops

# Each pattern is its own pass, and the protected gaps are their union. One alternation would let
# a long failed match restart at every character, in quadratic time.
_CLUSTERS = [
    "[^c][exkzs]+",
    "p+[^c]",
    "L*(?:V+|vV*|t)T*|L+|T+",
    "RR",
    "P(?:[exk]*zP)+",
    "k[xkz]*C",
]

_LETTER = f"A-Za-z{ch.LETTER}"
_DIGIT = f"0-9{ch.DIGIT}"
_PART = f"[{_LETTER}{_DIGIT}][{_LETTER}{_DIGIT}{ch.MARK}]*"
_JOINER = f"[-'{ch.APOSTROPHE}._&]"
# A joiner counts after a letter only: "COVID-19" is one word, and "3-5" is the network's to decide.
_WORD = f"(?:(?:{_PART})?[{_LETTER}]{ch.MARK}*{_JOINER})*{_PART}"
_NUMBER = f"[{_DIGIT}]+(?:[.:/][{_DIGIT}]+)*%?"
_THOUSANDS = f"([{_DIGIT}]+(?:,[{_DIGIT}]{{3}})+)([^{_DIGIT}])"
_PROGRAMMING_NAME = r"[A-Za-z]\+\+|\b[A-Za-z]#|\B\.(?i:net)\b"

# A full-width comma or colon is mostly punctuation. It belongs to a number only if the whole run of
# digits around it has a number's form, which "98，99，100" and "iPhone15，128G" have not.
# Each pair has the pattern of a run, and that of a number.
_WIDE_NUMBERS = [
    (
        rf"[{_LETTER}{_DIGIT}]+(?:[.:/{ch.WIDE_COLON}{ch.WIDE_COMMA}][{_DIGIT}]+)+",
        rf"(?:{ch.DIGIT}{{1,3}}|[0-9]{{1,2}})(?:{ch.WIDE_COMMA}[{_DIGIT}]{{3}})+(?:\.[{_DIGIT}]+)?",
    ),
    (
        rf"[{_LETTER}{_DIGIT}]+(?:[.:{ch.WIDE_COLON}][{_DIGIT}]+)+%?",
        rf"[{_DIGIT}]{{1,2}}(?:{ch.WIDE_COLON}[{_DIGIT}]{{2}})+(?:\.[{_DIGIT}]+)?"
        rf"|{ch.DIGIT}{{1,2}}{ch.WIDE_COLON}{ch.DIGIT}",
    ),
]

_NAME = f"[-{_LETTER}{_DIGIT}]+"
_EMAIL = rf"[-{_LETTER}{_DIGIT}_%+][-{_LETTER}{_DIGIT}._%+]*@{_NAME}(?:\.{_NAME})+"
_URL_END = f"-{_LETTER}{_DIGIT}_~/#@$&*+=%"
_URL_INNER = f"[{_URL_END}.,:;?!'|]"
_BRACKETED = rf"\({_URL_INNER}*\)|\[{_URL_INNER}*\]"
_URL_START = rf"[A-Za-z][A-Za-z0-9+]*[:{ch.WIDE_COLON}]//|(?i:www)\.|(?:{_NAME}\.)+[A-Za-z]{{2,}}/"
_URL = f"(?:{_URL_START})(?:{_URL_INNER}|{_BRACKETED})*(?:[{_URL_END}]|{_BRACKETED})"

# Every match of the patterns above has one of these shapes or cluster classes.
_MATCHED_SHAPES = string.ascii_letters + string.digits + ch.LETTER + ch.DIGIT + ch.EMOJI + "@"
_MATCHED_CLUSTERS = "exkzspLVTvtR"

Spans = tuple[Array, Array]


class Rules:
    """Finds forbidden and forced word boundaries around URLs, numbers, Latin words and the like."""

    def __init__(self, ops: Ops, tables: Arrays) -> None:
        self.ops, self.shapes, self.clusters = ops, tables["shapes"], tables["clusters"]

    def __call__(self, points: Array) -> tuple[Array, Array, Array]:
        """Return which of [N] code points are spaces, and which N + 1 gaps may and must be cut."""
        ops, shapes = self.ops, self.ops.gather(self.shapes, points)
        is_space = shapes == ord(ch.SPACE)
        by_space, gaps = gaps_beside(ops, is_space), ops.size(points) + 1
        shape_text = ops.ascii_text(shapes)
        cluster_text = ops.ascii_text(ops.gather(self.clusters, points))
        no_spans = (ops.fill([0], 0),) * 2

        def find(text: Array, needs: str, *patterns: str) -> Spans:
            """Find all patterns, whose every match has one of the characters in `needs`."""
            return ops.cond(
                ops.has_any(text, needs),
                lambda: concat_spans(ops, (ops.find_spans(text, each) for each in patterns)),
                lambda: no_spans,
            )

        def find_wide_numbers() -> Spans:
            found = []
            for run, number in _WIDE_NUMBERS:
                runs: Spans = ops.find_spans(shape_text, run)
                in_run = gaps_inside(ops, *runs, gaps)
                starts, ends = ops.find_spans(shape_text, number)
                whole = ~(ops.gather(in_run, starts) | ops.gather(in_run, ends))
                found.append((starts[whole], ends[whole]))
            return concat_spans(ops, found)

        def apply_patterns() -> tuple[Array, Array]:
            alone = [
                find(shape_text, "/.", _URL),
                find(shape_text, "@", _EMAIL),
                find(shape_text, "+#.", _PROGRAMMING_NAME),
                find(shape_text, ch.EMOJI, f"{ch.EMOJI}{ch.MARK}*"),
            ]
            digit = (shapes == ord(ch.DIGIT)) | ((shapes >= ord("0")) & (shapes <= ord("9")))
            between_digits = ops.ascii_text(shapes[1:-1][digit[:-2] & digit[2:]])
            whole = [
                find(shape_text, _MATCHED_SHAPES, _WORD),
                find(shape_text, ".:/%", _NUMBER),  # `_WORD` matches a plain run of digits
                find(shape_text, ",", _THOUSANDS),
                ops.cond(
                    ops.has_any(between_digits, ch.WIDE_COMMA + ch.WIDE_COLON),
                    find_wide_numbers,
                    lambda: no_spans,
                ),
                find(cluster_text, _MATCHED_CLUSTERS, *_CLUSTERS),
            ]
            allowed = by_space | ~gaps_inside(ops, *concat_spans(ops, alone + whole), gaps)
            edges = positions_to_mask(ops, ops.concat(concat_spans(ops, alone)), gaps)
            return allowed, by_space | (allowed & edges)

        allowed, required = ops.cond(
            ops.has_any(shape_text, _MATCHED_SHAPES) | ops.has_any(cluster_text, _MATCHED_CLUSTERS),
            apply_patterns,
            lambda: (by_space | True, by_space),
        )
        pair = points // 2  # a closing bracket's code point follows the opening one's
        by_bracket = gaps_beside(ops, (pair == ord("（") // 2) | (pair == ord("【") // 2))
        return is_space, allowed, required | (allowed & by_bracket)


def gaps_beside(ops: Ops, chars: Array) -> Array:
    """Return the [N + 1] mask of gaps that touch a character in the [N] mask, or a text's end."""
    padded = ops.concat([[True], chars, [True]])
    return padded[:-1] | padded[1:]


def positions_to_mask(ops: Ops, positions: Array, size: Array) -> Array:
    """Return a [size] mask that is true at `positions`."""
    return ops.bincount(positions, size) > 0


def gaps_inside(ops: Ops, starts: Array, ends: Array, gaps: Array) -> Array:
    """Return a [gaps] mask of the gaps that lie strictly inside one of the spans."""
    return ops.cumsum(ops.bincount(starts + 1, gaps) - ops.bincount(ends, gaps)) > 0


def concat_spans(ops: Ops, spans: Iterable[Sequence[Array]]) -> Spans:
    """Put several sets of spans together, in their order."""
    starts, ends = zip(*spans, strict=True)
    return ops.concat(starts), ops.concat(ends)
