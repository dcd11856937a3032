"""Seeded random draws, in integer operations that give the same bits on both engines."""

import tensorflow as tf

_FARMHASH_PRIME = 0x9AE16A3B2F90404F - 2**64  # as a signed 64-bit integer


def draw(logits: tf.Tensor, seeds: tf.Tensor, counters: tf.Tensor) -> tf.Tensor:
    """Sample [N] tokens from softmax(logits). Each depends only on its int64 seed and counter."""
    uniform = tf.cast(_shift_right(farmhash(seeds, counters), 11), tf.float64) / 2**53
    totals = tf.cumsum(tf.cast(tf.nn.softmax(logits), tf.float64), axis=1)
    passed = tf.cast(totals <= uniform[:, None] * totals[:, -1:], tf.int32)
    return tf.minimum(tf.reduce_sum(passed, 1), tf.shape(logits)[1] - 1)


def farmhash(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Hash pairs of int64 values as `tf.fingerprint` does, which has no counterpart in ONNX."""
    xor, factor = tf.bitwise.bitwise_xor, _FARMHASH_PRIME + 32

    def mix(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        product = xor(left, right) * factor
        return xor(product, _shift_right(product, 47))

    first += _FARMHASH_PRIME
    left = _rotate_right(second, 37) * factor + first
    right = (_rotate_right(first, 25) + second) * factor
    return mix(right, mix(left, right)) * factor


def _shift_right(values: tf.Tensor, bits: int) -> tf.Tensor:
    """Shift in zeros, whatever the sign."""
    return tf.cast(tf.bitwise.right_shift(tf.cast(values, tf.uint64), bits), tf.int64)


def _rotate_right(values: tf.Tensor, bits: int) -> tf.Tensor:
    return _shift_right(values, bits) + values * 2 ** (64 - bits)
