"""The neural cache (Grave et al. 2017): recent states, each with the token that followed it."""

import tensorflow as tf

from zoo.runtime.backend import Arrays


def cache_shares(
    queries: tf.Tensor, keys: tf.Tensor, ages: tf.Tensor, options: Arrays
) -> tuple[tf.Tensor, tf.Tensor]:
    """Return each cache entry's share of the probability, and the share left to the network.

    The shapes are [rows, queries, keys] and [rows, queries].
    ages: [rows or 1, queries, keys], how many steps before the query an entry was made. An entry
    with an age under 1 is not there.
    """
    size, weight, sharpness = (
        options[f"cache_{name}"][:, None, None] for name in ("size", "weight", "sharpness")
    )
    in_cache = (ages >= 1) & (ages <= size)
    similarity = sharpness * tf.matmul(queries, keys, transpose_b=True)
    shares = tf.where(in_cache, weight * tf.nn.softmax(tf.where(in_cache, similarity, -1e30)), 0.0)
    return shares, 1 - tf.reduce_sum(shares, axis=2)


def newest_entries(entries: tf.Tensor, options: Arrays) -> tf.Tensor:
    """Return the last entries along axis 1, as many as the largest cache holds."""
    return entries[:, tf.maximum(tf.shape(entries)[1] - max_cache_size(options), 0) :]


def max_cache_size(options: Arrays) -> tf.Tensor:
    """Return the largest `cache_size` in the batch."""
    return tf.maximum(tf.reduce_max(options["cache_size"]), 0)


def mix(log_probs: tf.Tensor, own_share: tf.Tensor, recalled: tf.Tensor) -> tf.Tensor:
    """Return log(own_share * exp(log_probs) + recalled): the network mixed with the cache."""
    return tf.experimental.numpy.logaddexp(
        log_probs + tf.math.log(own_share), tf.math.log(recalled)
    )
