"""Text to the network's inputs. Training and the export both call this."""

import numpy as np
import tensorflow as tf

from zoo.family import Assets
from zoo.models.segmenter import vocabulary as v
from zoo.models.segmenter.characters import code_points
from zoo.models.segmenter.rules import Rules
from zoo.models.segmenter.word_list import WordList
from zoo.storage.assets import unpack
from zoo.tokenizers.lookup import SHIFT, Lookup, pack_pair


class Features(tf.Module):
    """Computes the network's character, bigram and word-list inputs from code points."""

    def __init__(self, assets: Assets) -> None:
        known = v.Vocabulary.from_assets(assets)
        self.rules = Rules()
        self.folds = Lookup(*(code_points("".join(x)) for x in (known.fold, known.fold.values())))
        chars = code_points("".join(known.chars))
        self.chars = Lookup(chars, np.arange(len(chars)) + v.FIRST_CHAR)
        left, right = code_points("".join(known.bigrams)).astype(np.int64).reshape(-1, 2).T
        self.bigrams = Lookup(left * SHIFT + right, np.arange(len(left)) + v.FIRST_BIGRAM)
        self.word_list = None
        if v.WORD_LIST in assets:
            self.word_list = WordList([v.WordGroup(*g) for g in unpack(assets, v.WORD_LIST)])

    def fold(self, points: tf.Tensor) -> tf.Tensor:
        """Replace each code point that the fold table lists with its canonical form."""
        folded = self.folds(points)
        return tf.where(folded > 0, folded, points)

    def __call__(self, points: tf.Tensor) -> dict[str, tf.Tensor]:
        """Convert [N] code points, with a space after each stretch of text, to [N, …] inputs."""
        folded = self.fold(points)
        chars = self.chars(folded)
        unknown = tf.where(self.rules.is_symbol(folded), v.UNKNOWN_SYMBOL, v.UNKNOWN_LETTER)
        following = tf.concat([folded[1:], [ord(" ")]], 0)
        inputs = {
            "chars": tf.where(chars > 0, chars, unknown),
            "bigrams": self.bigrams(pack_pair(folded, following)),
        }
        if self.word_list is not None:
            inputs["words"] = self.word_list.features(folded)
        return inputs
