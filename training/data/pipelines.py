"""tf.data pipelines of (inputs, targets, sample weights).

The batch at any step is a function of the seed and that step alone. NumPy plans which examples go
into each batch, and tf.data operations gather and pad them.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from zoo.settings import Config

Columns = Mapping[str, tf.Tensor]
Element = tuple[Any, Any, Any]  # the network's inputs, the targets and the sample weights

MAX_ORDERS = 32  # after this many epochs of a user's own `fit`, the shuffled orders repeat


class Batches(ABC):
    """Encoded examples, and the way in which they are batched."""

    steps: int  # batches in one pass over the data

    @abstractmethod
    def plan(self, pass_number: int | None) -> list[np.ndarray]:
        """Return the argument of `gather` for each batch of a pass, unshuffled for pass None."""

    @abstractmethod
    def gather(self, indices: tf.Tensor) -> Element:
        """Build one batch, in TensorFlow operations."""

    def in_order(self) -> tf.data.Dataset:
        """Return one unshuffled pass, as for validation."""
        return self._dataset_from_plan(self.plan(None), tf.data.Dataset.range(self.steps))

    def shuffled(self, first_step: int, count: int) -> tf.data.Dataset:
        """Return the batches of `count` training steps, which may span several passes."""
        number, skip = divmod(first_step, self.steps)
        passes = range(number, number + -(-(skip + count) // self.steps))
        plan = [indices for each in passes for indices in self.plan(each)]
        return self._dataset_from_plan(plan[skip : skip + count], tf.data.Dataset.range(count))

    def reshuffling(self) -> tf.data.Dataset:
        """Return one pass, which takes the order of the run's next pass at each new iteration."""
        plan = [indices for number in range(MAX_ORDERS) for indices in self.plan(number)]
        started = tf.Variable(0, dtype=tf.int64, trainable=False)

        def next_pass(_: tf.Tensor) -> tf.data.Dataset:
            first = (started.assign_add(1) - 1) % MAX_ORDERS * self.steps
            return tf.data.Dataset.range(first, first + self.steps)

        positions = tf.data.Dataset.range(1).flat_map(next_pass)
        return self._dataset_from_plan(
            plan, positions.apply(tf.data.experimental.assert_cardinality(self.steps))
        )

    @functools.cached_property
    def _traced_gather(self) -> Any:
        return tf.function(self.gather, [tf.TensorSpec([None], tf.int64)], autograph=False)

    def _dataset_from_plan(
        self, plan: Sequence[np.ndarray], positions: tf.data.Dataset
    ) -> tf.data.Dataset:
        """Return a data set that gathers the batch `plan[i]` for each i in `positions`."""
        indices = tf.constant(np.concatenate(plan), tf.int64)
        edges = tf.constant(np.cumsum([0, *map(len, plan)]))
        gather = self._traced_gather
        dataset = positions.map(lambda i: gather(indices[edges[i] : edges[i + 1]]))
        options = tf.data.Options()
        # The autotuner's thread can keep a run idle for seconds after an epoch.
        options.autotune.enabled = False
        return dataset.prefetch(2).with_options(options)


class Sequences(NamedTuple):
    """Sequences as slices of one array, so that a corpus takes no more room than its ids."""

    columns: Mapping[str, Any]  # arrays of the shape [positions, ...]
    starts: np.ndarray
    ends: np.ndarray


class BucketedBatches(Batches):
    """Examples of similar length, padded on the right with zeros to one of a few widths.

    Args:
        sequences: An example has one sequence from each entry, whose key names its padding mask.
        arrange: Turns the gathered columns, masks and values into a dataset's element.
        widths: The padded lengths, in rising order.
        values: Arrays with one row for each example.
        fill: Gives a narrower batch more rows, so that all batches hold about as many tokens.
    """

    def __init__(
        self,
        sequences: Mapping[str, Sequences],
        arrange: Callable[[Columns], Element],
        widths: Sequence[int],
        batch_size: int,
        seed: int,
        values: Mapping[str, Any] | None = None,
        fill: bool = False,
    ) -> None:
        self.sequences = {
            mask: each._replace(columns=_as_tensors(each.columns))
            for mask, each in sequences.items()
        }
        self.arrange, self.widths, self.batch_size, self.seed = arrange, widths, batch_size, seed
        self.values = _as_tensors(values or {})
        self.lengths = np.max([each.ends - each.starts for each in sequences.values()], axis=0)
        if self.lengths.max() > widths[-1]:
            raise RuntimeError("A sequence is longer than the widest bucket. Window it first.")
        self._bounds = {
            mask: (tf.constant(each.starts, tf.int64), tf.constant(each.ends, tf.int64))
            for mask, each in sequences.items()
        }
        self._buckets = []  # the examples of each width, and how many batches they make
        bucket = np.searchsorted(widths, self.lengths)
        for index, width in enumerate(widths):
            if len(members := np.flatnonzero(bucket == index)):
                rows = batch_size * widths[-1] // width if fill else batch_size
                self._buckets.append((members, -(-len(members) // rows)))
        self.steps = sum(count for _, count in self._buckets)

    def column(self, name: str) -> np.ndarray:
        """Return a column of the sequences, over all their positions."""
        return np.asarray(
            next(s.columns[name] for s in self.sequences.values() if name in s.columns)
        )

    def plan(self, pass_number: int | None) -> list[np.ndarray]:
        """Return each batch's example indices. All the examples in a batch share a bucket."""
        random = np.random.default_rng([self.seed, pass_number or 0])
        order = np.arange if pass_number is None else random.permutation
        plan = []
        for members, count in self._buckets:
            # Split evenly, because a last batch of two examples would make a noisy step.
            plan += np.array_split(members[order(len(members))], count)
        return [plan[index] for index in order(len(plan))]

    def gather(self, indices: tf.Tensor) -> Element:
        """Pad the examples at `indices` to the smallest width that fits, and `arrange` them."""
        batch = {name: tf.gather(column, indices) for name, column in self.values.items()}
        widths = tf.constant(self.widths, tf.int64)
        for mask_name, sequences in self.sequences.items():
            starts, ends = (tf.gather(bound, indices)[:, None] for bound in self._bounds[mask_name])
            width = tf.reduce_min(widths[widths >= tf.reduce_max(ends - starts)])
            positions = starts + tf.range(width)
            batch[mask_name] = mask = positions < ends
            for name, column in sequences.columns.items():
                rows = _integers_to_int32(tf.gather(column, tf.where(mask, positions, 0)))
                kept = mask[(..., *[None] * (rows.shape.rank - 2))]
                batch[name] = tf.where(kept, rows, tf.zeros([], rows.dtype))
        return self.arrange(batch)


class BpttBatches(Batches):
    """One long token sequence, cut into `batch_size` parallel streams, for truncated BPTT.

    Each row of a batch continues the same row of the batch before, so a recurrent state can be
    carried. The sequence wraps around, and each shuffled pass starts at another offset.
    """

    def __init__(self, ids: np.ndarray, length: int, batch_size: int, seed: int) -> None:
        self._ids = tf.constant(ids)
        self.length, self.batch_size, self.seed = length, batch_size, seed
        # A short text fills fewer streams, or each would be too short to give its tokens a context.
        self._stream_length = max(-(-len(ids) // batch_size), min(len(ids), 4 * length))
        self.steps = -(-self._stream_length // length)

    @property
    def ids(self) -> np.ndarray:
        """Return the whole token sequence."""
        return np.asarray(self._ids)

    def plan(self, pass_number: int | None) -> list[np.ndarray]:
        """Return each batch's [offset of the pass, first position within the streams]."""
        random = np.random.default_rng([self.seed, pass_number or 0])
        offset = 0 if pass_number is None else random.integers(len(self._ids))
        return [np.array([offset, step * self.length]) for step in range(self.steps)]

    def gather(self, indices: tf.Tensor) -> Element:
        """Return the previous tokens, the targets and the weights, each [batch_size, steps]."""
        offset, start, total = indices[0], indices[1], len(self._ids)
        stream_positions = tf.range(start, tf.minimum(start + self.length, self._stream_length))
        positions = (
            tf.range(self.batch_size, dtype=tf.int64)[:, None] * self._stream_length
            + stream_positions
        )
        previous, targets = (
            tf.cast(tf.gather(self._ids, (offset + positions + shift) % total), tf.int32)
            for shift in (-1, 0)
        )
        return previous, targets, as_weights(positions < total)


def as_weights(mask: tf.Tensor) -> tf.Tensor:
    """Turn a boolean mask into Keras's sample weights."""
    return tf.cast(mask, tf.float32)


def steps_per_epoch(batches: Batches, config: Config) -> int:
    """Return the configured number, or else enough whole passes to reach `min_epoch_steps`."""
    return config.steps_per_epoch or batches.steps * -(-config.min_epoch_steps // batches.steps)


def _as_tensors(arrays: Mapping[str, Any]) -> dict[str, tf.Tensor]:
    return {name: tf.convert_to_tensor(array) for name, array in arrays.items()}


def _integers_to_int32(values: tf.Tensor) -> tf.Tensor:
    """Cast integers to int32, because ids may be stored in fewer bits than the networks take."""
    return tf.cast(values, tf.int32) if values.dtype.is_integer else values
