"""The Keras model that `fit` trains: a family's network together with its losses."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from zoo.precision import products_in
from zoo.settings import Config
from zoo.weights import own_weights

Batch = Mapping[str, tf.Tensor]


class Loss(NamedTuple):
    mean: tf.Tensor
    items: tf.Tensor  # how many things it is the mean of, so that an epoch's mean is exact
    weight: float | tf.Tensor = 1.0


def masked_mean(losses: tf.Tensor, mask: tf.Tensor) -> Loss:
    items = tf.reduce_sum(tf.cast(mask, tf.float32))
    return Loss(tf.math.divide_no_nan(tf.reduce_sum(tf.where(mask, losses, 0.0)), items), items)


class Objective(keras.Model):
    """A family subclasses this, names its loss terms in `terms`, and computes them in `measure`.

    Logged as `loss`: the terms' weighted sum, without L2. With several terms, each one too.
    A training batch goes through the network in `parts`, one after another, to need less memory.
    """

    terms: tuple[str, ...]

    def __init__(self, network: keras.Model, settings: Config, parts: int = 1) -> None:
        super().__init__(name="objective")
        self.network = network
        self.settings = settings
        self.parts = parts
        logged = ("loss", *self.terms) if len(self.terms) > 1 else ("loss",)
        self.means = {name: keras.metrics.Mean(name=name) for name in logged}
        self.scores: list[keras.metrics.Metric] = []  # others, which `measure` updates
        self.built = True

    def measure(self, batch: Batch, training: bool) -> dict[str, Loss]:
        raise NotImplementedError

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        return [*self.means.values(), *self.scores]

    def set_up(self) -> None:
        """Compile with the configured optimiser, and create its variables."""
        config = self.settings
        shared: dict[str, Any] = {
            "learning_rate": config.learning_rate,
            "global_clipnorm": config.clip_norm,
            "weight_decay": config.weight_decay or None,
        }
        if config.optimizer == "adam":
            optimizer = keras.optimizers.Adam(beta_1=config.momentum, **shared)
        else:
            optimizer = keras.optimizers.SGD(momentum=config.momentum, nesterov=True, **shared)
        optimizer.exclude_from_weight_decay([w for w in self.trainable_weights if w.ndim < 2])
        self.compile(optimizer=optimizer, jit_compile=config.xla)
        optimizer.build(self.trainable_weights)

    def state(self) -> dict[str, keras.Variable]:
        """Every variable that the next step depends on, and the epoch's running means."""
        groups = {
            "weights": own_weights(self),
            "optimizer": self.optimizer.variables,
            "metrics": self.metrics_variables,
        }
        return {f"{name}/{i}": v for name, group in groups.items() for i, v in enumerate(group)}

    def train_step(self, batch: Batch) -> dict[str, tf.Tensor]:
        self._key_randomness()
        gradients = self._accumulate(batch) if self.parts > 1 else self._gradients(batch)[0]
        self.optimizer.apply(gradients, self.trainable_weights)
        return self.get_metrics_result()

    def _gradients(self, batch: Batch) -> tuple[list[tf.Tensor], tf.Tensor]:
        """The gradients of the mean loss, and how many items it is the mean of."""
        weights = self.trainable_weights
        with tf.GradientTape() as tape, products_in(self.settings.precision):
            losses = self.measure(batch, training=True)
            loss = self._track(losses)
            if self.settings.l2:
                squares = [tf.reduce_sum(tf.square(w)) for w in weights if w.ndim >= 2]
                loss += self.settings.l2 * tf.add_n(squares)
        # An embedding's gradient lists a row once for each use. Summed, it has the true norm.
        gradients = [tf.convert_to_tensor(g) for g in tape.gradient(loss, weights)]
        return gradients, losses[self.terms[0]].items

    def _accumulate(self, batch: Batch) -> list[tf.Tensor]:
        def add(part: tf.Tensor, sums: list[tf.Tensor], total: tf.Tensor) -> Any:
            gradients, items = self._gradients({k: v[part :: self.parts] for k, v in batch.items()})
            sums = [held + items * new for held, new in zip(sums, gradients, strict=True)]
            return part + 1, sums, total + items

        parts = tf.minimum(self.parts, tf.shape(next(iter(batch.values())))[0])
        first = (0, [tf.zeros(weight.shape) for weight in self.trainable_weights], 0.0)
        _, sums, total = tf.while_loop(
            lambda part, *_: part < parts, add, first, parallel_iterations=1
        )
        return [tf.math.divide_no_nan(held, total) for held in sums]

    def test_step(self, batch: Batch) -> dict[str, tf.Tensor]:
        self._track(self.measure(batch, training=False))
        return self.get_metrics_result()

    def _track(self, losses: dict[str, Loss]) -> tf.Tensor:
        total = tf.add_n([loss.weight * loss.mean for loss in losses.values()])
        losses = {**losses, "loss": Loss(total, losses[self.terms[0]].items)}
        for name, mean in self.means.items():
            mean.update_state(losses[name].mean, sample_weight=losses[name].items)
        return total

    def _key_randomness(self) -> None:
        """Make every random layer's draws a function of the seed and the step alone."""
        states = [v for v in self.variables if v.name == "seed_generator_state"]
        key = tf.stack([self.settings.seed, tf.cast(self.optimizer.iterations, tf.int32)])
        seeds = tf.random.stateless_uniform([len(states), 2], key, 0, 2**30, dtype=tf.int32)
        for index, state in enumerate(states):
            state.assign(tf.cast(seeds[index], state.dtype))
