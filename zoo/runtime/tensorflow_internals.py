"""The private APIs of TensorFlow and Keras that the project needs. Tests fail if they change."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def cancellable() -> Iterator[Callable[[], None]]:
    """Give a function with which any thread can cancel this thread's graph calls in the block.

    A cancelled call raises `tf.errors.CancelledError` at the next iteration of any of its loops.
    """
    from tensorflow.python.eager import cancellation

    manager = cancellation.CancellationManager()
    with cancellation.CancellationManagerContext(manager):
        yield manager.start_cancel


def skip_gradient_aggregation(optimizer: Any) -> None:
    """Stop a Keras optimiser from summing gradients over the replicas.

    A step that clips by the global norm has summed them already, and Keras has no option for that.
    """
    optimizer._all_reduce_sum_gradients = lambda pairs: pairs
