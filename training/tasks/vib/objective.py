"""The classifier's batches and losses."""

import logging
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from training.data import pipelines
from training.data.pipelines import BucketedBatches, Columns, Element, Sequences
from training.data.readers.labelled import Labelled
from training.engine.objective import Batch, Loss, Objective
from training.tasks.vib.labels import targets
from zoo.family import ModelSpec
from zoo.models.vib.bottleneck import InformationBottleneck
from zoo.models.vib.config import VibConfig
from zoo.models.vib.encoders import input_names
from zoo.models.vib.labels import read_labels
from zoo.models.vib.network import ClassifierLayers
from zoo.models.vib.preprocessor import Preprocessor
from zoo.runtime.tensorflow_engine import TensorFlowBackend

log = logging.getLogger(__name__)

CHUNK_ROWS = 256
SAMPLE_ROWS = 64


def labelled_batches(
    examples: Sequence[Labelled], spec: ModelSpec[VibConfig], training: bool
) -> BucketedBatches:
    """Tokenise the examples, and batch them by length.

    A batch holds the encoder's inputs [rows, steps], the targets [rows] and weights of 1. A target
    is a class index, or a standardised value. `training` only changes the wording of the log.
    """
    config = spec.config
    labels, preprocessor = (
        read_labels(spec.assets),
        Preprocessor(spec.assets, config.max_length, TensorFlowBackend()),
    )
    target_values = targets(examples, labels)
    if not labels.classes:
        target_values = ((target_values - labels.mean) / labels.deviation).astype(np.float32)

    def encode(chunk: Sequence[Labelled]) -> tuple[np.ndarray, ...]:
        texts = list(zip(*chunk, strict=True))[: 2 if config.pairs else 1]
        encoded = {k: v.numpy() for k, v in preprocessor(*map(tf.constant, texts)).items()}
        mask = encoded["mask"]
        return (
            encoded["tokens"][mask],
            encoded["segments"][mask],
            mask.sum(1),
            encoded["tokens_cut"],
        )

    chunks = (examples[i : i + CHUNK_ROWS] for i in range(0, len(examples), CHUNK_ROWS))
    tokens, segments, lengths, cut = map(np.concatenate, zip(*map(encode, chunks), strict=True))
    if cut.any():
        log.info(
            "To fit max_length=%d, %d of %d %s texts lose their middle: %.0f%% of all tokens.",
            *(config.max_length, np.count_nonzero(cut), len(cut)),
            "training" if training else "validation",
            100 * cut.sum() / (cut.sum() + lengths.sum()),
        )
    ends = np.cumsum(lengths)
    sequences = Sequences({"tokens": tokens, "segments": segments}, ends - lengths, ends)
    widths = _bucket_widths(lengths, config)
    names = input_names(spec.assets)

    def to_inputs_targets_weights(batch: Columns) -> Element:
        longest = tf.reduce_max(tf.math.count_nonzero(batch["mask"], 1))
        return _with_targets({name: batch[name][:, :longest] for name in names}, batch)

    values = {"target": target_values}
    return BucketedBatches(
        {"mask": sequences},
        to_inputs_targets_weights,
        widths,
        config.batch_size,
        config.seed,
        values,
    )


def _with_targets(inputs: Columns, batch: Columns) -> Element:
    return inputs, batch["target"], tf.ones_like(batch["target"], tf.float32)


def _bucket_widths(lengths: np.ndarray, config: VibConfig) -> list[int]:
    """Return the maximum length of each bucket.

    Only attention is slowed by padding, so a bucket is split only where many texts are much longer.
    """
    widths = [0]
    for width in (64, 128, 256):
        within = np.count_nonzero((lengths > widths[-1]) & (lengths <= width))
        if min(within, np.count_nonzero(lengths > width)) >= config.batch_size:
            widths.append(width)
    return [*widths[1:], config.max_length]


def _features(layers: ClassifierLayers, inputs: Columns, training: bool) -> tf.Tensor:
    return inputs["features"] if "features" in inputs else layers.features(inputs, training)


def _encode_rows(network: keras.Model, batches: BucketedBatches, rows: np.ndarray) -> np.ndarray:
    """Return the pooled features of the examples at `rows`."""
    layers = ClassifierLayers.of(network)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int64)], autograph=False)
    def encode(indices: tf.Tensor) -> tf.Tensor:
        return layers.features(batches.gather(indices)[0])

    chunks = np.array_split(rows, -(-len(rows) // batches.batch_size))
    return np.concatenate([encode(chunk) for chunk in chunks])


def precompute_features(
    network: keras.Model, config: VibConfig, batches: BucketedBatches
) -> BucketedBatches:
    """If the encoder is frozen, run it once, and return batches of its features."""
    if config.tuning != "frozen":
        return batches
    by_length = np.argsort(batches.lengths, kind="stable")
    features = _encode_rows(network, batches, by_length)[np.argsort(by_length)]
    return BucketedBatches(
        {"mask": batches.sequences["mask"]._replace(columns={})},
        lambda batch: _with_targets({"features": batch["features"]}, batch),
        batches.widths,
        config.batch_size,
        config.seed,
        {**batches.values, "features": features},
    )


def standardize(network: keras.Model, config: VibConfig, batches: BucketedBatches) -> None:
    """Set the mean and spread by which the head scales the encoder's features."""
    if "features" in batches.values:
        features = batches.values["features"].numpy()
    else:
        rows = np.random.default_rng(config.seed).permutation(len(batches.lengths))[:SAMPLE_ROWS]
        features = _encode_rows(network, batches, rows)
    layer = network.get_layer("standardize")
    layer.mean.assign(features.mean(0))
    # One spread for all, because a dimension that hardly varies in a few texts may in others.
    layer.spread.assign(np.full(features.shape[1], features.var(0).mean() ** 0.5 or 1.0))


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
        else:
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
        x, rows = _features(layers, batch.inputs, training), tf.cast(tf.size(y_true), tf.float32)
        terms, samples = {}, None
        for layer in layers.head:
            if isinstance(layer, InformationBottleneck):
                x, deviation = layer.posterior(x)
                kl = tf.reduce_mean(layer.kl(x, deviation))
                terms["kl"] = Loss(kl, rows, kl_weight(config, epoch))
                samples = layer.draw(x, deviation, config.sample_size) if training else None
            else:
                x = layer(x, training=training)
        self.scores[0].update_state(y_true, layers.output(x), tf.cast(batch.rows >= 0, tf.float32))
        if samples is not None:
            x = tf.reshape(samples, [-1, config.ib_dim])
            y_true = tf.tile(y_true, [config.sample_size])
        outputs = layers.output(x)
        if config.regression:
            losses = tf.square(outputs[:, 0] - y_true)
        else:
            losses = -tf.gather(tf.nn.log_softmax(outputs), y_true, batch_dims=1)
        return {"task_loss": Loss(tf.reduce_mean(losses), rows), **terms}
