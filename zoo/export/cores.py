"""A network's heavy arithmetic, marked so that another runtime can take it over.

A core is a function from [rows, size] float tensors to one such tensor, in which each row is
worked on alone. Everything around the cores stays as it is: see zoo/export/int8.py.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import tensorflow as tf

Core = Callable[..., tf.Tensor]
Runner = Callable[[str, Core, list[tf.Tensor]], tf.Tensor]

_runner: ContextVar[Runner | None] = ContextVar("runner", default=None)


def run_core(name: str, core: Core, *rows: tf.Tensor, for_int8: Core | None = None) -> tf.Tensor:
    """Return `core(*rows)`, or hand the call to the runner that `use_core_runner` has set.

    Within one network, a `name` must always stand for the same function.
    `for_int8` is that function in a form that is faster in LiteRT, or suffers less from rounding.
    """
    runner = _runner.get()
    return core(*rows) if runner is None else runner(name, for_int8 or core, list(rows))


@contextmanager
def use_core_runner(runner: Runner | None) -> Iterator[None]:
    """Use `runner` for every core that is traced inside this block. None runs cores directly."""
    token = _runner.set(runner)
    try:
        yield
    finally:
        _runner.reset(token)
