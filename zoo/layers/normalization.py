"""Layer normalisation, for which ONNX has one operator."""

import keras
import tensorflow as tf

from zoo.layers.fusion import FusedOp, converting, fused


def normalize(norm: keras.layers.LayerNormalization, x: tf.Tensor) -> tf.Tensor:
    """Apply a built layer normalisation to the last axis of `x`."""
    if not converting():
        return norm(x)

    def run(x: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor) -> tf.Tensor:
        return keras.ops.layer_normalization(x, gamma, beta, epsilon=norm.epsilon)

    return fused(
        FusedOp("LayerNormalization", {"epsilon": norm.epsilon}), run, x, norm.gamma, norm.beta
    )
