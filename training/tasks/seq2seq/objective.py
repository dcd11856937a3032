"""The encoder-decoder's training loss, and the running average of its weights."""

import keras
import tensorflow as tf

from training.data.pipelines import Columns, Element, as_weights
from training.engine.objective import Batch, Loss, Objective, masked_mean
from zoo.models.seq2seq.config import Seq2SeqConfig

# Early in a run, the average covers about the last tenth of the steps, and not the random start.
AVERAGE_WARMUP = 9.0
LOWEST_LOG_PROB = -70.0  # copying gives -1e30 to a token whose probability underflows


def to_inputs_targets_weights(batch: Columns) -> Element:
    """Split a batch into the network's inputs, and the target ids and weights [rows, steps]."""
    inputs = {name: batch[name] for name in ("source", "source_mask", "previous")}
    return inputs, batch["target"], as_weights(batch["target_mask"])


def symmetric_kl(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Return the mean of both KL divergences between [..., ids] log-probabilities."""
    return tf.reduce_sum((tf.exp(first) - tf.exp(second)) * (first - second), -1) / 2


class TeacherForcing(Objective):
    """The cross-entropy of each target token, given the source and the true earlier ones.

    With `average_decay`, a copy of the network learns. The network itself, which is what gets
    validated and saved, holds the running average of that copy's weights.
    """

    terms = ("characters",)
    settings: Seq2SeqConfig

    def __init__(self, network: keras.Model, settings: Seq2SeqConfig) -> None:
        super().__init__(network, settings)
        self.learner = network
        if settings.average_decay:
            self.learner = keras.models.clone_model(network)
            self.learner.set_weights(network.get_weights())

    @property
    def trainable_weights(self) -> list[keras.Variable]:
        """The weights that the optimiser updates."""
        return self.learner.trainable_weights

    def compute_losses(self, batch: Batch, training: bool) -> dict[str, Loss]:
        """Return the target tokens' mean cross-entropy, which training smooths and regularises."""
        r_drop, share = self.settings.r_drop, self.settings.label_smoothing
        if training and r_drop:  # each copy of a row gets its own dropout
            batch = batch.take(tf.tile(tf.range(tf.size(batch.rows)), [2]))
        logits = (self.learner if training else self.network)(batch.inputs, training=training)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(batch.targets, logits)
        log_probs = tf.maximum(tf.nn.log_softmax(logits), LOWEST_LOG_PROB)
        if training and share:
            size = self.network.get_layer("characters").units  # later ids are source positions
            losses = (1 - share) * losses - share * tf.reduce_mean(log_probs[:, :, :size], 2)
        if training and r_drop:
            losses += r_drop * tf.tile(symmetric_kl(*tf.split(log_probs, 2)), [2, 1])
        return {"characters": masked_mean(losses, batch.weights > 0)}

    def train_step(self, batch: Batch) -> None:
        """Update the weights, and then their average."""
        super().train_step(batch)
        if self.settings.average_decay:
            steps = tf.cast(self.optimizer.iterations, tf.float32)
            rate = tf.maximum(
                1 - self.settings.average_decay, AVERAGE_WARMUP / (AVERAGE_WARMUP + steps)
            )
            pairs = zip(self.network.trainable_weights, self.trainable_weights, strict=True)
            for average, weight in pairs:
                average.value.assign_sub(rate * (average - weight))
