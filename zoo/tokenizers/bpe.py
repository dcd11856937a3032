"""Byte-level BPE in core TensorFlow ops. Training and the export share it."""

from typing import Any

import numpy as np
import tensorflow as tf

from zoo.family import Assets
from zoo.runtime import tensorflow_ops as ops
from zoo.runtime.tensorflow_ops import true_indices
from zoo.tokenizers.added import AddedTokens
from zoo.tokenizers.bpe_splitting import word_starts
from zoo.tokenizers.bpe_vocabulary import BytePairVocabulary
from zoo.tokenizers.lookup import SHIFT, HashTable, hash_table, pack_pair

_NO_MERGE = 2**30


class BytePairTokenizer(tf.Module):
    """GPT-2's byte-level BPE tokenizer, built from a model's assets."""

    unknown_ids: tuple[int, ...] = ()  # every byte has a token

    def __init__(self, assets: Assets) -> None:
        self.vocabulary = known = BytePairVocabulary(assets)
        self.start, self.end, self.size = known.start, known.end, len(known.tokens)
        self.added = AddedTokens(known.settings.added_tokens)
        self.add_prefix_space, pairs = known.settings.add_prefix_space, known.pairs
        self.byte_ids = tf.Variable(known.byte_ids, trainable=False)
        ranks = hash_table(pairs[:, 0] * SHIFT + pairs[:, 1], np.arange(len(pairs)) + 1)
        self.ranks = [tf.Variable(each, trainable=False) for each in ranks]
        self.of_rank = tf.Variable([0, *known.merged_ids], trainable=False)
        self.token_bytes = tf.Variable(known.token_bytes, trainable=False)

    def ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Tokenise [rows] strings into ragged [rows, tokens] ids."""
        return self.tokenize(texts)[0]

    def tokenize(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
        """Return ragged [rows, tokens] ids and token strings for [rows] texts.

        A character that is split across tokens goes to the token that completes it.
        """
        if not self.added:
            return self._tokenize_with_prefix_space(texts)
        pieces = self.added.split(texts)
        ids, tokens = self._tokenize_with_prefix_space(pieces.remainder())
        count = tf.size(texts)
        return pieces.join(ids, pieces.ids, count), pieces.join(tokens, pieces.texts, count)

    def _tokenize_with_prefix_space(
        self, texts: tf.Tensor
    ) -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
        """Tokenise texts, first adding a leading space if the tokenizer asks for one.

        The space is in the first id but not in its token, so the tokens join up to the text.
        """
        if not self.add_prefix_space:
            return self._apply_bpe(texts)
        lacks = (texts != "") & (tf.strings.substr(texts, 0, 1) != " ")
        ids, tokens = self._apply_bpe(tf.where(lacks, " " + texts, texts))
        row = ids.value_rowids()
        first = tf.range(tf.size(row)) == tf.gather(ids.row_starts(), row)
        shorter = tf.strings.substr(tokens.values, tf.cast(first, tf.int32), -tf.ones_like(row))
        return ids, tokens.with_values(tf.where(tf.gather(lacks, row), shorter, tokens.values))

    def _apply_bpe(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
        """Split texts into words and merge their bytes. Return ragged ids and token strings."""
        joined = tf.strings.reduce_join(texts)
        edges = tf.pad(tf.cumsum(tf.strings.length(texts)), [[1, 0]])
        points, offsets = tf.strings.unicode_decode_with_offsets(texts, "UTF-8")
        offsets = tf.cast(offsets.values, tf.int32) + tf.gather(edges, points.value_rowids())
        starts = tf.cast(word_starts(points), tf.int32)
        words = tf.cumsum(tf.scatter_nd(offsets[:, None], starts, edges[-1:]))
        singles = tf.gather(self.byte_ids, tf.cast(tf.io.decode_raw(joined, tf.uint8), tf.int32))
        places, ids = self._merge_bytes(singles, words)

        cuts = tf.gather(offsets, tf.searchsorted(offsets, places, side="right") - 1)
        tokens = tf.strings.substr(joined, cuts, tf.concat([cuts, edges[-1:]], 0)[1:] - cuts)
        tokens = tf.strings.unicode_transcode(tokens, "UTF-8", "UTF-8")
        rows = tf.RaggedTensor.from_row_splits(ids, tf.searchsorted(places, edges), validate=False)
        return rows, rows.with_values(tokens)

    def _merge_bytes(self, ids: tf.Tensor, words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Merge [bytes] ids within their numbered `words`. Return each token's byte offset and id.

        In a round, every word makes its best merge. A word that has none leaves the loop, so one
        long word does not cost the others its many rounds.
        """

        def merge(ids: tf.Tensor, words: tf.Tensor, places: tf.Tensor, done: Any) -> Any:
            joined = words[:-1] == words[1:]
            ranks = HashTable(*self.ranks).look_up(ops, pack_pair(ops, ids[:-1], ids[1:]))
            ranks = tf.pad(tf.where(joined, ranks, 0), [[0, 1]])
            word = tf.cumsum(tf.pad(tf.cast(~joined, tf.int32), [[1, 0]]))
            best = tf.math.segment_min(tf.where(ranks > 0, ranks, _NO_MERGE), word)
            best = tf.gather(best, word)
            # In "aaaaa" every pair is the best one. Every second one merges, from the left.
            index, chosen = tf.range(tf.size(ids)), ranks == best
            run = tf.cumsum(tf.cast(~chosen, tf.int32), exclusive=True)
            chosen &= (index - tf.gather(tf.math.segment_min(index, run), run)) % 2 == 0
            ids = tf.where(chosen, tf.gather(self.of_rank, ranks), ids)
            left = tf.gather(tf.stack([places, ids], 1), true_indices(best == _NO_MERGE))
            kept = true_indices((best != _NO_MERGE) & ~tf.pad(chosen[:-1], [[1, 0]]))
            ids, words, places = (tf.gather(x, kept) for x in (ids, words, places))
            return ids, words, places, done.write(done.size(), left)

        done = tf.TensorArray(
            tf.int32, 1, dynamic_size=True, infer_shape=False, element_shape=[None, 2]
        ).write(0, tf.zeros([0, 2], tf.int32))
        *_, done = tf.while_loop(
            lambda ids, *_: tf.size(ids) > 0,
            merge,
            (ids, words, tf.range(tf.size(ids)), done),
            shape_invariants=(*[tf.TensorShape([None])] * 3, tf.TensorShape(None)),
        )
        found = tf.reshape(done.concat(), [-1, 2])
        found = tf.gather(found, tf.argsort(found[:, 0]))
        return found[:, 0], found[:, 1]

    def detokenize(self, ids: tf.Tensor) -> tf.Tensor:
        """Decode the last axis of `ids` to text, skipping -1. Stray bytes become U+FFFD."""
        parts = tf.where(ids < 0, "", tf.gather(self.token_bytes, tf.maximum(ids, 0)))
        return tf.strings.unicode_transcode(tf.strings.reduce_join(parts, -1), "UTF-8", "UTF-8")
