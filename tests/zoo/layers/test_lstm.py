import keras
import numpy as np
import pytest
import tensorflow as tf

from zoo.layers.lstm import LSTM

MASK = np.array([[1, 1, 1, 1], [1, 1, 0, 0], [0, 0, 1, 1], [1, 0, 1, 0], [0, 0, 0, 0]], bool)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("mask", "steps"), [(None, 4), (MASK, 4), (MASK[:, :1], 1)])
def test_outputs_states_and_gradients_equal_keras(mask, steps, training):
    keras.utils.set_random_seed(0)
    x, h, c = (tf.random.normal(shape) for shape in ([5, steps, 2], [5, 3], [5, 3]))
    found = []
    stock = keras.layers.LSTM(3, return_sequences=True, return_state=True)
    ours = LSTM(3, return_sequences=True, return_state=True)
    for layer in (stock, ours):
        layer.build(x.shape)
        layer.set_weights(stock.get_weights())
        with tf.GradientTape() as tape:
            tape.watch([x, h, c])
            outputs = layer(x, initial_state=[h, c], mask=mask, training=training)
            loss = sum(tf.reduce_sum(tf.sin(y + i)) for i, y in enumerate(outputs))
        found.append([*outputs, *tape.gradient(loss, [x, h, c, *layer.trainable_weights])])
    for expected, actual in zip(*found, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("gpus", [[], ["GPU:0"]])
def test_on_a_gpu_keras_runs_the_loop_and_can_pick_cudnn(gpus, monkeypatch):
    layer, x, state = LSTM(3), tf.ones([1, 2, 2]), [tf.zeros([1, 3])] * 2
    layer.build(x.shape)
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda kind: gpus)
    monkeypatch.setattr(keras.layers.LSTM, "inner_loop", lambda *_: "Keras's")
    assert isinstance(layer.inner_loop(x, state, None), str) == bool(gpus)
