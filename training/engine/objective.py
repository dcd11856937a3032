"""The Keras model that a run trains: a family's network together with its losses."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from training.data.pipelines import Element
from training.engine.cluster import sum_over_replicas
from training.engine.optimizers import make_optimizer
from zoo.layers.precision import matmul_precision
from zoo.settings import Config
from zoo.storage.weights import own_weights

# Turns the item counts of some rows into those of the whole batch.
TotalItems = Callable[[tf.Tensor], tf.Tensor]


class Batch(NamedTuple):
    """An element of the data set, with its place in the run."""

    inputs: Any
    targets: Any
    weights: Any  # 1 for a target that counts, and 0 for padding
    rows: tf.Tensor  # each row's index in the whole batch, or -1 for a placeholder
    starts_pass: tf.Tensor  # whether this is the first batch of a pass over the data

    @classmethod
    def of(cls, element: Element, starts_pass: Any = True) -> "Batch":
        """Wrap a whole batch of the data set."""
        rows = tf.range(tf.shape(tf.nest.flatten(element)[0])[0])
        return cls(*element, rows, tf.convert_to_tensor(starts_pass))

    def take(self, indices: tf.Tensor) -> "Batch":
        """Return the rows at `indices`."""
        inputs, targets, weights, rows = tf.nest.map_structure(
            lambda values: tf.gather(values, indices), self[:4]
        )
        return Batch(inputs, targets, weights, rows, self.starts_pass)

    def shard(self) -> "Batch":
        """Return this replica's rows. If none is left for it, it gets a placeholder row."""
        context = tf.distribute.get_replica_context()
        if context.num_replicas_in_sync == 1:
            return self
        rows = self.rows[context.replica_id_in_sync_group :: context.num_replicas_in_sync]
        rows = tf.concat([rows, [-1]], 0)[: tf.maximum(tf.size(rows), 1)]
        return self.take(tf.maximum(rows, 0))._replace(rows=rows)


class Loss(NamedTuple):
    """One loss term: its mean, the number of items in that mean, and its weight in the total."""

    mean: tf.Tensor
    items: tf.Tensor  # how many things it is the mean of, so that an epoch's mean is exact
    weight: float | tf.Tensor = 1.0


def masked_mean(losses: tf.Tensor, mask: tf.Tensor) -> Loss:
    """Return the mean of `losses` where `mask` is true, with the number of those items."""
    items = tf.reduce_sum(tf.cast(mask, tf.float32))
    return Loss(tf.math.divide_no_nan(tf.reduce_sum(tf.where(mask, losses, 0.0)), items), items)


class Objective(keras.Model):
    """Wraps a network with its losses, and provides the training and validation steps.

    A family subclasses this, names its loss terms in `terms`, and computes them in
    `compute_losses`. The logged `loss` is the terms' weighted sum, without L2. With several terms,
    each is logged too. To need less memory, a training batch is split into `accumulation_steps`
    micro-batches, whose gradients are accumulated.
    """

    terms: tuple[str, ...]

    def __init__(self, network: keras.Model, settings: Config, accumulation_steps: int = 1) -> None:
        super().__init__(name="objective")
        self.network = network
        self.settings = settings
        self.accumulation_steps = accumulation_steps
        logged = ("loss", *self.terms) if len(self.terms) > 1 else ("loss",)
        self.means = {name: keras.metrics.Mean(name=name) for name in logged}
        self.scores: list[keras.metrics.Metric] = []  # extra metrics for `compute_losses` to update
        self.built = True

    def compute_losses(self, batch: Batch, training: bool) -> dict[str, Loss]:
        """Run the network on `batch`, and return a `Loss` for each name in `terms`."""
        raise NotImplementedError

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        """The running means of the losses, followed by the family's own `scores`."""
        return [*self.means.values(), *self.scores]

    def set_up(self) -> None:
        """Compile with the configured optimiser, and create its variables."""
        single_replica = self.distribute_strategy.num_replicas_in_sync == 1
        optimizer = make_optimizer(self.settings, self.trainable_weights, fused=single_replica)
        self.compile(optimizer=optimizer, jit_compile=self.settings.xla and single_replica)

    def state(self) -> dict[str, keras.Variable]:
        """Return every variable that the next step depends on, and the epoch's running means."""
        groups = {
            "weights": own_weights(self),
            "optimizer": self.optimizer.variables,
            "metrics": self.metrics_variables,
        }
        return {f"{name}/{i}": v for name, group in groups.items() for i, v in enumerate(group)}

    def train_step(self, batch: Batch) -> None:
        """Update the weights and the running means from this replica's share of a batch."""
        self._reseed_random_layers()
        gradients = (
            self._accumulate_gradients(batch)
            if self.accumulation_steps > 1
            else self._compute_gradients(batch, sum_over_replicas)[0]
        )
        gradients = sum_over_replicas(gradients)
        if self.settings.clip_norm:
            gradients, _ = tf.clip_by_global_norm(gradients, self.settings.clip_norm)
        self.optimizer.apply(gradients, self.trainable_weights)

    def test_step(self, batch: Batch) -> None:
        """Update the running means from this replica's share of a validation batch."""
        losses = self._losses_ignoring_placeholder(batch, training=False)
        self._update_loss_means(losses, _item_shares(losses, sum_over_replicas))

    def _compute_gradients(
        self, batch: Batch, total_items: TotalItems
    ) -> tuple[list[tf.Tensor], tf.Tensor]:
        """Return these rows' part of the mean loss's gradients, and how many items they have."""
        weights, main = self.trainable_weights, self.terms[0]
        with tf.GradientTape() as tape, matmul_precision(self.settings.precision):
            losses = self._losses_ignoring_placeholder(batch, training=True)
            with tape.stop_recording():
                shares = _item_shares(losses, total_items)
            loss = self._update_loss_means(losses, shares)
            if self.settings.l2:
                squares = [tf.reduce_sum(tf.square(w)) for w in weights if w.ndim >= 2]
                loss += shares[main] * self.settings.l2 * tf.add_n(squares)
        # An embedding's gradient lists a row once for each use. Summed, it has the true norm.
        return [tf.convert_to_tensor(g) for g in tape.gradient(loss, weights)], losses[main].items

    def _accumulate_gradients(self, batch: Batch) -> list[tf.Tensor]:
        """Return this replica's part of the gradients, computed one micro-batch at a time."""

        def add(index: tf.Tensor, sums: list[tf.Tensor], total: tf.Tensor) -> Any:
            rows = batch.take(tf.range(index, tf.size(batch.rows), self.accumulation_steps))
            gradients, items = self._compute_gradients(rows, lambda items: items)
            sums = [old + items * new for old, new in zip(sums, gradients, strict=True)]
            return index + 1, sums, total + items

        micro_batches = tf.minimum(self.accumulation_steps, tf.size(batch.rows))
        loop_vars = (0, [tf.zeros(weight.shape) for weight in self.trainable_weights], 0.0)
        _, sums, total = tf.while_loop(
            lambda index, *_: index < micro_batches, add, loop_vars, parallel_iterations=1
        )
        total = sum_over_replicas(total)
        return [tf.math.divide_no_nan(each, total) for each in sums]

    def _losses_ignoring_placeholder(self, batch: Batch, training: bool) -> dict[str, Loss]:
        """Call `compute_losses`, and count no items if the batch is only a placeholder row."""
        has_rows = tf.cast(batch.rows[0] >= 0, tf.float32)
        losses = self.compute_losses(batch, training)
        return {name: loss._replace(items=has_rows * loss.items) for name, loss in losses.items()}

    def _update_loss_means(
        self, losses: dict[str, Loss], shares: dict[str, tf.Tensor]
    ) -> tf.Tensor:
        """Update the running means, and return these rows' part of the whole batch's loss."""
        main = self.terms[0]
        part = tf.add_n([loss.weight * loss.mean * shares[name] for name, loss in losses.items()])
        total = Loss(tf.math.divide_no_nan(part, shares[main]), losses[main].items)
        for name, mean in self.means.items():
            loss = total if name == "loss" else losses[name]
            mean.update_state(loss.mean, sample_weight=loss.items)
        return part

    def step_key(self) -> tf.Tensor:
        """Return this step's seed for stateless random ops, which is the same on every replica."""
        return tf.stack([self.settings.seed, tf.cast(self.optimizer.iterations, tf.int32)])

    def _reseed_random_layers(self) -> None:
        """Make every random layer's draws a function of the seed, the step and the replica."""
        states = [v for v in self.variables if v.name == "seed_generator_state"]
        context = tf.distribute.get_replica_context()
        shape = [context.num_replicas_in_sync, len(states), 2]
        seeds = tf.random.stateless_uniform(shape, self.step_key(), 0, 2**30, dtype=tf.int32)
        seeds = seeds[context.replica_id_in_sync_group]
        for index, state in enumerate(states):
            state.assign(tf.cast(seeds[index], state.dtype))


def _item_shares(losses: Mapping[str, Loss], total_items: TotalItems) -> dict[str, tf.Tensor]:
    """Return, for each term, the share of the whole batch's items that these rows have."""
    items = tf.stack([loss.items for loss in losses.values()])
    return dict(
        zip(losses, tf.unstack(tf.math.divide_no_nan(items, total_items(items))), strict=True)
    )
