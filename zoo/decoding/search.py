"""One step of the search, for greedy decoding, sampling and beams alike.

Each row has K slots of running texts and K of finished ones, where K is the most that any row asks
for. An unused slot scores -inf. A step proposes 2K extensions, moves those that end to the
finished texts, and continues with the best of the rest. The strategies differ only in what they
propose. Ranking and stopping follow Hugging Face's beam search with early_stopping=False.
"""

from collections.abc import Mapping
from typing import NamedTuple

import tensorflow as tf

from zoo.decoding import logits as transforms
from zoo.decoding.draws import draw
from zoo.decoding.logits import NEVER

Options = Mapping[str, tf.Tensor]


class Search(NamedTuple):
    """The state of a search: each row's K running and K finished sequences."""

    tokens: tf.Tensor  # [rows, K, steps]
    log_probs: tf.Tensor  # [rows, K], summed
    parents: tf.Tensor  # [rows, K]: the slot that each running text had before this step
    finished_tokens: tf.Tensor  # [rows, K, steps], padded with -1
    finished_scores: tf.Tensor  # [rows, K], best first

    @property
    def done(self) -> tf.Tensor:
        """Return [rows] booleans that are true where no sequence is still running."""
        return tf.reduce_all(self.log_probs == NEVER, axis=1)


class Proposals(NamedTuple):
    """Each row's 2K extended sequences, best first."""

    tokens: tf.Tensor  # [rows, 2K, steps]
    log_probs: tf.Tensor  # [rows, 2K], summed
    parents: tf.Tensor  # [rows, 2K]: the slot that each one extends


def _slots_per_row(options: Options) -> tf.Tensor:
    """Return the [rows] number of beams or samples that each row asks for."""
    return tf.where(options["do_sample"], options["num_return_sequences"], options["num_beams"])


def begin(options: Options) -> Search:
    """Return the state of a search before its first token."""
    widths = _slots_per_row(options)
    shape = [tf.size(widths), tf.maximum(tf.reduce_max(widths), 1)]
    # Beams start from one slot, or they would all be the same. Draws start from one each.
    running = tf.sequence_mask(tf.where(options["do_sample"], widths, 1), shape[1])
    empty = tf.zeros([*shape, 0], tf.int32)
    return Search(
        empty,
        tf.where(running, 0.0, NEVER),
        tf.zeros(shape, tf.int32),
        empty,
        tf.fill(shape, NEVER),
    )


def propose(
    tokens: tf.Tensor,
    log_probs: tf.Tensor,
    logits: tf.Tensor,
    history: tf.Tensor,
    options: Options,
    end: tf.Tensor,
    banned: tf.Tensor,
) -> Proposals:
    """Extend the running sequences, whose `tokens` and `log_probs` are a `Search`'s, by one token.

    Args:
        logits: The next token's scores, [rows, K, vocabulary].
        history: The prompts' ids, [rows, length], padded on the left with -1.
        end: The id that ends a text.
        banned: The ids that must not be proposed.
    """
    rows, slots, size = tf.unstack(tf.shape(logits), 3)
    row_of_slot, step = tf.range(rows * slots) // slots, tf.shape(tokens)[2]

    def per_slot(name: str) -> tf.Tensor:
        return tf.gather(options[name], row_of_slot)

    def seen() -> tf.Tensor:
        written = tf.reshape(tokens, [rows * slots, step])
        return tf.concat([tf.gather(history, row_of_slot), written], 1)

    logits = tf.reshape(logits, [rows * slots, size])
    total = tf.reduce_logsumexp(logits, 1)  # of one long row, faster than log_softmax
    # As in Hugging Face, penalties act on log-probabilities under beams, and otherwise on logits.
    plain = logits - tf.where(per_slot("num_beams") > 1, total, 0.0)[:, None]
    penalised = tf.cond(
        tf.reduce_any(options["repetition_penalty"] != 1),
        lambda: transforms.penalise_repeats(plain, seen(), per_slot("repetition_penalty"), end),
        lambda: plain,
    )
    scores = tf.cond(
        tf.reduce_any(options["no_repeat_ngram_size"] > 0),
        lambda: transforms.block_ngrams(penalised, seen(), per_slot("no_repeat_ngram_size"), end),
        lambda: penalised,
    )
    scores += tf.scatter_nd(banned[:, None], tf.fill(tf.shape(banned), NEVER), [size])
    greedy = tf.argmax(scores, axis=1, output_type=tf.int32)

    def sample() -> tf.Tensor:
        warped = scores / per_slot("temperature")[:, None]
        warped = transforms.truncate(warped, per_slot("top_k"), per_slot("top_p"))
        slot = tf.range(rows * slots) - row_of_slot * slots
        counters = tf.cast(slot, tf.int64) * 2**32 + tf.cast(step, tf.int64)
        return tf.where(per_slot("do_sample"), draw(warped, per_slot("seed"), counters), greedy)

    chosen = tf.cond(tf.reduce_any(options["do_sample"]), sample, lambda: greedy)
    gains = tf.gather(tf.reshape(logits, [-1]), tf.range(rows * slots) * size + chosen) - total
    one_each = (
        tf.tile(tf.range(slots)[None], [rows, 2]),
        tf.tile(tf.reshape(chosen, [rows, slots]), [1, 2]),
        tf.concat([log_probs + tf.reshape(gains, [rows, slots]), tf.fill([rows, slots], NEVER)], 1),
    )
    beams = options["num_beams"][:, None]

    def with_beams() -> tuple[tf.Tensor, ...]:
        totals = log_probs[:, :, None] + tf.reshape(scores, [rows, slots, size])
        top, places = tf.math.top_k(tf.reshape(totals, [rows, slots * size]), 2 * slots)
        best = places // size, places % size, tf.where(tf.range(2 * slots) < 2 * beams, top, NEVER)
        return tuple(tf.where(beams > 1, *pair) for pair in zip(best, one_each, strict=True))

    parents, new, sums = tf.cond(tf.reduce_any(beams > 1), with_beams, lambda: one_each)
    extended = tf.concat([_gather_per_row(tokens, parents), new[:, :, None]], 2)
    return Proposals(extended, sums, parents)


def advance(
    proposed: Proposals,
    finished_tokens: tf.Tensor,
    finished_scores: tf.Tensor,
    stopped: tf.Tensor,
    options: Options,
    end: tf.Tensor,
) -> Search:
    """Move the proposals that end to the finished sequences, and go on with the best of the rest.

    `stopped` is [rows, 2K], and says which proposals have written a stop string.
    """
    tokens, log_probs, parents = proposed
    slots, length = tf.shape(finished_scores)[1], tf.shape(tokens)[2]
    widths = _slots_per_row(options)[:, None]
    ends = (tokens[:, :, -1] == end) | (length >= options["max_new_tokens"][:, None]) | stopped
    divisor = tf.cast(length, tf.float32) ** options["length_penalty"][:, None]

    def best(scores: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        values, order = tf.math.top_k(scores, slots)
        return tf.where(tf.range(slots) < widths, values, NEVER), order

    # An ending counts only if it ranks among the beams. The other K are there to refill them.
    finishing = tf.where(ends & (tf.range(2 * slots) < widths), log_probs / divisor, NEVER)
    finished_scores, order = best(tf.concat([finished_scores, finishing], 1))
    earlier = tf.concat([finished_tokens, tf.fill([tf.shape(tokens)[0], slots, 1], -1)], 2)
    finished_tokens = _gather_per_row(tf.concat([earlier, tokens], 1), order)

    running, order = best(tf.where(ends, NEVER, log_probs))
    # Give up once the best running text, at its present length, would displace no finished one.
    hopeless = running[:, :1] / divisor <= _gather_per_row(finished_scores, widths - 1)
    return Search(
        _gather_per_row(tokens, order),
        tf.where(hopeless, NEVER, running),
        _gather_per_row(parents, order),
        finished_tokens,
        finished_scores,
    )


def _gather_per_row(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """Pick [rows, n] entries of the second axis, in a way that also suits an empty third axis."""
    shape = tf.unstack(tf.shape(values), values.shape.rank)
    flat = tf.reshape(values, [shape[0] * shape[1], *shape[2:]])
    return tf.gather(flat, tf.range(shape[0])[:, None] * shape[1] + indices)
