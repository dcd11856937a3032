"""The language model's loss: truncated backpropagation, with a sampled softmax in training."""

import keras
import numpy as np
import tensorflow as tf

from training.objective import Batch, Loss, Objective, masked_mean
from training.pipelines import Lanes
from zoo.models.lstm_lm.config import LanguageModelConfig
from zoo.models.lstm_lm.network import first_state, read


def inclusion_chances(counts: np.ndarray, samples: int) -> np.ndarray:
    """Each token's chance of being among `samples`, by its rank. The most frequent are certain."""
    size = len(counts)
    weights = np.arange(1, size + 1) ** -0.85
    tails = np.cumsum(weights[::-1])[::-1]
    scales = (samples - np.arange(size)) / tails  # if every token before this one is certain
    by_rank = np.minimum(weights * scales[np.argmax(weights * scales <= 1)], 1)
    return by_rank[np.argsort(np.argsort(-counts, kind="stable"))]


def sample_tokens(chances: np.ndarray, offset: tf.Tensor) -> tf.Tensor:
    """Systematic sampling: distinct ids, as many as the chances add up to. 0 <= offset < 1."""
    points = tf.range(round(chances.sum()), dtype=tf.float64) + tf.cast(offset, tf.float64)
    return tf.minimum(tf.searchsorted(np.cumsum(chances), points, side="right"), len(chances) - 1)


class NextToken(Objective):
    terms = ("tokens",)
    settings: LanguageModelConfig

    def __init__(self, network: keras.Model, settings: LanguageModelConfig, lanes: Lanes) -> None:
        super().__init__(network, settings)
        self.seeds = keras.random.SeedGenerator()
        size = network.get_layer("embedding").input_dim
        sampled = 0 < settings.softmax_samples < size
        # In parts, because bincount copies its input to 64 bits.
        parts = np.array_split(lanes.ids, 1 + len(lanes.ids) // 2**20)
        counts = np.sum([np.bincount(part, minlength=size) for part in parts], axis=0)
        self.chances = inclusion_chances(counts, settings.softmax_samples) if sampled else None
        # Variables, so that they pass from batch to batch and into checkpoints.
        self.carried = {
            f"{phase}_{name}": self.add_weight(zeros.shape, "zeros", trainable=False)
            for phase in ("training", "validation")
            for name, zeros in first_state(settings, settings.batch_size).items()
        }

    def measure(self, batch: Batch, training: bool) -> dict[str, Loss]:
        phase = "training_" if training else "validation_"
        carried = {k.removeprefix(phase): v for k, v in self.carried.items() if k.startswith(phase)}
        state = {name: tf.where(batch["fresh"][:, None], 0.0, v) for name, v in carried.items()}
        layers = {layer.name: layer for layer in self.network.layers}
        hidden, state = read(layers, self.settings, batch["previous"], state, training=training)
        for name, variable in carried.items():
            variable.assign(state[name])

        hidden = tf.reshape(hidden, [-1, self.settings.embedding_dim])
        targets = tf.reshape(batch["target"], [-1])
        if training and self.chances is not None:
            losses = self._sampled_losses(hidden, targets, self.chances)
        else:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
                targets, layers["output"](hidden)
            )
        return {"tokens": masked_mean(losses, tf.reshape(batch["mask"], [-1]))}

    def _sampled_losses(
        self, hidden: tf.Tensor, targets: tf.Tensor, chances: np.ndarray
    ) -> tf.Tensor:
        """Cross-entropy with an unbiased estimate of the softmax's denominator.

        A sampled token counts 1 / its chance times. The target always counts, and exactly once.
        """
        output = self.network.get_layer("output")
        table, bias = output.embedding.embeddings.value, output.bias.value
        sample = sample_tokens(chances, keras.random.uniform((), seed=self.seeds))
        correction = tf.gather(np.log(chances).astype(np.float32), sample)
        others = tf.matmul(hidden, tf.gather(table, sample), transpose_b=True)
        others = tf.nn.bias_add(others, tf.gather(bias, sample) - correction)
        others = tf.where(targets[:, None] == sample, -1e30, others)
        own = tf.reduce_sum(hidden * tf.gather(table, targets), 1) + tf.gather(bias, targets)
        return tf.nn.softplus(tf.reduce_logsumexp(others, axis=1) - own)
