"""A bottleneck with a prior for each class, and the cosine classifier that follows from it.

This is the conditional entropy bottleneck (Fischer 2020) with a fixed variance. A text's posterior
is a Gaussian around its unit vector, and a class's prior is one around the class's prototype.
"""

from typing import Any

import keras
from keras import ops

SCALE = 15.0  # from a cosine to a logit
DEVIATION = 0.1  # of the posterior and of the priors, in every dimension


@keras.saving.register_keras_serializable("zoo")
class Prototypes(keras.layers.Layer):
    """Maps unit vectors [..., size] to logits [..., units], by their cosine with each prototype.

    In training it adds the posterior's noise. A layer does not see the labels, so the KL term that
    it adds to the model's losses is that to the nearest prior. `kl` takes the true class's.

    Args:
        units: The number of classes.
        beta: The weight of the KL term. With None, there is no noise either.
    """

    def __init__(self, units: int, beta: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.beta = units, beta
        self.seeds = keras.random.SeedGenerator()

    def build(self, input_shape: Any) -> None:
        self.kernel = self.add_weight((input_shape[-1], self.units), name="kernel")
        self.bias = self.add_weight((self.units,), "zeros", name="bias")

    def call(self, x: Any, training: bool = False) -> Any:
        if self.beta:
            nearest = ops.one_hot(ops.argmax(ops.matmul(x, self.directions()), -1), self.units)
            self.add_loss(self.beta * ops.mean(self.kl(x, nearest)))
        return self.logits(self.draw(x, 1)[0] if training and self.beta is not None else x)

    def directions(self) -> Any:
        """Return the prototypes as the unit columns of a [size, units] matrix."""
        return unit_length(self.kernel, 0)

    def logits(self, x: Any) -> Any:
        """Return the logits of `x`, without noise."""
        return SCALE * (ops.matmul(x, self.directions()) + self.bias)

    def to_cosines(self, logits: Any) -> Any:
        """Return the cosines from which `logits` were computed."""
        return logits / SCALE - self.bias

    def draw(self, x: Any, count: int) -> Any:
        """Draw `count` samples from the posteriors around `x`, as [count, ..., size]."""
        return x + DEVIATION * keras.random.normal((count, *ops.shape(x)), seed=self.seeds)

    def kl(self, x: Any, classes: Any) -> Any:
        """Return KL(posterior ‖ prior) in nats, for the `classes` [..., units] that are marked 1.

        The prior of several classes lies between their prototypes. Without a class, the KL is 0.
        """
        centre = unit_length(ops.matmul(classes, ops.transpose(self.directions())), -1)
        return ops.sum(ops.square(x - centre), -1) / (2 * DEVIATION**2) * ops.max(classes, -1)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return (*input_shape[:-1], self.units)


def unit_length(x: Any, axis: int) -> Any:
    """Scale `x` to length 1 along `axis`. Zeros stay zeros."""
    return x / ops.sqrt(ops.maximum(ops.sum(ops.square(x), axis, keepdims=True), 1e-12))
