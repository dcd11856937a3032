"""An LSTM that trains faster on a CPU, with the weights and the answers of Keras's own."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("zoo")
class LSTM(keras.layers.LSTM):
    """Only the recurrent product has to be in the time loop.

    The input's projection and both weight gradients become one large matrix product each, where
    Keras has a small one for every step. Anything unusual, and cuDNN on a GPU, is left to Keras.
    """

    def inner_loop(
        self, sequences: Any, initial_state: Any, mask: Any, training: bool = False
    ) -> Any:
        cell = self.cell
        plain = (
            cell.activation is keras.activations.tanh
            and cell.recurrent_activation is keras.activations.sigmoid
            and cell.use_bias
            and not (cell.dropout or cell.recurrent_dropout)
            and not (self.go_backwards or self.zero_output_for_mask)
        )
        if not plain or (self.use_cudnn and tf.config.list_logical_devices("GPU")):
            return super().inner_loop(sequences, initial_state, mask, training)

        gates = tf.tensordot(tf.transpose(sequences, [1, 0, 2]), cell.kernel.value, 1) + cell.bias
        mask = keras.tree.flatten(mask)[0]
        live = tf.ones(tf.shape(gates)[:2], tf.bool) if mask is None else tf.transpose(mask)
        kernel = tf.convert_to_tensor(cell.recurrent_kernel)
        forward = _forward_for_training if training else _forward
        h, c = initial_state
        outputs, cells, *_ = forward(gates, kernel, h, c, live[:, :, None])
        shown = outputs
        if mask is not None:  # Keras gives zeros, not the initial state, before the first real step
            begun = tf.cumsum(tf.cast(live, tf.int32)) > 0
            shown = tf.where(begun[:, :, None], outputs, 0.0)
        return shown[-1], tf.transpose(shown, [1, 0, 2]), [outputs[-1], cells[-1]]


def _forward(
    gates: tf.Tensor, kernel: tf.Tensor, h: tf.Tensor, c: tf.Tensor, live: tf.Tensor
) -> Sequence[tf.Tensor]:
    """[time, batch, 4 * units] projected inputs to each step's output, cell state and gates."""

    def advance(state: Sequence[tf.Tensor], step: Sequence[tf.Tensor]) -> Sequence[tf.Tensor]:
        (h, c, *_), (z, live) = state, step
        i, f, g, o = tf.split(z + h @ kernel, 4, axis=1)
        i, f, g, o = tf.sigmoid(i), tf.sigmoid(f), tf.tanh(g), tf.sigmoid(o)
        new_c = f * c + i * g
        return tf.where(live, o * tf.tanh(new_c), h), tf.where(live, new_c, c), i, f, g, o

    if gates.shape[0] == 1:  # a decoding step needs no loop
        return [value[None] for value in advance((h, c), (gates[0], live[0]))]
    return tf.scan(advance, (gates, live), (h, c, h, h, h, h))


@tf.custom_gradient
def _forward_for_training(
    gates: tf.Tensor, kernel: tf.Tensor, h: tf.Tensor, c: tf.Tensor, live: tf.Tensor
) -> tuple[tuple[tf.Tensor, tf.Tensor], Callable[..., Any]]:
    # With nothing to differentiate, the loop does not keep each step's intermediate values.
    hs, cs, i, f, g, o = _forward(*map(tf.stop_gradient, (gates, kernel, h, c, live)))

    def gradient(d_hs: tf.Tensor, d_cs: tf.Tensor) -> tuple[tf.Tensor | None, ...]:
        # All that does not depend on the later steps is computed here, for every step at once.
        on = tf.cast(live, gates.dtype)
        squashed, c_before = tf.tanh(cs), tf.concat([c[None], cs[:-1]], 0)
        h_to_c = on * o * (1 - squashed * squashed)
        slopes = [g * i * (1 - i), c_before * f * (1 - f), i * (1 - g * g), squashed * o * (1 - o)]
        transposed = tf.transpose(kernel)

        def back(state: Sequence[tf.Tensor], step: Sequence[tf.Tensor]) -> Sequence[tf.Tensor]:
            (d_h, d_c, _), (d_out, h_to_c, forget, slopes, off) = state, step
            d_h += d_out
            d_c += d_h * h_to_c
            d_z = tf.concat([d_c, d_c, d_c, d_h], 1) * slopes
            return d_z @ transposed + d_h * off, d_c * forget, d_z

        steps = (d_hs, h_to_c, tf.where(live, f, 1.0), on * tf.concat(slopes, 2), 1 - on)
        # Of the cell states, only the last is ever used.
        last = (tf.zeros_like(h), d_cs[-1], tf.zeros_like(gates[0]))
        d_h, d_c, d_z = tf.scan(back, steps, last, reverse=True)
        h_before = tf.reshape(tf.concat([h[None], hs[:-1]], 0), [-1, kernel.shape[0]])
        d_kernel = tf.matmul(h_before, tf.reshape(d_z, [-1, kernel.shape[1]]), transpose_a=True)
        return d_z, d_kernel, d_h[0], d_c[0], None

    return (hs, cs), gradient
