"""Recognising a turn in another language by its share of words that the model never learnt."""

from typing import Any

from zoo.family import Assets
from zoo.models.turngpt.foreign_words import ENGLISH_WORDS, FOREIGN_WORDS
from zoo.models.turngpt.words import Encoded
from zoo.runtime.backend import Array, Backend
from zoo.runtime.sequences import take_ranges
from zoo.storage.assets import unpack

KNOWN_WORDS = "known_words.json.gz"
UNSURE = 0.45  # such a turn's `finished_prob`: nearly even, but never called finished
RECENT_WORDS = 12
MIN_UNKNOWN = 3  # fewer unknown words may be a name
_COMMON_FOREIGN_WORD, _COMMON_ENGLISH_WORD = "|".join(FOREIGN_WORDS), "|".join(ENGLISH_WORDS)


class KnownWords:
    """The words of a model's training data."""

    def __init__(self, assets: Assets, backend: Backend) -> None:
        self.ops, self.table = backend.ops, backend.tokenizer("words", unpack(assets, KNOWN_WORDS))

    def is_foreign(self, dialogs: Encoded) -> Array:
        """Say for each dialog whether its last turn seems to be in another language.

        A turn that is too short to tell, but has an unknown word, goes by the words before it.
        """
        ops, words, turns = self.ops, dialogs.words, dialogs.turn_lengths
        limits = words.row_limits()
        starts = ops.maximum(limits - RECENT_WORDS, words.row_starts())
        recent = take_ranges(ops, words.values, starts, limits)
        is_number = ops.regex_full_match(recent.values, "[a-z0-9]*[0-9][a-z0-9]*")
        known = (self.table.ids(recent.values) >= 0) | is_number
        # One unknown word is enough if it is in another script, or common in another language.
        is_latin = ops.regex_full_match(recent.values, r"[\p{Latin}']*")
        may_be_name = is_latin & ~ops.regex_full_match(recent.values, _COMMON_FOREIGN_WORD)
        names, foreign, familiar, english = (
            recent.with_values(ops.where(mask, 1, 0)).to_tensor()
            for mask in (
                ~known & may_be_name,
                ~known & ~may_be_name,
                known,
                ops.regex_full_match(recent.values, _COMMON_ENGLISH_WORD),
            )
        )

        def has_many_unknown(counted: Any) -> Array:
            def count(words: Array) -> Array:
                return ops.reduce_sum(words * counted, 1)

            # Beside a common English word, unknown words are names or technical terms.
            score = MIN_UNKNOWN * count(foreign) + ops.where(count(english) > 0, 0, count(names))
            return (score >= MIN_UNKNOWN) & (2 * score > count(familiar))

        last_turn = ops.gather(ops.concat([[0], turns.values]), turns.row_limits())
        first = recent.row_lengths() - last_turn
        in_last_turn = ops.where(ops.range(ops.shape(names)[1]) >= first[:, None], 1, 0)
        has_unknown = ops.reduce_any((names + foreign) * in_last_turn > 0, 1)
        return has_many_unknown(in_last_turn) | (has_unknown & has_many_unknown(1))
