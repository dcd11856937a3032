"""Changes to the next token's scores. Logits are [N, vocabulary], and each option is [N].

`history` is [N, length]: the prompt and the new tokens, aligned right and padded with -1.
"""

import math

import tensorflow as tf

NEVER = -math.inf


def penalise_repeats(
    logits: tf.Tensor, history: tf.Tensor, penalty: tf.Tensor, end: int
) -> tf.Tensor:
    """Apply the repetition penalty to the logits of the tokens in `history`.

    The `end` token is never penalised, because a model may also use it as its start token.
    """
    penalty = penalty[:, None]
    lowered = tf.where(logits < 0, logits * penalty, logits / penalty)
    return tf.where(
        _vocabulary_mask(history, (history >= 0) & (history != end), logits), lowered, logits
    )


def block_ngrams(logits: tf.Tensor, history: tf.Tensor, size: tf.Tensor, end: int) -> tf.Tensor:
    """Ban each token that once followed the last size - 1 tokens. A text may always end."""
    length = tf.shape(history)[1]
    repeats = (history >= 0) & (history != end) & (size[:, None] > 0)
    for back in tf.range(1, tf.maximum(tf.reduce_max(size), 1)):
        shifted = tf.pad(history, [[0, 0], [back, 0]], constant_values=-1)
        earlier, last = shifted[:, :length], shifted[:, length, None]
        same = (back >= size[:, None]) | ((earlier == last) & (earlier >= 0))
        repeats = tf.ensure_shape(repeats & same, repeats.shape)
    return tf.where(_vocabulary_mask(history, repeats, logits), NEVER, logits)


def _vocabulary_mask(tokens: tf.Tensor, chosen: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """Return an [N, vocabulary] mask of the ids in `tokens` at which `chosen` is true."""
    places = tf.cast(tf.where(chosen), tf.int32)
    pairs = tf.stack([places[:, 0], tf.gather_nd(tokens, places)], 1)
    return tf.scatter_nd(pairs, tf.ones_like(pairs[:, 0]), tf.shape(logits)) > 0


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


def draw(logits: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
    """Sample [N] tokens from softmax(logits). Each depends only on its row of int64 `keys`."""
    bits = tf.bitcast(tf.fingerprint(keys), tf.uint64)
    uniform = tf.cast(tf.bitwise.right_shift(bits, 11), tf.float64) / 2**53
    totals = tf.cumsum(tf.cast(tf.nn.softmax(logits), tf.float64), axis=1)
    drawn = tf.searchsorted(totals, uniform[:, None] * totals[:, -1:], side="right")[:, 0]
    return tf.minimum(drawn, tf.shape(logits)[1] - 1)
