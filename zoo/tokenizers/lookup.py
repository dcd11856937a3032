"""Exact look-ups in sorted arrays, which need no table initialiser when an export loads."""

import numpy as np

from zoo.runtime.backend import Array, Ops

# A code point has 21 bits, so (number, code point) packs into one int64.
SHIFT = 1 << 21
LAST_KEY = np.iinfo(np.int64).max  # closes every table, so that a search never ends past it


def pack_pair(ops: Ops, first: Array, point: Array) -> Array:
    """Pack an integer and a code point into one int64 key, element by element."""
    return ops.cast(first, "int64") * SHIFT + ops.cast(point, "int64")


def sorted_table(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the int64 keys and int32 values in the form that `look_up` takes."""
    order = np.argsort(keys)
    return np.r_[keys[order].astype(np.int64), LAST_KEY], np.r_[values[order], 0].astype(np.int32)


def look_up(ops: Ops, table_keys: Array, table_values: Array, keys: Array) -> Array:
    """Return the value of each of the flat int64 `keys`, or 0 if the table lacks it."""
    places = ops.searchsorted(table_keys, keys)
    return ops.where(ops.gather(table_keys, places) == keys, ops.gather(table_values, places), 0)


def find(ops: Ops, table_keys: Array, keys: Array) -> tuple[Array, Array]:
    """Return the indices of those flat `keys` that the table has, and their places in it."""
    places = ops.searchsorted(table_keys, keys)
    found = ops.true_indices(ops.gather(table_keys, places) == keys)
    return found, ops.gather(places, found)
