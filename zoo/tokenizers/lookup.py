"""Exact look-ups of integer keys in plain arrays, which both engines can hold and search.

A table is a perfect hash by displacement (Belazzougui et al. 2009): a key's remainder picks a
bucket, and the bucket's offset moves all its keys to slots of their own. In bulk, that is several
times as fast as a binary search.
"""

from typing import NamedTuple

import numpy as np

from zoo.runtime.backend import Array, Arrays, Ops

# A code point has 21 bits, so (number, code point) packs into one int64.
SHIFT = 1 << 21
MAX_BUCKET = 10  # a bucket of n keys takes about 2 ** n tries to place


def pack_pair(ops: Ops, first: Array, point: Array) -> Array:
    """Pack an integer and a code point into one int64 key, element by element."""
    return ops.cast(first, "int64") * SHIFT + ops.cast(point, "int64")


class HashTable(NamedTuple):
    """Each bucket's offset, and each slot's int64 key and int32 value. A free slot has -1 and 0."""

    offsets: Array
    keys: Array
    values: Array

    def named(self, prefix: str) -> Arrays:
        """Return the three arrays, under names that start with `prefix`."""
        return {f"{prefix}_{name}": array for name, array in self._asdict().items()}

    @classmethod
    def from_named(cls, arrays: Arrays, prefix: str) -> "HashTable":
        """Put a table together from the arrays that `named` gave."""
        return cls(*(arrays[f"{prefix}_{name}"] for name in cls._fields))

    def look_up(self, ops: Ops, keys: Array) -> Array:
        """Return the value of each of the flat int64 `keys`, or 0 if the table lacks it."""
        slots = self._slots(ops, keys)
        return ops.where(ops.gather(self.keys, slots) == keys, ops.gather(self.values, slots), 0)

    def find(self, ops: Ops, keys: Array) -> tuple[Array, Array]:
        """Return the indices of those flat `keys` that the table has, and their values."""
        slots = self._slots(ops, keys)
        found = ops.true_indices(ops.gather(self.keys, slots) == keys)
        return found, ops.gather(self.values, ops.gather(slots, found))

    def _slots(self, ops: Ops, keys: Array) -> Array:
        return (keys + ops.gather(self.offsets, keys % self.offsets.shape[0])) % self.keys.shape[0]


def hash_table(keys: np.ndarray, values: np.ndarray) -> HashTable:
    """Build a table of keys that are not negative. Of a repeated key's values, the last stands."""
    keys, last = np.unique(keys[::-1].astype(np.int64), return_index=True)
    buckets, size = len(keys) | 1, 2 * len(keys) + 1
    while not _can_be_placed(keys, buckets, size):
        buckets, size = (buckets + buckets // 16 + 2) | 1, size + 2
    table = HashTable(np.zeros(buckets, np.int64), np.full(size, -1), np.zeros(size, np.int32))
    random, waiting = np.random.default_rng(0), keys
    while len(waiting):  # every bucket tries an offset, and keeps it if all its keys get a slot
        bucket = waiting % buckets
        table.offsets[bucket] = random.integers(size, size=len(bucket))
        slots = (waiting + table.offsets[bucket]) % size
        free = table.keys[slots] < 0
        table.keys[slots[free]] = waiting[free]
        won = table.keys[slots] == waiting
        failed = np.isin(bucket, bucket[~won])
        table.keys[slots[won & failed]] = -1
        waiting = waiting[failed]
    table.values[(keys + table.offsets[keys % buckets]) % size] = values[::-1][last]
    return table


def _can_be_placed(keys: np.ndarray, buckets: int, size: int) -> bool:
    """Say whether every bucket is small, and has no two keys that any offset gives one slot."""
    distinct = len(np.unique(keys % buckets * size + keys % size)) == len(keys)
    return distinct and np.bincount(keys % buckets).max(initial=0) <= MAX_BUCKET
