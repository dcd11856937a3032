"""A sampled softmax: a few thousand tokens stand in for the vocabulary while a model trains."""

import numpy as np
import tensorflow as tf


def exact_losses(logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """Return the [n] cross-entropies of [n, vocabulary] logits against [n] target ids.

    TensorFlow's fused op is avoided: it also computes the gradient, and is slower on a CPU.
    """
    return tf.reduce_logsumexp(logits, 1) - tf.gather(logits, targets, batch_dims=1)


def count_tokens(ids: np.ndarray, size: int) -> np.ndarray:
    """Count how often each id occurs in `ids`, as a [size] array."""
    # Count in parts, because bincount copies its input to 64 bits.
    parts = np.array_split(ids, 1 + len(ids) // 2**20)
    return np.sum([np.bincount(part, minlength=size) for part in parts], axis=0)


def inclusion_probabilities(counts: np.ndarray, samples: int) -> np.ndarray:
    """Return each token's probability of being among `samples` sampled tokens, as [vocabulary].

    It depends on the token's rank in `counts`. The most frequent tokens are always sampled.
    """
    size = len(counts)
    if not 0 < samples < size:
        return np.ones(size)
    weights = np.arange(1, size + 1) ** -0.85
    tails = np.cumsum(weights[::-1])[::-1]
    scales = (samples - np.arange(size)) / tails  # if every token before this one is certain
    by_rank = np.minimum(weights * scales[np.argmax(weights * scales <= 1)], 1)
    return by_rank[np.argsort(np.argsort(-counts, kind="stable"))]


def sample_tokens(inclusion_probs: np.ndarray, offset: tf.Tensor) -> tf.Tensor:
    """Draw distinct token ids by systematic sampling, as many as `inclusion_probs` add up to.

    `offset` is a random scalar in [0, 1).
    """
    points = tf.range(round(inclusion_probs.sum()), dtype=tf.float64) + tf.cast(offset, tf.float64)
    return tf.minimum(
        tf.searchsorted(np.cumsum(inclusion_probs), points, side="right"), len(inclusion_probs) - 1
    )


def sampled_losses(
    hidden: tf.Tensor,
    targets: tf.Tensor,
    table: tf.Tensor,
    bias: tf.Tensor,
    inclusion_probs: np.ndarray,
    offset: tf.Tensor,
    *,
    with_batch: bool = False,
) -> tf.Tensor:
    """Return [n] cross-entropies, using an unbiased estimate of the softmax's denominator.

    `hidden` is [n, size], `targets` [n], `table` [vocabulary, size] and `bias` [vocabulary].
    `inclusion_probs` and `offset` are as for `sample_tokens`.

    A sampled token is weighted by 1 / its inclusion probability. The target always counts, and
    exactly once. `with_batch` does the same for all the batch's targets, because a model that
    copies from its context scores them highly, however rare they are.
    """
    sample = sample_tokens(inclusion_probs, offset)
    correction = tf.gather(np.log(np.maximum(inclusion_probs, 1e-30)).astype(np.float32), sample)
    if with_batch:
        uses = tf.math.unsorted_segment_sum(
            tf.ones_like(hidden[:, 0]), targets, len(inclusion_probs)
        )
        correction = tf.where(tf.gather(uses, sample) > 0, 1e30, correction)
        correction = tf.concat([correction, tf.math.log(tf.gather(uses, targets))], 0)
        sample = tf.concat([sample, targets], 0)
    others = tf.matmul(hidden, tf.gather(table, sample), transpose_b=True)
    others = tf.nn.bias_add(others, tf.gather(bias, sample) - correction)
    others = tf.where(targets[:, None] == sample, -1e30, others)
    target_logits = tf.reduce_sum(hidden * tf.gather(table, targets), 1) + tf.gather(bias, targets)
    return tf.nn.softplus(tf.reduce_logsumexp(others, axis=1) - target_logits)
