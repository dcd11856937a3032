"""tf.data pipelines. The batch at any step is a function of the seed and that step alone."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from zoo.settings import Config

ROW = "row"  # in every batch: each row's place in the whole batch, or -1 for a stand-in

Batch = Mapping[str, tf.Tensor]


class Batches(Protocol):
    @property
    def steps(self) -> int:
        """Batches in one pass over the data."""

    def one_pass(self, number: int | None, skip: int = 0) -> Iterator[Mapping[str, np.ndarray]]:
        """Pass `number` in its shuffled order, or unshuffled for None, from batch `skip` on."""


class Sequences(NamedTuple):
    """Sequences as slices of one array, so that a corpus takes no more room than its ids."""

    columns: Mapping[str, np.ndarray]  # each [positions, ...]
    starts: np.ndarray
    ends: np.ndarray


@dataclass(frozen=True)
class BucketedBatches:
    """Examples of similar length, padded with zeros to one of a few widths.

    One width gives batches of a fixed length. An example has one sequence from each entry of
    `sequences`, whose key names its mask in the batch, and one row of each of `values`.
    """

    sequences: Mapping[str, Sequences]
    widths: Sequence[int]
    batch_size: int
    seed: int
    values: Mapping[str, np.ndarray] | None = None
    fill: bool = False  # a narrower batch has more rows, so that steps hold about as many tokens

    def _members(self) -> Iterator[tuple[np.ndarray, int]]:
        """Each width's examples, and the batches that they make."""
        lengths = np.max([s.ends - s.starts for s in self.sequences.values()], axis=0)
        if lengths.max() > self.widths[-1]:
            raise RuntimeError("A sequence is longer than the widest bucket. Window it first.")
        bucket = np.searchsorted(self.widths, lengths)
        for index, width in enumerate(self.widths):
            members = np.flatnonzero(bucket == index)
            rows = self.batch_size * self.widths[-1] // width if self.fill else self.batch_size
            yield members, -(-len(members) // rows)

    @property
    def steps(self) -> int:
        return sum(count for _, count in self._members())

    def one_pass(self, number: int | None, skip: int = 0) -> Iterator[Mapping[str, np.ndarray]]:
        random = np.random.default_rng([self.seed, number or 0])
        shuffled = np.arange if number is None else random.permutation
        plan = []
        for members, count in self._members():
            if count:
                # Even parts: a last batch of two examples would make a noisy step.
                parts = np.array_split(members[shuffled(len(members))], count)
                plan += parts
        for index in shuffled(len(plan))[skip:]:
            yield self.batch(plan[index])

    def batch(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        batch = {name: column[rows] for name, column in (self.values or {}).items()}
        batch[ROW] = np.arange(len(rows), dtype=np.int32)
        for mask_name, (columns, starts, ends) in self.sequences.items():
            width = self.widths[np.searchsorted(self.widths, np.max(ends[rows] - starts[rows]))]
            positions = starts[rows, None] + np.arange(width)
            batch[mask_name] = mask = positions < ends[rows, None]
            for name, column in columns.items():
                batch[name] = np.zeros(mask.shape + column.shape[1:], column.dtype)
                batch[name][mask] = column[positions[mask]]
        return batch


@dataclass(frozen=True)
class BpttBatches:
    """One long run of tokens, read side by side in `batch_size` lanes of a fixed length.

    Each row of a batch goes on where it ended in the batch before, so a recurrent state can be
    carried. The run is a ring, and each shuffled pass enters it somewhere else.
    """

    ids: np.ndarray
    length: int
    batch_size: int
    seed: int

    @property
    def _lane(self) -> int:
        # A short text fills fewer lanes, or each would be too short to give its tokens a context.
        return max(-(-len(self.ids) // self.batch_size), min(len(self.ids), 4 * self.length))

    @property
    def steps(self) -> int:
        return -(-self._lane // self.length)

    def one_pass(self, number: int | None, skip: int = 0) -> Iterator[Mapping[str, np.ndarray]]:
        total = len(self.ids)
        entry = 0 if number is None else np.random.default_rng([self.seed, number]).integers(total)
        for step in range(skip, self.steps):
            along = np.arange(step * self.length, min((step + 1) * self.length, self._lane))
            positions = np.arange(self.batch_size)[:, None] * self._lane + along
            yield {
                "previous": self.ids[(entry + positions - 1) % total].astype(np.int32),
                "target": self.ids[(entry + positions) % total].astype(np.int32),
                "mask": positions < total,
                "fresh": np.full(self.batch_size, step == 0),
                ROW: np.arange(self.batch_size, dtype=np.int32),
            }


def steps_per_epoch(batches: Batches, config: Config) -> int:
    return config.steps_per_epoch or batches.steps * -(-config.min_epoch_steps // batches.steps)


def training_stream(batches: Batches, step: int) -> tf.data.Dataset:
    """Shuffled passes without end, from the run's `step` on."""

    def generate() -> Iterator[Mapping[str, np.ndarray]]:
        number, skip = divmod(step, batches.steps)
        while True:
            yield from batches.one_pass(number, skip)
            number, skip = number + 1, 0

    return _dataset(generate, batches)


def validation_pass(batches: Batches) -> tf.data.Dataset:
    return _dataset(lambda: batches.one_pass(None), batches)


def _dataset(
    generate: Callable[[], Iterator[Mapping[str, np.ndarray]]], batches: Batches
) -> tf.data.Dataset:
    specs = {
        name: tf.TensorSpec([None] * min(array.ndim, 2) + list(array.shape[2:]), array.dtype)
        for name, array in next(batches.one_pass(None)).items()
    }
    options = tf.data.Options()
    options.autotune.enabled = False  # its thread can keep a run idle for seconds after an epoch
    dataset = tf.data.Dataset.from_generator(generate, output_signature=specs)
    return dataset.prefetch(2).with_options(options)
