"""A sampled softmax: a few thousand tokens stand in for the vocabulary while a model trains."""

import numpy as np
import tensorflow as tf


def exact_losses(logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """TensorFlow's fused op also computes the gradient, and is slower on a CPU."""
    return tf.reduce_logsumexp(logits, 1) - tf.gather(logits, targets, batch_dims=1)


def count_tokens(ids: np.ndarray, size: int) -> np.ndarray:
    # In parts, because bincount copies its input to 64 bits.
    parts = np.array_split(ids, 1 + len(ids) // 2**20)
    return np.sum([np.bincount(part, minlength=size) for part in parts], axis=0)


def inclusion_chances(counts: np.ndarray, samples: int) -> np.ndarray:
    """Each token's chance of being among `samples`, by its rank. The most frequent are certain."""
    size = len(counts)
    if not 0 < samples < size:
        return np.ones(size)
    weights = np.arange(1, size + 1) ** -0.85
    tails = np.cumsum(weights[::-1])[::-1]
    scales = (samples - np.arange(size)) / tails  # if every token before this one is certain
    by_rank = np.minimum(weights * scales[np.argmax(weights * scales <= 1)], 1)
    return by_rank[np.argsort(np.argsort(-counts, kind="stable"))]


def sample_tokens(chances: np.ndarray, offset: tf.Tensor) -> tf.Tensor:
    """Systematic sampling: distinct ids, as many as the chances add up to. 0 <= offset < 1."""
    points = tf.range(round(chances.sum()), dtype=tf.float64) + tf.cast(offset, tf.float64)
    return tf.minimum(tf.searchsorted(np.cumsum(chances), points, side="right"), len(chances) - 1)


def sampled_losses(
    hidden: tf.Tensor,
    targets: tf.Tensor,
    table: tf.Tensor,
    bias: tf.Tensor,
    chances: np.ndarray,
    offset: tf.Tensor,
    *,
    with_batch: bool = False,
) -> tf.Tensor:
    """Cross-entropy of [n, size] states, with an unbiased estimate of the softmax's denominator.

    A sampled token counts 1 / its chance times. The target always counts, and exactly once.
    `with_batch` does the same for all the targets: to a model that copies from its context, they
    are strong rivals, however rare.
    """
    sample = sample_tokens(chances, offset)
    correction = tf.gather(np.log(np.maximum(chances, 1e-30)).astype(np.float32), sample)
    if with_batch:
        uses = tf.math.unsorted_segment_sum(tf.ones_like(hidden[:, 0]), targets, len(chances))
        correction = tf.where(tf.gather(uses, sample) > 0, 1e30, correction)
        correction = tf.concat([correction, tf.math.log(tf.gather(uses, targets))], 0)
        sample = tf.concat([sample, targets], 0)
    others = tf.matmul(hidden, tf.gather(table, sample), transpose_b=True)
    others = tf.nn.bias_add(others, tf.gather(bias, sample) - correction)
    others = tf.where(targets[:, None] == sample, -1e30, others)
    own = tf.reduce_sum(hidden * tf.gather(table, targets), 1) + tf.gather(bias, targets)
    return tf.nn.softplus(tf.reduce_logsumexp(others, axis=1) - own)
