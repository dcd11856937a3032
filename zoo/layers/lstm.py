"""An LSTM that is faster on a CPU, with the weights and the answers of Keras's own."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from zoo.layers.fusion import FusedOp, converting, fused

Tensors = Sequence[tf.Tensor]

# Keras orders the gates as input, forget, cell, output, and ONNX as input, output, forget, cell.
_TO_ONNX, _FROM_ONNX = (0, 3, 1, 2), (0, 2, 3, 1)


@keras.saving.register_keras_serializable("zoo")
class LSTM(keras.layers.LSTM):
    """A drop-in Keras LSTM that keeps only the recurrent product in the training time loop.

    The input's projection and both weight gradients become one large matrix product each, where
    Keras has a small one for every step. Anything unusual, and cuDNN on a GPU, is left to Keras.
    """

    def inner_loop(
        self, sequences: Any, initial_state: Any, mask: Any, training: bool = False
    ) -> Any:
        cell = self.cell
        supported = (
            cell.activation is keras.activations.tanh
            and cell.recurrent_activation is keras.activations.sigmoid
            and cell.use_bias
            and not (cell.dropout or cell.recurrent_dropout)
            and not (self.go_backwards or self.zero_output_for_mask)
        )
        if not supported or (self.use_cudnn and tf.config.list_logical_devices("GPU")):
            return super().inner_loop(sequences, initial_state, mask, training)

        mask = keras.tree.flatten(mask)[0]
        masks = [] if mask is None else [tf.transpose(mask)[:, :, None]]
        weights = map(tf.convert_to_tensor, (cell.kernel, cell.recurrent_kernel, cell.bias))
        run = _run_for_training if training else _run_for_inference
        if converting() and not masks and sequences.shape[1] != 1:
            run = _run_as_onnx_operator
        outputs, last_c = run(tf.transpose(sequences, [1, 0, 2]), *weights, *initial_state, *masks)
        masked_outputs = outputs
        if masks:  # Keras gives zeros, not the initial state, before the first real step
            masked_outputs = tf.where(tf.cumsum(tf.cast(masks[0], tf.int32)) > 0, outputs, 0.0)
        return masked_outputs[-1], tf.transpose(masked_outputs, [1, 0, 2]), [outputs[-1], last_c]


def _cell_step(z: tf.Tensor, h: tf.Tensor, c: tf.Tensor, *masks: tf.Tensor) -> Tensors:
    """Compute one LSTM step from the gates' pre-activations `z`, [batch, 4 * units].

    Returns the new h and c, then the four gates. Rows that `masks` excludes keep their h and c.
    """
    i, f, g, o = tf.split(z, 4, axis=1)
    i, f, g, o = tf.sigmoid(i), tf.sigmoid(f), tf.tanh(g), tf.sigmoid(o)
    new_c = f * c + i * g
    new_h = o * tf.tanh(new_c)
    if masks:
        new_h, new_c = tf.where(masks[0], new_h, h), tf.where(masks[0], new_c, c)
    return new_h, new_c, i, f, g, o


def _run_for_inference(
    x: Any, kernel: Any, recurrent: Any, bias: Any, h: Any, c: Any, *masks: Any
) -> Tensors:
    """Run the LSTM over [time, batch, size], and return every step's output and the last c.

    With one product per step, the gates never leave the processor's cache.
    """
    if x.shape[0] == 1:  # a decoding step needs no loop, and no copy of the weights
        h, c, *_ = _cell_step(x[0] @ kernel + h @ recurrent + bias, h, c, *(m[0] for m in masks))
        return h[None], c
    joint_kernel = tf.concat([kernel, recurrent], 0)

    def forward_step(time: tf.Tensor, h: tf.Tensor, c: tf.Tensor, outputs: Any) -> Any:
        z = tf.nn.bias_add(tf.concat([x[time], h], 1) @ joint_kernel, bias)
        h, c, *_ = _cell_step(z, h, c, *(m[time] for m in masks))
        return time + 1, h, c, outputs.write(time, h)

    steps = tf.shape(x)[0]
    loop_vars = (0, h, c, tf.TensorArray(x.dtype, steps, element_shape=h.shape))
    _, _, c, outputs = tf.while_loop(
        lambda t, *_: t < steps, forward_step, loop_vars, maximum_iterations=steps
    )
    return outputs.stack(), c


def _run_as_onnx_operator(
    x: Any, kernel: Any, recurrent: Any, bias: Any, h: Any, c: Any
) -> Tensors:
    """Return what `_run_for_inference` does, with the tensors laid out for ONNX's LSTM."""

    def reorder(weights: tf.Tensor, order: Sequence[int]) -> tf.Tensor:
        gates = tf.split(weights, 4, -1)
        return tf.concat([gates[index] for index in order], -1)

    def lstm(x: Any, w: Any, r: Any, b: Any, lengths: Any, h: Any, c: Any) -> Tensors:
        weights = tf.transpose(w[0]), tf.transpose(r[0]), tf.add(*tf.split(b[0], 2))
        outputs, c = _run_for_inference(
            x, *(reorder(each, _FROM_ONNX) for each in weights), h[0], c[0]
        )
        return outputs[:, None], outputs[-1:], c[None]

    w, r, b = (tf.transpose(reorder(each, _TO_ONNX))[None] for each in (kernel, recurrent, bias))
    b, lengths = tf.concat([b, tf.zeros_like(b)], 1), tf.fill(tf.shape(x)[1:2], tf.shape(x)[0])
    operator = FusedOp("LSTM", {"hidden_size": recurrent.shape[0]})
    outputs, _, c = fused(operator, lstm, x, w, r, b, lengths, h[None], c[None])
    return tf.squeeze(outputs, 1), c[0]


@tf.custom_gradient
def _run_for_training(
    x: Any, kernel: Any, recurrent: Any, bias: Any, h: Any, c: Any, *masks: Any
) -> tuple[Tensors, Callable[..., Any]]:
    """Return what `_run_for_inference` does, with a hand-written backward pass through time."""
    # With nothing to differentiate, the loop does not keep each step's intermediate values.
    x, kernel, recurrent, bias, h, c = map(tf.stop_gradient, (x, kernel, recurrent, bias, h, c))
    steps, units, flat = tf.shape(x)[0], recurrent.shape[0], tf.reshape(x, [-1, kernel.shape[0]])
    projected = tf.reshape(tf.nn.bias_add(flat @ kernel, bias), [steps, -1, 4 * units])
    projected = tf.ensure_shape(projected, [None, h.shape[0], None])

    def forward_step(time: tf.Tensor, h: tf.Tensor, c: tf.Tensor, saved: list[Any]) -> Any:
        after = _cell_step(projected[time] + h @ recurrent, h, c, *(m[time] for m in masks))
        values = (after[0], c, *after[1:])
        return time + 1, *after[:2], [k.write(time, v) for k, v in zip(saved, values, strict=True)]

    def tensor_array(shape: Any) -> Any:
        return tf.TensorArray(x.dtype, steps, element_shape=shape, clear_after_read=False)

    loop_vars = (0, h, c, [tensor_array(h.shape) for _ in range(7)])
    _, _, last_c, (outputs, *saved) = tf.while_loop(
        lambda t, *_: t < steps, forward_step, loop_vars, maximum_iterations=steps
    )
    hs = outputs.stack()

    def gradient(d_hs: tf.Tensor, d_c: tf.Tensor) -> Sequence[tf.Tensor | None]:
        transposed = tf.transpose(recurrent)

        def backward_step(time: tf.Tensor, d_h: tf.Tensor, d_c: tf.Tensor, d_zs: Any) -> Any:
            c_before, c_after, i, f, g, o = (each.read(time) for each in saved)
            d_h += d_hs[time]
            if masks:  # a masked step passes both gradients on unchanged
                active = tf.cast(masks[0][time], x.dtype)
                skipped_d_h, skipped_d_c, d_h, d_c = (
                    d_h * (1 - active),
                    d_c * (1 - active),
                    d_h * active,
                    d_c * active,
                )
            tanh_c = tf.tanh(c_after)
            d_c += tf.raw_ops.TanhGrad(y=tanh_c, dy=d_h * o)
            gates = [
                tf.raw_ops.SigmoidGrad(y=i, dy=d_c * g),
                tf.raw_ops.SigmoidGrad(y=f, dy=d_c * c_before),
                tf.raw_ops.TanhGrad(y=g, dy=d_c * i),
                tf.raw_ops.SigmoidGrad(y=o, dy=d_h * tanh_c),
            ]
            d_z = tf.concat(gates, 1)
            d_h, d_c = d_z @ transposed, d_c * f
            if masks:
                d_h, d_c = d_h + skipped_d_h, d_c + skipped_d_c
            return time - 1, d_h, d_c, d_zs.write(time, d_z)

        last = (steps - 1, tf.zeros_like(h), d_c, tensor_array([h.shape[0], 4 * units]))
        _, d_h, d_c, d_zs = tf.while_loop(
            lambda t, *_: t >= 0, backward_step, last, maximum_iterations=steps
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
            *(None for _ in masks),
        )

    return (hs, last_c), gradient
