"""What the project needs of TensorFlow's private API. The tests fail if that API changes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def cancellable() -> Iterator[Callable[[], None]]:
    """Give a function with which any thread can cancel this thread's graph calls in the block.

    A cancelled call raises `tf.errors.CancelledError` at the next iteration of any of its loops.
    """
    from tensorflow.python.eager import cancellation

    manager = cancellation.CancellationManager()
    with cancellation.CancellationManagerContext(manager):
        yield manager.start_cancel
