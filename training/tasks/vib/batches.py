"""The classifier's batches, and the first weights that come from them."""

import logging
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from training.data.pipelines import BucketedBatches, Columns, Element, Sequences
from training.data.readers.labelled import Labelled
from training.tasks.vib.labels import as_matrix, name_examples, targets
from training.tasks.vib.students import soft_targets
from zoo.family import ModelSpec
from zoo.layers.precision import matmul_precision
from zoo.models.vib.config import VibConfig
from zoo.models.vib.encoders import input_names
from zoo.models.vib.labels import read_labels
from zoo.models.vib.network import ClassifierLayers
from zoo.models.vib.preprocessor import Preprocessor
from zoo.runtime.tensorflow_engine import TensorFlowBackend

log = logging.getLogger(__name__)

CHUNK_ROWS = 256
SAMPLE_ROWS = 64  # whose features give the mean and the spread
# A prototype starts at the mean of this many of its class's rows or, with few classes, of more.
ROWS_PER_CLASS, ROWS_IN_ALL = 10, 256
PROTOTYPE_LENGTH = 0.5  # under Adam, a shorter vector turns faster


def labelled_batches(
    examples: Sequence[Labelled], spec: ModelSpec[VibConfig], training: bool
) -> BucketedBatches:
    """Tokenise the examples, and batch them by length.

    A batch holds the encoder's inputs [rows, steps], the targets and weights of 1. A target is a
    class index, a standardised value or, for several labels, a 0 or 1 for each class. In
    `training`, the classes' names may be examples too, and a teacher's
    probabilities are the targets.
    """
    config = spec.config
    labels, preprocessor = (
        read_labels(spec.assets),
        Preprocessor(spec.assets, config.max_length, TensorFlowBackend()),
    )
    if training and config.label_names and not config.pairs:
        examples = [*examples, *name_examples(labels.classes)]
    target_values = targets(examples, labels, config.multi_label)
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
        return _with_targets(
            {name: batch[name][:, :longest] for name in names}, batch, labels.outputs
        )

    values = {"target": target_values} | (
        soft_targets(examples, labels.classes) if training else {}
    )
    return BucketedBatches(
        {"mask": sequences},
        to_inputs_targets_weights,
        widths,
        config.batch_size,
        config.seed,
        values,
    )


def _with_targets(inputs: Columns, batch: Columns, outputs: int) -> Element:
    target = batch["target"]
    if "chances" in batch:  # the classes that are not listed share the rest
        target = tf.reduce_sum(
            tf.one_hot(batch["classes"], outputs) * batch["chances"][..., None], 1
        )
        target += (1 - tf.reduce_sum(target, 1, keepdims=True)) / outputs
    return inputs, target, tf.ones(tf.shape(target)[:1])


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


def encode_rows(
    network: keras.Model, batches: BucketedBatches, rows: np.ndarray, precision: str = "float32"
) -> np.ndarray:
    """Return the pooled features of the examples at `rows`."""
    if "features" in batches.values:
        return batches.values["features"].numpy()[rows]
    layers = ClassifierLayers.of(network)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int64)], autograph=False)
    def encode(indices: tf.Tensor) -> tf.Tensor:
        with matmul_precision(precision):
            return layers.features(batches.gather(indices)[0])

    by_length = np.argsort(batches.lengths[rows], kind="stable")
    chunks = np.array_split(rows[by_length], -(-len(rows) // batches.batch_size))
    return np.concatenate([encode(chunk) for chunk in chunks])[np.argsort(by_length)]


def precompute_features(
    network: keras.Model, config: VibConfig, batches: BucketedBatches
) -> BucketedBatches:
    """If the encoder is frozen, run it once, and return batches of its features."""
    if config.tuning != "frozen":
        return batches
    features = encode_rows(network, batches, np.arange(len(batches.lengths)))
    return BucketedBatches(
        {"mask": batches.sequences["mask"]._replace(columns={})},
        lambda batch: _with_targets(
            {"features": batch["features"]}, batch, network.output.shape[1]
        ),
        batches.widths,
        config.batch_size,
        config.seed,
        {**batches.values, "features": features},
    )


def initialize_head(network: keras.Model, config: VibConfig, batches: BucketedBatches) -> None:
    """Set the mean and spread that scale the encoder's features, and start any prototypes."""
    rows = np.random.default_rng(config.seed).permutation(len(batches.lengths))
    if "features" not in batches.values:
        rows = _rows_of_each_class(network, config, batches, rows)
    features = encode_rows(network, batches, rows, config.precision)
    layer = network.get_layer("standardize")
    layer.mean.assign(features.mean(0))
    # One spread for all, because a dimension that hardly varies in a few texts may in others.
    layer.spread.assign(np.full(features.shape[1], features.var(0).mean() ** 0.5 or 1.0))
    if config.has_prototypes:
        every_class = np.ones(network.output.shape[1], bool)
        _start_prototypes(network, config, features, _marks(network, batches, rows), every_class)


def initialize_new_classes(
    network: keras.Model, config: VibConfig, batches: BucketedBatches
) -> None:
    """Start the prototypes that are all zeros, as those are of classes that a model lacked."""
    is_new = ~network.get_layer("output").kernel.numpy().any(0)
    if config.has_prototypes and is_new.any():
        rows = np.random.default_rng(config.seed).permutation(len(batches.lengths))
        rows = _rows_of_each_class(network, config, batches, rows)
        features = encode_rows(network, batches, rows, config.precision)
        _start_prototypes(network, config, features, _marks(network, batches, rows), is_new)


def _marks(network: keras.Model, batches: BucketedBatches, rows: np.ndarray) -> np.ndarray:
    return as_matrix(batches.values["target"].numpy()[rows], network.output.shape[1])


def _rows_of_each_class(
    network: keras.Model, config: VibConfig, batches: BucketedBatches, rows: np.ndarray
) -> np.ndarray:
    """Return the first few of `rows`, and the first of each class if prototypes need them."""
    chosen = np.arange(len(rows)) < SAMPLE_ROWS
    if config.has_prototypes:
        values, count = batches.values["target"].numpy()[rows], network.output.shape[1]
        for index in range(count):
            members = (
                values == index if values.dtype.kind == "i" else values.reshape(-1, count)[:, index]
            )
            chosen[np.flatnonzero(members)[: max(ROWS_PER_CLASS, ROWS_IN_ALL // count)]] = True
    return rows[chosen]


def _start_prototypes(
    network: keras.Model,
    config: VibConfig,
    features: np.ndarray,
    marks: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Put the `chosen` classes' prototypes at the mean of their rows, which `marks` has as 1."""
    layers = ClassifierLayers.of(network)
    embeddings, output = layers.embed(tf.constant(features)).numpy(), layers.output
    # The noise gives a direction to a class whose rows all lie at the mean of the features.
    noise = np.random.default_rng(config.seed).normal(0, 1e-4, output.kernel.shape)
    means = embeddings.T @ marks + noise
    means /= np.linalg.norm(means, axis=0)
    output.kernel.assign(np.where(chosen, PROTOTYPE_LENGTH * means, output.kernel.numpy()))
    if config.multi_label:  # the decision starts halfway between a label's rows and the others
        cosines = embeddings @ means
        middle = sum((cosines * m).sum(0) / np.maximum(m.sum(0), 1) for m in (marks, 1 - marks)) / 2
        output.bias.assign(np.where(chosen, -middle, output.bias.numpy()))
