"""An LSTM that is faster on a CPU, with the weights and the answers of Keras's own."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

Tensors = Sequence[tf.Tensor]


@keras.saving.register_keras_serializable("zoo")
class LSTM(keras.layers.LSTM):
    """In training, only the recurrent product is in the time loop.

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

        mask = keras.tree.flatten(mask)[0]
        live = [] if mask is None else [tf.transpose(mask)[:, :, None]]
        weights = map(tf.convert_to_tensor, (cell.kernel, cell.recurrent_kernel, cell.bias))
        run = _run_for_training if training else _run
        outputs, last_c = run(tf.transpose(sequences, [1, 0, 2]), *weights, *initial_state, *live)
        shown = outputs
        if live:  # Keras gives zeros, not the initial state, before the first real step
            shown = tf.where(tf.cumsum(tf.cast(live[0], tf.int32)) > 0, outputs, 0.0)
        return shown[-1], tf.transpose(shown, [1, 0, 2]), [outputs[-1], last_c]


def _advance(z: tf.Tensor, h: tf.Tensor, c: tf.Tensor, *live: tf.Tensor) -> Tensors:
    """The output, the cell state and the gates, from what drives the gates."""
    i, f, g, o = tf.split(z, 4, axis=1)
    i, f, g, o = tf.sigmoid(i), tf.sigmoid(f), tf.tanh(g), tf.sigmoid(o)
    new_c = f * c + i * g
    new_h = o * tf.tanh(new_c)
    if live:
        new_h, new_c = tf.where(live[0], new_h, h), tf.where(live[0], new_c, c)
    return new_h, new_c, i, f, g, o


def _run(x: Any, kernel: Any, recurrent: Any, bias: Any, h: Any, c: Any, *live: Any) -> Tensors:
    """[time, batch, size] to each step's output, and the last cell state.

    With one product a step, the gates never leave the processor's cache.
    """
    if x.shape[0] == 1:  # a decoding step needs no loop, and no copy of the weights
        h, c, *_ = _advance(x[0] @ kernel + h @ recurrent + bias, h, c, *(m[0] for m in live))
        return h[None], c
    both = tf.concat([kernel, recurrent], 0)

    def advance(time: tf.Tensor, h: tf.Tensor, c: tf.Tensor, outputs: Any) -> Any:
        z = tf.nn.bias_add(tf.concat([x[time], h], 1) @ both, bias)
        h, c, *_ = _advance(z, h, c, *(m[time] for m in live))
        return time + 1, h, c, outputs.write(time, h)

    steps = tf.shape(x)[0]
    first = (0, h, c, tf.TensorArray(x.dtype, steps, element_shape=h.shape))
    _, _, c, outputs = tf.while_loop(
        lambda t, *_: t < steps, advance, first, maximum_iterations=steps
    )
    return outputs.stack(), c


@tf.custom_gradient
def _run_for_training(
    x: Any, kernel: Any, recurrent: Any, bias: Any, h: Any, c: Any, *live: Any
) -> tuple[Tensors, Callable[..., Any]]:
    # With nothing to differentiate, the loop does not keep each step's intermediate values.
    x, kernel, recurrent, bias, h, c = map(tf.stop_gradient, (x, kernel, recurrent, bias, h, c))
    steps, units, flat = tf.shape(x)[0], recurrent.shape[0], tf.reshape(x, [-1, kernel.shape[0]])
    projected = tf.reshape(tf.nn.bias_add(flat @ kernel, bias), [steps, -1, 4 * units])

    def advance(time: tf.Tensor, h: tf.Tensor, c: tf.Tensor, kept: list[Any]) -> Any:
        after = _advance(projected[time] + h @ recurrent, h, c, *(m[time] for m in live))
        values = (after[0], c, *after[1:])
        return time + 1, *after[:2], [k.write(time, v) for k, v in zip(kept, values, strict=True)]

    def collector(shape: Any) -> Any:
        return tf.TensorArray(x.dtype, steps, element_shape=shape, clear_after_read=False)

    first = (0, h, c, [collector(h.shape) for _ in range(7)])
    _, _, last_c, (outputs, *kept) = tf.while_loop(
        lambda t, *_: t < steps, advance, first, maximum_iterations=steps
    )
    hs = outputs.stack()

    def gradient(d_hs: tf.Tensor, d_c: tf.Tensor) -> Sequence[tf.Tensor | None]:
        transposed = tf.transpose(recurrent)

        def back(time: tf.Tensor, d_h: tf.Tensor, d_c: tf.Tensor, d_zs: Any) -> Any:
            before, after, i, f, g, o = (each.read(time) for each in kept)
            d_h += d_hs[time]
            if live:  # a masked step passes both on as they are
                on = tf.cast(live[0][time], x.dtype)
                past_h, past_c, d_h, d_c = d_h * (1 - on), d_c * (1 - on), d_h * on, d_c * on
            squashed = tf.tanh(after)
            d_c += tf.raw_ops.TanhGrad(y=squashed, dy=d_h * o)
            gates = [
                tf.raw_ops.SigmoidGrad(y=i, dy=d_c * g),
                tf.raw_ops.SigmoidGrad(y=f, dy=d_c * before),
                tf.raw_ops.TanhGrad(y=g, dy=d_c * i),
                tf.raw_ops.SigmoidGrad(y=o, dy=d_h * squashed),
            ]
            d_z = tf.concat(gates, 1)
            d_h, d_c = d_z @ transposed, d_c * f
            if live:
                d_h, d_c = d_h + past_h, d_c + past_c
            return time - 1, d_h, d_c, d_zs.write(time, d_z)

        last = (steps - 1, tf.zeros_like(h), d_c, collector([h.shape[0], 4 * units]))
        _, d_h, d_c, d_zs = tf.while_loop(
            lambda t, *_: t >= 0, back, last, maximum_iterations=steps
        )
        d_z = tf.reshape(d_zs.stack(), [-1, 4 * units])
        h_before = tf.reshape(tf.concat([h[None], hs[:-1]], 0), [-1, units])
        return (
            tf.reshape(tf.matmul(d_z, kernel, transpose_b=True), tf.shape(x)),
            tf.matmul(flat, d_z, transpose_a=True),
            tf.matmul(h_before, d_z, transpose_a=True),
            tf.reduce_sum(d_z, 0),
            d_h,
            d_c,
            *(None for _ in live),
        )

    return (hs, last_c), gradient
