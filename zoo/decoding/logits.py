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
    penalty = penalty[:, None]
    lowered = tf.where(logits < 0, logits * penalty, logits / penalty)
    return tf.where(
        _vocabulary_mask(history, (history >= 0) & (history != end), logits), lowered, logits
    )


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
