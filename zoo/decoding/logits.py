"""Changes to the next token's scores. Logits are [N, vocabulary], and each option is [N].

`history` is [N, length]: the prompt and the new tokens, aligned right and padded with -1.
"""

import math

import tensorflow as tf

NEVER = -math.inf


def penalise_repeats(
    logits: tf.Tensor, history: tf.Tensor, penalty: tf.Tensor, end: tf.Tensor
) -> tf.Tensor:
    """Apply the repetition penalty to the logits of the tokens in `history`.

    The `end` token is never penalised, because a model may also use it as its start token.
    """
    seen = _token_indices(history, (history >= 0) & (history != end))
    values, penalty = tf.gather_nd(logits, seen), tf.gather(penalty, seen[:, 0])
    lowered = tf.where(values < 0, values * penalty, values / penalty)
    return tf.tensor_scatter_nd_update(logits, seen, lowered)


def block_ngrams(
    logits: tf.Tensor, history: tf.Tensor, size: tf.Tensor, end: tf.Tensor
) -> tf.Tensor:
    """Ban each token that once followed the last size - 1 tokens. A text may always end."""
    length = tf.shape(history)[1]
    longest = tf.reduce_max(size)

    def match_one_more(back: tf.Tensor, repeats: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        shifted = tf.pad(history, [[0, 0], [back, 0]], constant_values=-1)
        earlier, last = shifted[:, :length], shifted[:, length : length + 1]
        same = (back >= size[:, None]) | ((earlier == last) & (earlier >= 0))
        return back + 1, tf.ensure_shape(repeats & same, repeats.shape)

    repeats = (history >= 0) & (history != end) & (size[:, None] > 0)
    _, repeats = tf.while_loop(lambda back, _: back < longest, match_one_more, (1, repeats))
    banned = _token_indices(history, repeats)
    return tf.tensor_scatter_nd_update(logits, banned, tf.fill(tf.shape(banned)[:1], NEVER))


def _token_indices(tokens: tf.Tensor, chosen: tf.Tensor) -> tf.Tensor:
    """Return the [n, 2] pairs of row and id for those `tokens` at which `chosen` is true."""
    places = tf.where(chosen)
    return tf.stack([places[:, 0], tf.cast(tf.gather_nd(tokens, places), tf.int64)], 1)


def truncate(logits: tf.Tensor, top_k: tf.Tensor, top_p: tf.Tensor) -> tf.Tensor:
    """Keep the top k tokens and then, of their renormalised probabilities, the top p."""
    size = tf.shape(logits)[1]
    limited = (top_k > 0) | (top_p < 1)
    counts = tf.where(top_k > 0, tf.minimum(top_k, size), size)
    # Sorting the whole vocabulary is slow, so sort only as far as some row needs.
    best = tf.math.top_k(logits, tf.reduce_max(tf.where(limited, counts, 1))).values
    kept = tf.sequence_mask(counts, tf.shape(best)[1])
    before = tf.cumsum(tf.nn.softmax(tf.where(kept, best, NEVER)), axis=1, exclusive=True)
    kept &= (before < top_p[:, None]) | (top_p[:, None] >= 1)
    lowest = tf.reduce_min(tf.where(kept, best, -NEVER), axis=1, keepdims=True)
    return tf.where(limited[:, None] & (logits < lowest), NEVER, logits)
