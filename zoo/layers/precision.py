"""The type in which a training step multiplies its large matrices. Weights stay float32."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import tensorflow as tf

_dtype = ContextVar("dtype", default="float32")


def best_for_cpu() -> str:
    """Return "bfloat16" if the CPU supports it natively and there is no GPU, or else "float32".

    bfloat16 about doubles the speed where the CPU has it, and is slow where it is emulated.
    """
    cpu = Path("/proc/cpuinfo")
    native = cpu.exists() and "avx512_bf16" in cpu.read_text()
    return "bfloat16" if native and not tf.config.list_physical_devices("GPU") else "float32"


@contextmanager
def matmul_precision(dtype: str) -> Iterator[None]:
    """Make `cast_for_matmul` cast to `dtype` in code that is traced inside this block.

    "auto" stands for the result of `best_for_cpu`.
    """
    token = _dtype.set(best_for_cpu() if dtype == "auto" else dtype)
    try:
        yield
    finally:
        _dtype.reset(token)


def cast_for_matmul(x: tf.Tensor) -> tf.Tensor:
    """Cast `x` to the type that `matmul_precision` has set, which is float32 by default."""
    return tf.cast(x, _dtype.get())
