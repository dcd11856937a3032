"""Layer normalisation that converts to ONNX's own operator."""

import keras
import tensorflow as tf

from zoo.layers.fusion import FusedOp, converting, fused


def normalize(norm: keras.layers.LayerNormalization, x: tf.Tensor) -> tf.Tensor:
    """Apply a built `norm`, which has a gain and a bias, to the last axis of `x`."""
    if not converting():
        return norm(x)

    def with_weights(x: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor) -> tf.Tensor:
        return keras.ops.layer_normalization(x, gamma, beta, epsilon=norm.epsilon)

    operator = FusedOp("LayerNormalization", {"epsilon": norm.epsilon})
    return fused(operator, with_weights, x, norm.gamma, norm.beta)
