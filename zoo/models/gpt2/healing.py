"""Token healing, for a prompt that ends in the middle of what would be one token in a longer text.

The model has seen "was" and " great", but hardly ever "was", " " and "great". Healing takes such an
ending off the prompt, and makes the first new token start with it. That typed part is then cut from
the generated text, which is thus still the text to append.
"""

import math
import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zoo.decoding.signatures import NEVER
from zoo.runtime.backend import Array, Arrays, Backend
from zoo.runtime.sequences import pad_left, prepend, take_ranges
from zoo.tokenizers.bpe_vocabulary import BytePairVocabulary

MAX_WORD_BYTES = 24
# A last word is examined if it has several tokens, or if letters follow it with this probability.
MIN_CONTINUATION = 0.03
# It is unfinished if the longer tokens that start with it are this many times as probable as it is.
MIN_ODDS = 30.0

_LETTERS = [*string.ascii_letters.encode(), *range(0x80, 0x100)]  # and all bytes outside ASCII

Forward = Callable[[Array, Arrays], tuple[Array, Arrays]]


class TokenHealer:
    """Reads prompts, and heals their endings. Ids are [rows, steps], padded on the left with -1.

    `forward` takes ids and a key-value cache to the next token's logits and the extended cache.
    """

    def __init__(
        self,
        backend: Backend,
        vocabulary: BytePairVocabulary,
        banned: Sequence[int],
        forward: Forward,
    ) -> None:
        self.ops, self.forward, self.start = backend.ops, forward, vocabulary.start
        # Added tokens are matched before BPE, so BPE's boundaries do not apply to them.
        texts = [b""] * len(vocabulary.tokens)
        for index in (*vocabulary.byte_ids, *vocabulary.merged_ids):
            texts[index] = vocabulary.token_bytes[index]
        sizes = np.fromiter(map(len, texts), np.int32, len(texts))
        spelling = np.array(texts, f"S{MAX_WORD_BYTES}").view(np.uint8).reshape(len(texts), -1)
        letters, spaced = np.isin(spelling, _LETTERS), spelling[:, 0] == ord(" ")
        is_word = (letters.sum(1) + spaced == sizes) & (sizes > spaced)
        writable = np.isin(np.arange(len(texts)), banned, invert=True)
        self.space = vocabulary.byte_ids[ord(" ")]
        self.can_write_space = bool(writable[self.space])
        self.spelling = backend.table(spelling)  # [vocabulary, bytes], padded with 0
        self.sizes, self.writable = backend.table(sizes), backend.table(writable)
        self.spaced, self.is_word = backend.table(spaced), backend.table(is_word)
        self.continues_word = backend.table((is_word & ~spaced).astype(np.float32))
        self.split_space = backend.table(_split_white_space(texts))

    def prefill(self, ids: Array, cache: Arrays, enabled: Array) -> tuple[Array, Arrays]:
        """Read the prompts into an empty cache, as `Generator.prefill`. `enabled` is [rows].

        "prompt_typed" counts the first new token's characters that the prompt has already.
        """
        ops = self.ops
        in_word = enabled & ops.gather(self.is_word, ids[:, -1])
        ids, spaces = self._heal_white_space(ids, enabled)
        logits, cache = self.forward(ids, cache)
        logits = ops.cond(
            ops.reduce_any(spaces),
            lambda: ops.where(spaces[:, None] & ~self.spaced, NEVER, logits),
            lambda: logits,
        )
        word = self._last_word(ids, in_word)
        examined = ops.count_true(word, 1) > 1
        weights = self._weights(logits)
        continuation = ops.reduce_sum(weights * self.continues_word, 1)
        examined |= continuation > MIN_CONTINUATION * ops.reduce_sum(weights, 1)
        word &= examined[:, None]
        untouched = logits, cache, ids, ops.fill(ops.shape(enabled), 0)
        logits, cache, ids, typed = ops.cond(
            ops.reduce_any(word), lambda: self._heal_words(word, untouched), lambda: untouched
        )
        return logits, {
            **cache,
            "prompt_history": ids,
            "prompt_typed": typed + ops.cast(spaces, "int32"),
            "prompt_unpenalised": typed > 0,
        }

    def without_typed(self, texts: Array, typed: Array) -> Array:
        """Cut each row's first `typed` characters from its [rows, n] generated texts."""
        ops = self.ops

        def cut() -> Array:
            points = ops.unicode_decode(ops.reshape(texts, [-1]))
            starts = points.row_starts() + ops.repeat(typed, ops.shape(texts)[1], 0)
            rest = take_ranges(ops, points.values, starts, points.row_limits())
            return ops.reshape(ops.unicode_encode(rest), ops.shape(texts))

        return ops.cond(ops.reduce_any(typed > 0), cut, lambda: texts)

    def _heal_white_space(self, ids: Array, enabled: Array) -> tuple[Array, Array]:
        """Tokenise final white space as if text followed. Also say which rows have lost a space."""
        ops, parts = self.ops, self.ops.gather(self.split_space, ids[:, -1])
        healed = enabled & (parts[:, 1] >= 0)
        spaces = healed & (parts[:, 1] == self.space) & self.can_write_space

        def heal() -> Array:
            kept = ops.stack([healed, healed & ~spaces], 1)
            return self._replace_end(ids, ops.cast(healed, "int32"), ops.where(kept, parts, -1))

        return ops.cond(ops.reduce_any(healed), heal, lambda: ids), spaces

    def _last_word(self, ids: Array, in_word: Array) -> Array:
        """Return a mask of the last word's tokens, in the rows that end `in_word`."""
        ops, backwards = self.ops, self.ops.maximum(ids, 0)[:, ::-1]
        spaced = ops.cast(ops.gather(self.spaced, backwards), "int32")
        other = ~ops.gather(self.is_word, backwards) | (ids[:, ::-1] < 0)
        word = (ops.cumsum(ops.cast(other, "int32") + spaced, 1) == spaced)[:, ::-1]
        size = ops.reduce_sum(ops.where(word, ops.gather(self.sizes, backwards[:, ::-1]), 0), 1)
        return word & (in_word & (size <= MAX_WORD_BYTES))[:, None]

    def _heal_words(self, word: Array, untouched: tuple[Any, ...]) -> tuple[Any, ...]:
        """Take back the masked words that the model finds unfinished.

        `untouched` and the result are the logits, the cache, the ids and the typed characters.
        """
        ops, (logits, cache, ids, _) = self.ops, untouched
        spelt = self._spell(ids, word)
        longer = self._longer_tokens(spelt)
        counts, steps = ops.count_true(word, 1), ops.shape(ids)[1]

        def heal() -> tuple[Any, ...]:
            # Reading the token before the word again, with both hidden, costs only one step.
            before = self._replace_end(ids, counts, ids[:, :0])[:, -1:]
            visible = cache["real"] & (ops.range(steps) < steps - 1 - counts[:, None])
            earlier, extended = self.forward(before, {**cache, "real": visible})
            weights = self._weights(earlier)
            first = ops.gather(ids, steps - ops.maximum(counts, 1), batch_dims=1)
            as_typed = ops.gather(weights, first, batch_dims=1)
            healed = ops.reduce_sum(ops.where(longer, weights, 0.0), 1) > MIN_ODDS * as_typed
            as_before = ops.concat([cache["real"], ops.fill(ops.shape(before), False)], 1)
            characters = ops.count_true((spelt > 0) & ~_is_inside_character(spelt), 1)
            return (
                ops.where(healed[:, None], ops.where(longer, earlier, NEVER), logits),
                {**extended, "real": ops.where(healed[:, None], extended["real"], as_before)},
                self._replace_end(ids, ops.where(healed, counts, 0), ids[:, :0]),
                ops.where(healed, characters, 0),
            )

        return ops.cond(ops.reduce_any(longer), heal, lambda: untouched)

    def _spell(self, ids: Array, word: Array) -> Array:
        """Return the masked tokens' bytes, [rows, longest], padded on the right with 0."""
        ops = self.ops
        tokens = _masked(ops, ids, word)
        codes = ops.cast(ops.gather(self.spelling, tokens), "int32")
        sizes = ops.where(word, ops.gather(self.sizes, ops.maximum(ids, 0)), 0)
        return ops.ragged(_masked(ops, codes, codes > 0), ops.reduce_sum(sizes, 1)).to_tensor()

    def _longer_tokens(self, spelt: Array) -> Array:
        """Return a [rows, vocabulary] mask of the longer tokens that start with each row's word."""
        ops, sizes = self.ops, self.ops.count_true(spelt > 0, 1)[:, None]

        def match_byte(state: tuple[Any, Array]) -> tuple[Any, Array]:
            place, matches = state
            same = ops.cast(self.spelling[:, place], "int32") == spelt[:, place, None]
            return place + 1, matches & (same | (place >= sizes))

        is_text = (sizes > 0) & ~_is_inside_character(spelt[:, :1])
        longer = is_text & (sizes < self.sizes) & self.writable
        more = ops.shape(spelt)[1]
        return ops.while_loop(lambda state: state[0] < more, match_byte, (0, longer))[1]

    def _replace_end(self, ids: Array, counts: Array, new: Array) -> Array:
        """Replace each row's last `counts` ids by its `new` ones. None left means the start."""
        ops, steps = self.ops, self.ops.shape(ids)[1]
        kept = ops.where(ops.range(steps) < steps - counts[:, None], ids, -1)
        joined = ops.concat([kept, new], 1)
        rows = ops.ragged(_masked(ops, joined, joined >= 0), ops.count_true(joined >= 0, 1))
        return pad_left(ops, prepend(ops, rows, self.start, rows.row_lengths() == 0))

    def _weights(self, logits: Array) -> Array:
        """Return the probabilities of [rows, vocabulary] logits, up to a factor for each row."""
        highest = self.ops.gather(logits, self.ops.argmax(logits, 1), batch_dims=1)
        return math.e ** (logits - highest[:, None])


def _split_white_space(texts: Sequence[bytes]) -> np.ndarray:
    """Give each token of white space two ids: all but its last character, and that. -1 is none."""
    ids = {text: index for index, text in enumerate(texts) if text.isspace()} | {b"": -1}
    parts = np.full((len(texts), 2), -1, np.int32)
    for text, index in ids.items():
        if text and text[:-1] in ids:
            parts[index] = ids[text[:-1]], ids[text[-1:]]
    return parts


def _is_inside_character(codes: Array) -> Array:
    """Say which of the bytes continue a UTF-8 character."""
    return (codes >= 0x80) & (codes < 0xC0)


def _masked(ops: Any, values: Array, mask: Array) -> Array:
    """Return the values at which `mask` is true, as a flat array."""
    return ops.gather(ops.reshape(values, [-1]), ops.true_indices(ops.reshape(mask, [-1])))
