"""One step of the search, for greedy decoding, sampling and beams alike.

Each row has K slots of running texts and K of finished ones, where K is the most that any row asks
for. An unused slot scores -inf. A step proposes 2K extensions, moves those that end to the
finished texts, and continues with the best of the rest. The strategies differ only in what they
propose. Ranking and stopping follow Hugging Face's beam search with early_stopping=False.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import tensorflow as tf

from zoo.decoding import logits as transforms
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


def advance(
    search: Search,
    logits: tf.Tensor,
    history: tf.Tensor,
    options: Options,
    *,
    end: int,
    banned: Sequence[int],
    stopped: Callable[[tf.Tensor], tf.Tensor],
) -> Search:
    """Extend each running sequence by one token, and return the new search state.

    logits: [rows, K, vocabulary]. history: [rows, length], the prompt, padded on the left with -1.
    stopped: which of [rows, texts, steps] token sequences have written a stop string.
    """
    slots, length = tf.shape(search.tokens)[1], tf.shape(search.tokens)[2] + 1
    widths = _slots_per_row(options)[:, None]
    parents, new, log_probs = _propose_extensions(search, logits, history, options, end, banned)
    tokens = tf.concat([_gather_per_row(search.tokens, parents), new[:, :, None]], 2)
    ends = (new == end) | (length >= options["max_new_tokens"][:, None]) | stopped(tokens)

    def normalised(sums: tf.Tensor) -> tf.Tensor:
        return sums / tf.cast(length, tf.float32) ** options["length_penalty"][:, None]

    def best(scores: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        values, order = tf.math.top_k(scores, slots)
        return tf.where(tf.range(slots) < widths, values, NEVER), order

    # An ending counts only if it ranks among the beams. The other K are there to refill them.
    finishing = tf.where(ends & (tf.range(2 * slots) < widths), normalised(log_probs), NEVER)
    finished_scores, order = best(tf.concat([search.finished_scores, finishing], 1))
    earlier = tf.pad(search.finished_tokens, [[0, 0], [0, 0], [0, 1]], constant_values=-1)
    finished_tokens = _gather_per_row(tf.concat([earlier, tokens], 1), order)

    running, order = best(tf.where(ends, NEVER, log_probs))
    # Give up once the best running text, at its present length, would displace no finished one.
    hopeless = normalised(running[:, :1]) <= _gather_per_row(finished_scores, widths - 1)
    running = tf.where(hopeless, NEVER, running)
    return Search(
        _gather_per_row(tokens, order),
        running,
        _gather_per_row(parents, order),
        finished_tokens,
        finished_scores,
    )


def _propose_extensions(
    search: Search,
    logits: tf.Tensor,
    history: tf.Tensor,
    options: Options,
    end: int,
    banned: Sequence[int],
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Return [rows, 2K] candidates: the slot that each extends, its token and summed log-prob."""
    rows, slots, size = tf.unstack(tf.shape(logits), 3)
    slot_options = {name: tf.repeat(value, slots, axis=0) for name, value in options.items()}
    logits = tf.reshape(logits, [rows * slots, size])
    total = tf.reduce_logsumexp(logits, 1)  # of one long row, faster than log_softmax
    step = tf.shape(search.tokens)[2]
    history = tf.concat(
        [tf.repeat(history, slots, axis=0), tf.reshape(search.tokens, [rows * slots, step])], 1
    )

    # As in Hugging Face, penalties act on log-probabilities under beams, and otherwise on logits.
    scores = logits - tf.where(slot_options["num_beams"] > 1, total, 0.0)[:, None]
    if tf.reduce_any(options["repetition_penalty"] != 1):
        scores = transforms.penalise_repeats(
            scores, history, slot_options["repetition_penalty"], end
        )
    if tf.reduce_any(options["no_repeat_ngram_size"] > 0):
        scores = transforms.block_ngrams(scores, history, slot_options["no_repeat_ngram_size"], end)
    if banned:
        scores += tf.scatter_nd([[token] for token in banned], [NEVER] * len(banned), [size])

    chosen = tf.argmax(scores, axis=1, output_type=tf.int32)
    if tf.reduce_any(options["do_sample"]):
        warped = scores / slot_options["temperature"][:, None]
        warped = transforms.truncate(warped, slot_options["top_k"], slot_options["top_p"])
        counter = tf.cast(tf.tile(tf.range(slots), [rows]), tf.int64) * 2**32
        keys = tf.stack([slot_options["seed"], counter + tf.cast(step, tf.int64)], 1)
        chosen = tf.where(slot_options["do_sample"], transforms.draw(warped, keys), chosen)
    sums = search.log_probs + tf.reshape(_gather_per_row(logits, chosen) - total, [rows, slots])
    parents = tf.tile(tf.range(slots)[None], [rows, 2])
    tokens = tf.tile(tf.reshape(chosen, [rows, slots]), [1, 2])
    sums = tf.concat([sums, tf.fill([rows, slots], NEVER)], 1)

    beams = options["num_beams"][:, None]
    if tf.reduce_any(beams > 1):
        totals = search.log_probs[:, :, None] + tf.reshape(scores, [rows, slots, size])
        top, places = tf.math.top_k(tf.reshape(totals, [rows, slots * size]), 2 * slots)
        parents = tf.where(beams > 1, places // size, parents)
        tokens = tf.where(beams > 1, places % size, tokens)
        sums = tf.where(beams > 1, tf.where(tf.range(2 * slots) < 2 * beams, top, NEVER), sums)
    return parents, tokens, sums


def _gather_per_row(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    return tf.gather(values, indices, batch_dims=1)
