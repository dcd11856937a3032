"""The Keras model that `fit` trains: a family's network together with its losses."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from zoo.settings import Config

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
    """

    terms: tuple[str, ...]

    def __init__(self, network: keras.Model, settings: Config) -> None:
        super().__init__(name="objective")
        self.network = network
        self.settings = settings
        logged = ("loss", *self.terms) if len(self.terms) > 1 else ("loss",)
        self.means = {name: keras.metrics.Mean(name=name) for name in logged}
        self.built = True

    def measure(self, batch: Batch, training: bool) -> dict[str, Loss]:
        raise NotImplementedError

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        return list(self.means.values())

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
            "weights": self.weights,
            "optimizer": self.optimizer.variables,
            "metrics": self.metrics_variables,
        }
        return {f"{name}/{i}": v for name, group in groups.items() for i, v in enumerate(group)}

    def train_step(self, batch: Batch) -> dict[str, tf.Tensor]:
        self._key_randomness()
        weights = self.trainable_weights
        with tf.GradientTape() as tape:
            loss = self._track(self.measure(batch, training=True))
            if self.settings.l2:
                squares = [tf.reduce_sum(tf.square(w)) for w in weights if w.ndim >= 2]
                loss += self.settings.l2 * tf.add_n(squares)
        # An embedding's gradient lists a row once for each use. Summed, it has the true norm.
        gradients = [tf.convert_to_tensor(g) for g in tape.gradient(loss, weights)]
        self.optimizer.apply(gradients, weights)
        return self.get_metrics_result()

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
