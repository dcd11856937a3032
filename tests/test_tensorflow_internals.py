"""These fail if TensorFlow's private API changes."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf

from zoo.tensorflow_internals import cancellable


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
