"""The variational information bottleneck (Alemi et al. 2017), as a Keras layer."""

from typing import Any

import keras
from keras import ops

MIN_DEVIATION = 1e-6  # a softplus underflows to 0, whose logarithm would end the run


@keras.saving.register_keras_serializable("zoo")
class InformationBottleneck(keras.layers.Layer):
    """Maps [..., size] to a Gaussian's sample in training, and otherwise its mean: [..., ib_dim].

    It adds `beta` times the mean KL(posterior ‖ prior) to the model's losses. The prior is a learnt
    diagonal Gaussian. For several samples or a changing weight, call `posterior`, `draw` and `kl`.

    Args:
        ib_dim: The size of the bottleneck.
        beta: The weight of the KL term. With 0, no loss is added.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name`.

    Example:
        model = keras.Sequential([InformationBottleneck(16, beta=1e-3), keras.layers.Dense(2)])
    """

    def __init__(self, ib_dim: int, beta: float = 1e-3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ib_dim, self.beta = ib_dim, beta
        self.mean = keras.layers.Dense(ib_dim, name="mean")
        self.deviation = keras.layers.Dense(ib_dim, name="deviation")
        self.seeds = keras.random.SeedGenerator()

    def build(self, input_shape: Any) -> None:
        self.mean.build(input_shape)
        self.deviation.build(input_shape)
        self.prior_mean = self.add_weight((self.ib_dim,), "zeros", name="prior_mean")
        self.prior_deviation = self.add_weight((self.ib_dim,), "zeros", name="prior_deviation")

    def call(self, x: Any, training: bool = False) -> Any:
        mean, deviation = self.posterior(x)
        if self.beta:
            self.add_loss(self.beta * ops.mean(self.kl(mean, deviation)))
        return self.draw(mean, deviation, 1)[0] if training else mean

    def posterior(self, x: Any) -> tuple[Any, Any]:
        """Return the posterior's mean and standard deviation, each [..., ib_dim]."""
        return self.mean(x), _to_positive_deviation(self.deviation(x))

    def prior(self) -> tuple[Any, Any]:
        """Return the learnt prior's mean and standard deviation, each [ib_dim]."""
        return self.prior_mean, _to_positive_deviation(self.prior_deviation)

    def draw(self, mean: Any, deviation: Any, count: int) -> Any:
        """Draw `count` reparameterised samples from a Gaussian, as [count, ..., ib_dim]."""
        noise = keras.random.normal((count, *ops.shape(mean)), dtype=mean.dtype, seed=self.seeds)
        return mean + deviation * noise

    def kl(self, mean: Any, deviation: Any) -> Any:
        """Return KL(posterior ‖ prior) in nats, summed over the last axis."""
        prior_mean, prior_deviation = self.prior()
        ratio, distance = deviation / prior_deviation, (mean - prior_mean) / prior_deviation
        return ops.sum((ops.square(ratio) + ops.square(distance) - 1) / 2 - ops.log(ratio), -1)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return (*input_shape[:-1], self.ib_dim)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "ib_dim": self.ib_dim, "beta": self.beta}


def _to_positive_deviation(x: Any) -> Any:
    return ops.softplus(x) + MIN_DEVIATION
