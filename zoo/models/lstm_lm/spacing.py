"""Restoring the spaces between WikiText's tokens, which do not record them."""

import re
from collections.abc import Sequence

import numpy as np

from zoo.runtime.backend import Array, Backend

QUOTATION_TOKENS = 64  # a single quotation mark further back than this counts as closed

_OPENING = re.compile(r"[(\[{$£€/]|@[-,.]@")
_CLOSING = re.compile(r"[)\]}.,;:!?%/…]|\.\.\.|['’][^\W\d]+|n't")
_PLURAL = re.compile(r"(?!(?:as|is|was|has|his|its|this|says|means)$)\w+s", re.IGNORECASE)


def spaced_word(token: str) -> bytes:
    """Return a word's bytes, with a leading space unless it always attaches to the word before."""
    if re.fullmatch("@[-,.]@", token):
        return token[1].encode()
    return (token if _CLOSING.fullmatch(token) else f" {token}").encode()


class WordSpacing:
    """Finds the words that attach to the word before because of their context."""

    def __init__(self, tokens: Sequence[str], backend: Backend) -> None:
        self.ops = backend.ops
        self.double, self.single = (tokens.index(mark) if mark in tokens else -2 for mark in "\"'")
        self.opening, self.plural = (
            backend.table(np.array([bool(pattern.fullmatch(token)) for token in tokens]))
            for pattern in (_OPENING, _PLURAL)
        )

    def joined(self, history: Array, tokens: Array) -> Array:
        """Tell which [rows, texts, steps] tokens take no space, after a [rows, length] history."""
        ops = self.ops
        recent = ops.maximum(history[:, None, -QUOTATION_TOKENS:], 0)
        known = ops.shape(recent)[2]
        text = ops.concat([ops.repeat(recent, ops.shape(tokens)[1], 1), tokens], 2)
        before, opens = text[:, :, known - 1 : -1], self._opens_single_quotation(text)
        joined = ops.gather(self.opening, before) | opens[:, :, known - 1 : -1]
        joined |= (tokens == self.single) & ~opens[:, :, known:]

        # A double quotation mark opens or closes, by how many came before it.
        earlier = ops.count_true(history == self.double, 1)
        doubles = ops.cast(tokens == self.double, "int32")
        inside = (earlier[:, None, None] + ops.cumsum(doubles, 2) - doubles) % 2 == 1
        return joined | (inside & ((tokens == self.double) | (before == self.double)))

    def _opens_single_quotation(self, text: Array) -> Array:
        """Tell which tokens of `text` are single quotation marks that open a quotation.

        The marks open and close in turn. After a plural, a mark is a possessive or a closing one,
        so the count starts again there, as it does in each line.
        """
        ops, marks = self.ops, text == self.single
        before = ops.concat([text[:, :, :1], text[:, :, :-1]], 2)
        first = ops.range(ops.shape(text)[2]) == 0
        restarts = ops.reshape(
            first | (text == 0) | (marks & ops.gather(self.plural, before)), [-1]
        )
        counts = ops.cumsum(ops.cast(ops.reshape(marks, [-1]), "int32"))
        at_restarts = ops.gather(counts, ops.true_indices(restarts))
        counts -= ops.gather(at_restarts, ops.cumsum(ops.cast(restarts, "int32")) - 1)
        return marks & (ops.reshape(counts, ops.shape(text)) % 2 == 1)
