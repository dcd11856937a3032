"""Quantising weights to int8, in NumPy. `int8_graphs` writes the graphs that use the results."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from zoo.storage.weights import Weights

# A kernel is [inputs, outputs]. A table is [ids, size], and may also be multiplied, transposed.
Kind = Literal["kernel", "table"]


def part_shapes(kind: Kind, shape: Sequence[int]) -> dict[str, tuple[int, ...]]:
    """Return the shapes of the arrays that replace a weight. Only "int8" is not float32."""
    rows, columns = shape
    if kind == "kernel":
        return {"int8": (rows, columns), "scales": (columns,)}
    return {"int8": (rows, columns), "scales": (rows,), "mean": (columns,), "stddev": (columns,)}


def quantize_weights(weights: Weights, kinds: Mapping[str, Kind]) -> dict[str, np.ndarray]:
    """Replace each weight that has a kind by its parts, which are named "path/part"."""
    result: dict[str, np.ndarray] = {}
    for path, array in weights.items():
        if path in kinds:
            parts = _quantize_kernel(array) if kinds[path] == "kernel" else _quantize_table(array)
            result |= {f"{path}/{name}": part for name, part in parts.items()}
        else:
            result[path] = array
    return result


def _quantize_kernel(kernel: np.ndarray) -> dict[str, np.ndarray]:
    """Return parts such that the kernel is about int8 * scales."""
    # Without VNNI, an x86 CPU adds each two neighbouring products in 16 bits, and saturates.
    # That cannot happen if two neighbouring weights add up to at most 128, as inputs are below 256.
    pairs = kernel[:-1:2] + kernel[1::2]
    largest = np.maximum(_largest(kernel), _largest(pairs))
    scales = np.where(largest > 0, largest / 127, 1)
    scaled = kernel / scales
    return {"int8": np.rint(scaled, out=scaled).astype(np.int8), "scales": scales}


def _largest(array: np.ndarray) -> np.ndarray:
    return np.maximum(array.max(0, initial=0), -array.min(0, initial=0))


def _quantize_table(table: np.ndarray) -> dict[str, np.ndarray]:
    """Return parts such that the table is about int8 * scales[:, None] * stddev + mean.

    A few units of GPT-2's last state are a hundred times the others, and the table is nearly
    constant in just those. Multiplied by the table's `stddev`, all units fit into int8's range.
    """
    mean = table.mean(0)
    # Working on a few rows at a time saves memory, and keeps them in the CPU's cache.
    chunks = np.array_split(table, -(-len(table) // 256))
    stddev = np.sqrt(sum(np.square(chunk - mean).sum(0) for chunk in chunks) / len(table))
    parts = [_quantize_kernel(((c - mean) / np.where(stddev > 0, stddev, 1)).T) for c in chunks]
    return {
        "int8": np.concatenate([part["int8"].T for part in parts]),
        "scales": np.concatenate([part["scales"] for part in parts]),
        "mean": mean,
        "stddev": stddev,
    }
