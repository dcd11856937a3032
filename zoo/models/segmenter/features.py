"""Text to the network's inputs. Training and both engines call this."""

from zoo.models.segmenter.word_list import WordList
from zoo.runtime.backend import Array, Arrays, Ops
from zoo.tokenizers.lookup import SHIFT, HashTable


class Features:
    """Computes the network's character, bigram and word-list inputs, from `load_tables`."""

    def __init__(self, ops: Ops, tables: Arrays) -> None:
        self.ops, self.tables = ops, tables
        has_bigrams = any(name.startswith("bigram") for name in tables)
        self.bigrams = HashTable.from_named(tables, "bigram") if has_bigrams else None
        self.word_list = WordList(ops, tables) if "trie_entries" in tables else None

    def fold(self, points: Array) -> Array:
        """Replace each code point with its canonical form, as an int64."""
        return self.ops.cast(self.ops.gather(self.tables["folds"], points), "int64")

    def __call__(self, points: Array) -> Arrays:
        """Convert [N] code points, with a space after each stretch of text, to [N, …] inputs."""
        ops, tables, folded = self.ops, self.tables, self.fold(points)
        inputs = {"chars": ops.gather(tables["chars"], folded)}
        if self.bigrams is None:  # a base reads the characters alone
            return inputs
        pairs = folded * SHIFT + ops.concat([folded[1:], folded[-1:]])
        inputs["bigrams"] = self.bigrams.look_up(ops, pairs)
        if self.word_list is not None:
            inputs["words"] = self.word_list.features(folded)
        return inputs
