"""The type in which a training step multiplies its large matrices. Weights stay float32."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import tensorflow as tf

_dtype = ContextVar("dtype", default="float32")


def best_for_cpu() -> str:
    """bfloat16 about doubles the speed where the CPU has it, and is slow where it is emulated."""
    cpu = Path("/proc/cpuinfo")
    native = cpu.exists() and "avx512_bf16" in cpu.read_text()
    return "bfloat16" if native and not tf.config.list_physical_devices("GPU") else "float32"


@contextmanager
def matmul_precision(dtype: str) -> Iterator[None]:
    """Sets the type of `cast_for_matmul` in whatever is traced inside. `dtype` may be "auto"."""
    token = _dtype.set(best_for_cpu() if dtype == "auto" else dtype)
    try:
        yield
    finally:
        _dtype.reset(token)


def cast_for_matmul(x: tf.Tensor) -> tf.Tensor:
    return tf.cast(x, _dtype.get())
