"""These fail if TensorFlow's private API changes."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import keras
import pytest
import tensorflow as tf

from zoo.runtime.tensorflow_internals import cancellable, skip_gradient_aggregation


def test_another_thread_can_cancel_a_loop_and_its_own_calls_go_on():
    begun, cancels = threading.Event(), []

    @tf.function(autograph=False)
    def count_to(end):
        start = tf.numpy_function(lambda: begun.set() or 0, [], tf.int64)
        return tf.while_loop(lambda i: i < end, lambda i: [i + 1], [start])[0]

    def long_count():
        with cancellable() as cancel:
            cancels.append(cancel)
            return count_to(tf.constant(10**8, tf.int64))  # minutes, and so no hang

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(long_count)
        assert begun.wait(60)
        cancels[0]()
        assert count_to(tf.constant(3, tf.int64)) == 3
        with pytest.raises(tf.errors.CancelledError):
            running.result()


def test_keras_sums_gradients_in_the_method_that_is_replaced():
    optimizer, weight = keras.optimizers.SGD(1.0), keras.Variable(0.0)
    skip_gradient_aggregation(optimizer)
    with mock.patch.object(type(optimizer), "_all_reduce_sum_gradients") as replaced:
        optimizer.apply([tf.constant(1.0)], [weight])
        assert not replaced.called
        replaced.side_effect = lambda pairs: pairs
        keras.optimizers.SGD(1.0).apply([tf.constant(1.0)], [weight])
        assert replaced.called
