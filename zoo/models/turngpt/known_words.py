"""Recognising a turn in another language by its share of words that the model never learnt."""

from zoo.family import Assets
from zoo.models.turngpt.words import Encoded
from zoo.runtime.backend import Array, Backend
from zoo.runtime.sequences import take_ranges
from zoo.storage.assets import unpack

KNOWN_WORDS = "known_words.json.gz"
UNSURE = 0.45  # such a turn's `finished_prob`: nearly even, but never called finished
RECENT_WORDS = 12
MIN_UNKNOWN = 3  # fewer unknown words may be a name


class KnownWords:
    """The words of a model's training data."""

    def __init__(self, assets: Assets, backend: Backend) -> None:
        self.ops, self.table = backend.ops, backend.tokenizer("words", unpack(assets, KNOWN_WORDS))

    def is_foreign(self, dialogs: Encoded) -> Array:
        """Say for each dialog whether unknown words make up most of its last turn's end."""
        ops, words, turns = self.ops, dialogs.words, dialogs.turn_lengths
        last_turn = ops.gather(ops.concat([[0], turns.values]), turns.row_limits())
        count = ops.minimum(ops.minimum(last_turn, words.row_lengths()), RECENT_WORDS)
        recent = take_ranges(ops, words.values, words.row_limits() - count, words.row_limits())
        is_number = ops.regex_full_match(recent.values, "[a-z0-9]*[0-9][a-z0-9]*")
        known = (self.table.ids(recent.values) >= 0) | is_number
        # Some scripts have no spaces, so one of their words may be a whole sentence.
        weights = ops.where(ops.regex_full_match(recent.values, r"[\p{Latin}']*"), 1, MIN_UNKNOWN)
        unknown = ops.reduce_sum(recent.with_values(ops.where(known, 0, weights)).to_tensor(), 1)
        familiar = ops.count_true(recent.with_values(known).to_tensor(False), 1)
        return (unknown >= MIN_UNKNOWN) & (unknown > familiar)
