"""Text to character ids and back. Training and the export both call this.

A source character outside the vocabulary gets the id `size + its first position in the source`,
which the network can write by copying (See et al. 2017).
"""

import numpy as np
import tensorflow as tf

from zoo.export.signatures import Tensors, graph_assert
from zoo.family import Assets
from zoo.models.seq2seq.config import MAX_SOURCE
from zoo.storage.assets import unpack
from zoo.tokenizers.lookup import Lookup

CHARACTERS = "characters.json.gz"

END = 0  # also what the decoder starts from
UNKNOWN = 1
FIRST_CHAR = 2


class Characters(tf.Module):
    """Converts text to character ids and back, with extra ids for copied unknown characters."""

    def __init__(self, assets: Assets) -> None:
        points = np.array([ord(char) for char in unpack(assets, CHARACTERS)], np.int32)
        self.size = FIRST_CHAR + len(points)
        self.ids = Lookup(points, np.arange(len(points)) + FIRST_CHAR)
        self.points = tf.Variable(np.r_[-1, 0xFFFD, points].astype(np.int32), trainable=False)

    def _encode(self, text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Return padded code points, their ids (0 if unknown) and a mask that includes END."""
        chars = tf.strings.unicode_decode(text, "UTF-8")
        points = tf.pad(chars.to_tensor(-1), [[0, 0], [0, 1]], constant_values=-1)
        ids = tf.pad(chars.with_values(self.ids(chars.values)).to_tensor(0), [[0, 0], [0, 1]])
        return points, ids, tf.sequence_mask(chars.row_lengths() + 1, tf.shape(points)[1])

    def _assign_copy_ids(self, points: tf.Tensor, ids: tf.Tensor, source: tf.Tensor) -> tf.Tensor:
        """Give each unknown character its copy id if `source` has it, and otherwise UNKNOWN."""
        same = points[:, :, None] == source[:, None, :]
        first = tf.reduce_min(tf.where(same, tf.range(tf.shape(source)[1]), MAX_SOURCE), axis=2)
        unknown = tf.where(tf.reduce_any(same, axis=2), self.size + first, UNKNOWN)
        return tf.where((ids == 0) & (points >= 0), unknown, ids)

    def source(self, text: tf.Tensor) -> Tensors:
        """Encode [rows] texts as [rows, length] code `points`, `source` ids and `source_mask`."""
        # Collapse whitespace, as training does when it cleans cells.
        text = tf.strings.strip(tf.strings.regex_replace(text, r"[\s\v\x1c-\x1f\x85\pZ]+", " "))
        graph_assert(
            tf.strings.length(text, "UTF8_CHAR") <= MAX_SOURCE,
            f"A source can have at most {MAX_SOURCE} characters.",
        )
        points, ids, mask = self._encode(text)
        return {
            "points": points,
            "source": self._assign_copy_ids(points, ids, points),
            "source_mask": mask,
        }

    def target(self, text: tf.Tensor, source: Tensors, copying: bool) -> Tensors:
        """Encode targets for teacher forcing: `previous` and `target` ids, and `target_mask`.

        Each is [rows, length]. Without `copying`, characters outside the vocabulary are UNKNOWN.
        """
        points, ids, mask = self._encode(text)
        ids = self._assign_copy_ids(points, ids, source["points"])
        if not copying:
            ids = tf.where(ids >= self.size, UNKNOWN, ids)
        previous = tf.pad(ids, [[0, 0], [1, 0]], constant_values=END)[:, :-1]
        return {"previous": previous, "target": ids, "target_mask": mask}

    def decode(self, source: Tensors, tokens: tf.Tensor) -> tf.Tensor:
        """Convert [rows, texts, steps] ids, padded with -1, to [rows, texts] strings."""
        known = tf.tile(self.points[None], [tf.shape(tokens)[0], 1])
        table = tf.concat([known, source["points"]], 1)
        points = tf.gather(table, tf.maximum(tokens, END), batch_dims=1)
        chars = tf.strings.unicode_encode(tf.reshape(tf.maximum(points, 0), [-1, 1]), "UTF-8")
        return tf.strings.reduce_join(
            tf.where(points < 0, "", tf.reshape(chars, tf.shape(points))), 2
        )
