"""Unicode classes, as one byte a character, so that RE2 can match on them in the graph."""

import functools
import string
import sys

import numpy as np
import regex

CODE_POINTS = sys.maxunicode + 1

# Shapes. Printable ASCII stands for itself and for the full-width forms in FULL_WIDTH.
SPACE = " "
OTHER, SYMBOL, LETTER, MARK, DIGIT, EMOJI, APOSTROPHE, WIDE_COLON, WIDE_COMMA = map(
    chr, range(1, 10)
)

# Full-width "，：？！（）" are not here: they are Chinese punctuation, and end a URL. Full-width
# digits are DIGIT, because such punctuation between them is more often part of a number.
FULL_WIDTH = string.ascii_letters + ".%@_-/+#&"

_SHAPES = {
    SYMBOL: r"[\p{P}\p{S}\p{Cc}\p{Cf}]",
    LETTER: r"[\p{L}&&[\p{Latin}\p{Greek}\p{Cyrillic}]]",
    DIGIT: r"\p{Nd}",
    EMOJI: r"[\p{Extended_Pictographic}\p{GCB=RI}]",
    MARK: r"[\p{GCB=Extend}\p{GCB=ZWJ}]",
    APOSTROPHE: "’",
    WIDE_COLON: "：",
    WIDE_COMMA: "，",
    "%": "‰",
    ":": "∶",
}

# The classes of UAX #29's grapheme rules. Later entries refine earlier ones.
_CLUSTER_CLASSES = {
    "c": r"[\p{GCB=Control}\r\n]",
    "p": r"\p{GCB=Prepend}",
    "s": r"\p{GCB=SpacingMark}",
    "e": r"\p{GCB=Extend}",
    "x": r"[\p{GCB=Extend}&&\p{InCB=Extend}]",
    "k": r"[\p{GCB=Extend}&&\p{InCB=Linker}]",
    "z": r"\p{GCB=ZWJ}",
    "C": r"\p{InCB=Consonant}",
    "P": r"\p{Extended_Pictographic}",
    "R": r"\p{GCB=RI}",
    "L": r"\p{GCB=L}",
    "V": r"\p{GCB=V}",
    "T": r"\p{GCB=T}",
    "v": r"\p{GCB=LV}",
    "t": r"\p{GCB=LVT}",
}
SYMBOLS = list((string.punctuation + SYMBOL + EMOJI + WIDE_COMMA).encode())


def code_points(text: str) -> np.ndarray:
    """Return the text's Unicode code points as an int32 array."""
    return np.frombuffer(text.encode("utf-32-le"), dtype=np.int32)


def _class_table(classes: dict[str, str], otherwise: str) -> np.ndarray:
    """Return a class byte per code point: that of the last pattern it matches, or `otherwise`."""
    everything = "".join(map(chr, range(CODE_POINTS)))
    table = np.full(CODE_POINTS, ord(otherwise), dtype=np.uint8)
    for name, pattern in classes.items():
        for run in regex.finditer(f"(?V1){pattern}+", everything):
            table[run.start() : run.end()] = ord(name)
    return table


@functools.cache
def shape_table() -> np.ndarray:
    """Return a byte per code point that gives its kind: letter, digit, symbol, space and so on."""
    table = _class_table(_SHAPES, OTHER)
    table[0x21:0x7F] = np.arange(0x21, 0x7F)
    table[code_points(FULL_WIDTH) + 0xFEE0] = code_points(FULL_WIDTH)
    # Whitespace as str.split sees it. None lies above the ideographic space.
    table[[point for point in range(0x3001) if chr(point).isspace()]] = ord(SPACE)
    return table


@functools.cache
def cluster_table() -> np.ndarray:
    """Return a byte per code point that gives its grapheme cluster class."""
    return _class_table(_CLUSTER_CLASSES, "o")
