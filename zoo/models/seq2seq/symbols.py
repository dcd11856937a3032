"""Space-separated symbols, such as phonemes, to ids and back."""

from collections.abc import Sequence

import numpy as np

from zoo.models.seq2seq.characters import END, FIRST_TOKEN
from zoo.runtime.backend import Array, Backend
from zoo.runtime.sequences import append


class Symbols:
    """Converts texts of space-separated symbols to ids and back."""

    def __init__(self, symbols: Sequence[str], backend: Backend) -> None:
        self.ops, self.numbers = backend.ops, backend.tokenizer("words", symbols)
        self.texts = backend.table(np.array(["", *(f" {s}" for s in ("\ufffd", *symbols))], object))

    def encode(self, text: Array) -> tuple[Array, Array]:
        """Encode [rows] texts as [rows, length] ids that close with END, and their mask."""
        symbols = self.ops.split(text)
        # An unknown symbol has the number -1, which thus becomes UNKNOWN.
        ids = symbols.with_values(self.numbers.ids(symbols.values) + FIRST_TOKEN)
        ids = append(self.ops, ids, END)
        return ids.to_tensor(END), self.ops.sequence_mask(ids.row_lengths())

    def decode(self, tokens: Array) -> Array:
        """Convert [rows, texts, steps] ids, padded with -1, to [rows, texts] strings."""
        ops = self.ops
        joined = ops.reduce_join(ops.gather(self.texts, ops.maximum(tokens, END)))
        return ops.regex_replace(joined, "^ ", "")
