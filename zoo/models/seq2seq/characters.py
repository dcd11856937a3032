"""Text to character ids and back.

A source character outside the vocabulary gets the id `size + its first position in the source`,
which the network can write by copying (See et al. 2017).
"""

import unicodedata
from collections.abc import Container, Sequence

import numpy as np

from zoo.runtime.backend import Array, Arrays, Backend, Ops
from zoo.runtime.sequences import append
from zoo.tokenizers.lookup import HashTable, hash_table

END = 0  # also what the decoder starts from
UNKNOWN = 1
FIRST_TOKEN = 2

# Unicode orders Hangul's syllables by 19 initial consonants, 21 vowels and 28 finals, or none.
_FIRST_SYLLABLE, _VOWELS, _FINALS = 0xAC00, 21, 28
_SYLLABLES = 19 * _VOWELS * _FINALS

# Unicode does not decompose these into a plain character and an accent.
_UNDECOMPOSED = dict(zip("’łŁøØđĐı", "'lLoOdDi", strict=True))


class Characters:
    """Converts text to character ids and back, with extra ids for copied unknown characters.

    With `substitute`, a letter outside the vocabulary is read in its other case, or without its
    accents, if the vocabulary has that.
    """

    def __init__(self, chars: Sequence[str], backend: Backend, substitute: bool = False) -> None:
        ids = {char: index for index, char in enumerate(chars, FIRST_TOKEN)}
        if substitute:
            ids |= {char: ids[form] for char, form in substitutes(ids).items()}
        keys, values = np.fromiter(map(ord, ids), np.int32), np.fromiter(ids.values(), np.int32)
        self.ops, self.size = backend.ops, FIRST_TOKEN + len(chars)
        self.ids = HashTable(*map(backend.table, hash_table(keys, values)))
        self.points = backend.table(np.array([-1, 0xFFFD, *map(ord, chars)], np.int32))

    def _encode(self, points: Array) -> tuple[Array, Array, Array]:
        """Return ragged code points padded, their ids (0 if unknown) and a mask that has END."""
        ops, chars = self.ops, append(self.ops, points, -1)
        ids = chars.with_values(self.ids.look_up(ops, ops.cast(chars.values, "int64")))
        return chars.to_tensor(-1), ids.to_tensor(0), ops.sequence_mask(chars.row_lengths())

    def _assign_copy_ids(self, points: Array, ids: Array, source: Array) -> Array:
        """Give each unknown character its copy id if `source` has it, and otherwise UNKNOWN."""
        ops, same = self.ops, points[:, :, None] == source[:, None, :]
        first = ops.count_true(ops.cumsum(ops.cast(same, "int32"), 2) == 0, 2)
        unknown = ops.where(ops.reduce_any(same, 2), self.size + first, UNKNOWN)
        return ops.where((ids == 0) & (points >= 0), unknown, ids)

    def source(self, text: Array, decompose_hangul: bool) -> Arrays:
        """Encode [rows] texts as [rows, length] code `points`, `source` ids and `source_mask`."""
        chars = self.ops.unicode_decode(text)
        points, ids, mask = self._encode(_to_jamo(self.ops, chars) if decompose_hangul else chars)
        source = self._assign_copy_ids(points, ids, points)
        return {"points": points, "source": source, "source_mask": mask}

    def encode(self, text: Array, copy_from: Array | None = None) -> tuple[Array, Array]:
        """Encode [rows] targets as [rows, length] ids and their mask.

        A character outside the vocabulary is UNKNOWN, unless the code points `copy_from` have it.
        """
        points, ids, mask = self._encode(self.ops.unicode_decode(text))
        if copy_from is None:
            return self.ops.where((ids == 0) & (points >= 0), UNKNOWN, ids), mask
        return self._assign_copy_ids(points, ids, copy_from), mask

    def decode(self, tokens: Array, copy_from: Array | None = None) -> Array:
        """Convert [rows, texts, steps] ids, padded with -1, to [rows, texts] strings."""
        ops, (rows, texts, _) = self.ops, self.ops.shape(tokens)
        table = ops.repeat(self.points[None], rows, 0)
        table = table if copy_from is None else ops.concat([table, copy_from], 1)
        points = ops.gather(table, ops.maximum(tokens, END), batch_dims=1)
        written = ops.ragged(points[points >= 0], ops.reshape(ops.count_true(points >= 0, 2), [-1]))
        return ops.reshape(ops.unicode_encode(written), [rows, texts])


def substitutes(known: Container[str]) -> dict[str, str]:
    """Map the alphabets' unknown letters, and the curly apostrophe, to the nearest known forms."""
    found = {}
    for char in map(chr, (*range(0x530), *range(0x1E00, 0x2000), ord("’"))):
        plain = _UNDECOMPOSED.get(char) or unicodedata.normalize("NFD", char)[0]
        forms = [form for form in (char.swapcase(), plain, plain.swapcase()) if form in known]
        if forms and char not in known:
            found[char] = forms[0]
    return found


def _to_jamo(ops: Ops, chars: Array) -> Array:
    """Replace each Hangul syllable in ragged code points by its two or three letters, as in NFD."""
    points = chars.to_tensor(-1)[:, :, None]
    number = ops.maximum(points - _FIRST_SYLLABLE, 0)
    is_syllable = (points >= _FIRST_SYLLABLE) & (number < _SYLLABLES)
    letters = [
        ops.where(is_syllable, 0x1100 + number // (_VOWELS * _FINALS), points),
        ops.where(is_syllable, 0x1161 + number // _FINALS % _VOWELS, -1),
        ops.where(is_syllable & (number % _FINALS > 0), 0x11A7 + number % _FINALS, -1),
    ]
    points = ops.concat(letters, 2)
    return ops.ragged(points[points >= 0], ops.reduce_sum(ops.count_true(points >= 0, 2), 1))
