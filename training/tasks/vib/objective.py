"""The classifier's losses."""

from typing import Any

import keras
import tensorflow as tf

from training.data import pipelines
from training.data.pipelines import BucketedBatches
from training.engine.objective import Batch, Loss, Objective
from zoo.models.vib.bottleneck import InformationBottleneck
from zoo.models.vib.config import VibConfig
from zoo.models.vib.network import ClassifierLayers
from zoo.models.vib.prototypes import SCALE, Prototypes


class Correlation(keras.metrics.Metric):
    """Pearson's correlation over all batches. Keras's own metric averages each batch's."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sums = self.add_variable((3, 3), "zeros", "float64", name="sums")

    def update_state(self, y_true: tf.Tensor, outputs: tf.Tensor, weights: Any = 1.0) -> None:
        """Add the targets [rows] and `outputs` [rows, 1] to the running sums of products."""
        columns = tf.cast(tf.stack([tf.ones_like(y_true), y_true, outputs[:, 0]], 1), tf.float64)
        weighted = tf.transpose(columns) * tf.cast(weights, tf.float64)
        self.sums.assign_add(weighted @ columns)

    def result(self) -> tf.Tensor:
        """Return the correlation so far, or 0 if either side is constant."""
        sums = tf.convert_to_tensor(self.sums)
        scatter = sums[0, 0] * sums[1:, 1:] - sums[1:, :1] * sums[:1, 1:]
        variance_product = scatter[0, 0] * scatter[1, 1]
        return tf.where(variance_product > 1e-12, scatter[0, 1] / tf.sqrt(variance_product), 0)


def kl_weight(config: VibConfig, epoch: Any) -> Any:
    """Return the KL term's weight: `beta`, or min(1, epoch * beta) with linear annealing.

    `epoch` counts from 1.
    """
    return tf.minimum(1.0, epoch * config.beta) if config.annealing == "linear" else config.beta


def _as_rows(y_true: tf.Tensor, classes: int) -> tf.Tensor:
    """Return targets as [rows, classes], whether they are that already or class indices."""
    return tf.one_hot(y_true, classes) if y_true.shape.rank == 1 else y_true


class ClassifierLosses(Objective):
    """The cross-entropy or the squared error, plus the bottleneck's KL term if `head` is "vib"."""

    settings: VibConfig

    def __init__(
        self, network: keras.Model, settings: VibConfig, training_batches: BucketedBatches
    ) -> None:
        self.terms = ("task_loss", "kl") if settings.head == "vib" else ("task_loss",)
        super().__init__(network, settings)
        self.steps = pipelines.steps_per_epoch(training_batches, settings)
        if settings.regression:
            self.scores = [Correlation(name="pearson")]
        elif not settings.multi_label:  # whose metric needs a fitted threshold
            self.scores = [keras.metrics.SparseCategoricalAccuracy(name="accuracy")]

    def compute_losses(self, batch: Batch, training: bool) -> dict[str, Loss]:
        """Return the losses, and update the accuracy or the correlation.

        In training, the task loss is averaged over `sample_size` samples from the bottleneck. The
        metric and the validation loss use the bottleneck's mean.
        """
        config, layers, y_true = self.settings, ClassifierLayers.of(self.network), batch.targets
        # Validation comes after its epoch's last step.
        step = tf.maximum(tf.cast(self.optimizer.iterations, tf.int32) - (not training), 0)
        epoch = tf.cast(step // self.steps + 1, tf.float32)
        inputs, rows = batch.inputs, tf.cast(tf.size(batch.rows), tf.float32)
        x = inputs["features"] if "features" in inputs else layers.features(inputs, training)
        x, samples, kl = self._bottleneck(layers, x, y_true, training)
        for score in self.scores:
            right = y_true if y_true.shape.rank == 1 else tf.argmax(y_true, 1)
            score.update_state(right, layers.logits(x), tf.cast(batch.rows >= 0, tf.float32))
        if samples is not None:
            x = tf.reshape(samples, [-1, x.shape[-1]])
            y_true = tf.concat([y_true] * config.sample_size, 0)
        margin = SCALE * config.margin if training and config.has_prototypes else 0.0
        losses = {"task_loss": Loss(self._task_loss(layers.logits(x), y_true, margin), rows)}
        if config.head == "vib":
            losses["kl"] = Loss(tf.reduce_mean(kl), rows, kl_weight(config, epoch))
        return losses

    def _bottleneck(
        self, layers: ClassifierLayers, x: tf.Tensor, y_true: tf.Tensor, training: bool
    ) -> tuple[tf.Tensor, Any, Any]:
        """Take features through the head. Return the embeddings, any samples, and any KL terms."""
        config, output, samples, kl = self.settings, layers.output, None, None
        for layer in layers.head:
            if isinstance(layer, InformationBottleneck):
                x, deviation = layer.posterior(x)
                kl = layer.kl(x, deviation)
                samples = layer.draw(x, deviation, config.sample_size) if training else None
            else:
                x = layer(x, training=training)
        if isinstance(output, Prototypes) and config.head == "vib":
            # A number has no class, and so no prior.
            marks = 0 * y_true[:, None] if config.regression else _as_rows(y_true, output.units)
            kl = output.kl(x, marks)
            samples = output.draw(x, config.sample_size) if training else None
        return x, samples, kl

    def _task_loss(self, outputs: tf.Tensor, y_true: tf.Tensor, margin: float) -> tf.Tensor:
        """Return the mean loss of `outputs` [rows, classes], with `margin` against the truth."""
        if self.settings.regression:
            losses = tf.square(outputs[:, 0] - y_true)
        elif self.settings.multi_label:
            outputs -= margin * (2 * y_true - 1)
            losses = tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(y_true, outputs), 1)
        else:
            y_true = _as_rows(y_true, outputs.shape[1])
            losses = -tf.reduce_sum(y_true * tf.nn.log_softmax(outputs - margin * y_true), 1)
        return tf.reduce_mean(losses)
