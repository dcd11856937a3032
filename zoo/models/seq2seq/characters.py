"""Text to character ids and back. Training and both engines call this.

A source character outside the vocabulary gets the id `size + its first position in the source`,
which the network can write by copying (See et al. 2017).
"""

import numpy as np

from zoo.family import Assets
from zoo.models.seq2seq.config import MAX_SOURCE
from zoo.runtime.backend import Array, Arrays, Backend
from zoo.runtime.sequences import append
from zoo.storage.assets import unpack
from zoo.tokenizers.lookup import HashTable, hash_table

CHARACTERS = "characters.json.gz"

END = 0  # also what the decoder starts from
UNKNOWN = 1
FIRST_CHAR = 2


class Characters:
    """Converts text to character ids and back, with extra ids for copied unknown characters."""

    def __init__(self, assets: Assets, backend: Backend) -> None:
        points = np.array([ord(char) for char in unpack(assets, CHARACTERS)], np.int32)
        self.ops, self.size = backend.ops, FIRST_CHAR + len(points)
        self.ids = HashTable(
            *map(backend.table, hash_table(points, np.arange(FIRST_CHAR, self.size)))
        )
        self.points = backend.table(np.r_[-1, 0xFFFD, points].astype(np.int32))

    def _encode(self, text: Array) -> tuple[Array, Array, Array]:
        """Return padded code points, their ids (0 if unknown) and a mask that includes END."""
        ops, chars = self.ops, append(self.ops, self.ops.unicode_decode(text), -1)
        ids = chars.with_values(self.ids.look_up(ops, ops.cast(chars.values, "int64")))
        return chars.to_tensor(-1), ids.to_tensor(0), ops.sequence_mask(chars.row_lengths())

    def _assign_copy_ids(self, points: Array, ids: Array, source: Array) -> Array:
        """Give each unknown character its copy id if `source` has it, and otherwise UNKNOWN."""
        ops, same = self.ops, points[:, :, None] == source[:, None, :]
        first = ops.count_true(ops.cumsum(ops.cast(same, "int32"), 2) == 0, 2)
        unknown = ops.where(ops.reduce_any(same, 2), self.size + first, UNKNOWN)
        return ops.where((ids == 0) & (points >= 0), unknown, ids)

    def source(self, text: Array) -> Arrays:
        """Encode [rows] texts as [rows, length] code `points`, `source` ids and `source_mask`."""
        # Collapse whitespace, as training does when it cleans cells.
        ops, text = self.ops, self.ops.regex_replace(text, r"[\s\v\x1c-\x1f\x85\pZ]+", " ")
        text = ops.regex_replace(text, "^ | $", "")
        message = f"A source can have at most {MAX_SOURCE} characters."
        points, ids, mask = self._encode(
            ops.checked(text, ops.text_length(text) <= MAX_SOURCE, message)
        )
        source = self._assign_copy_ids(points, ids, points)
        return {"points": points, "source": source, "source_mask": mask}

    def target(self, text: Array, source: Arrays, copying: bool) -> Arrays:
        """Encode targets for teacher forcing: `previous` and `target` ids, and `target_mask`.

        Each is [rows, length]. Without `copying`, characters outside the vocabulary are UNKNOWN.
        """
        ops, (points, ids, mask) = self.ops, self._encode(text)
        ids = self._assign_copy_ids(points, ids, source["points"])
        if not copying:
            ids = ops.where(ids >= self.size, UNKNOWN, ids)
        previous = ops.concat([ops.fill([ops.size(text), 1], END), ids], 1)[:, :-1]
        return {"previous": previous, "target": ids, "target_mask": mask}

    def decode(self, source: Arrays, tokens: Array) -> Array:
        """Convert [rows, texts, steps] ids, padded with -1, to [rows, texts] strings."""
        ops, (rows, texts, _) = self.ops, self.ops.shape(tokens)
        table = ops.concat([ops.repeat(self.points[None], rows, 0), source["points"]], 1)
        points = ops.gather(table, ops.maximum(tokens, END), batch_dims=1)
        written = ops.ragged(points[points >= 0], ops.reshape(ops.count_true(points >= 0, 2), [-1]))
        return ops.reshape(ops.unicode_encode(written), [rows, texts])
