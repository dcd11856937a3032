"""Stop strings. `stops` is [rows, strings], padded with "", and `texts` is [rows, texts]."""

from zoo.runtime.backend import Array, Ops

_NOTHING = r"[^\x00-\x{10FFFF}]"


def cut_at_stop(ops: Ops, texts: Array, stops: Array) -> Array:
    """Return each text up to the end of its first stop string."""
    return ops.cond(
        ops.reduce_any(stops != ""), lambda: _replace(ops, texts, stops, r"\1"), lambda: texts
    )


def has_stop(ops: Ops, texts: Array, stops: Array) -> Array:
    """Say for each text whether it holds one of its row's stop strings."""
    return _replace(ops, texts, stops, "") != texts


def _replace(ops: Ops, texts: Array, stops: Array, rewrite: str) -> Array:
    """Rewrite each text that has a stop string. Group 1 is the text up to that string's end."""
    literals = ops.regex_replace(stops, "[[:punct:]]", r"\\\0")
    choices = ops.reduce_join(ops.where(literals == "", _NOTHING, literals), "|")
    patterns = "(?s)^(.*?(?:" + choices + ")).*"
    return ops.map_rows(
        lambda row, pattern: ops.regex_replace(row, pattern, rewrite), texts, patterns
    )
