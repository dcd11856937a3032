"""Training and scoring the encoder-decoder."""

from __future__ import annotations

import logging
import math
import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from training.data.readers.pair_kinds import settle
from training.data.readers.pairs import Pair, pairs_from_items, read_pairs
from training.data.sources import random_split
from training.evaluation.report import Report
from training.tasks.base import TrainingTask, pick_samples
from training.tasks.seq2seq.scoring import (
    CHUNK,
    EvaluationOptions,
    score_generation,
    score_likelihood,
)
from training.tasks.seq2seq.vocabulary import build_vocabularies, extend_vocabularies, grow_weights
from zoo.family import ModelSpec
from zoo.model import Predictor
from zoo.models.seq2seq import FAMILY
from zoo.models.seq2seq.config import MAX_SOURCE, Seq2SeqConfig
from zoo.models.seq2seq.preprocessor import Preprocessor
from zoo.notes import format_counts
from zoo.storage.manifest import MetricValue
from zoo.storage.weights import Weights, get_weights

if TYPE_CHECKING:
    import keras
    import tensorflow as tf

    from training.data.pipelines import BucketedBatches
    from training.engine.objective import Objective

log = logging.getLogger(__name__)

Spec = ModelSpec[Seq2SeqConfig]

PRIVATE_USE = 0xF0000  # characters that no vocabulary has
LONGEST = 3 * MAX_SOURCE + 1  # a Hangul syllable can be three tokens


def with_unknown_letters(pairs: Sequence[Pair], config: Seq2SeqConfig) -> list[Pair]:
    """Return augmented copies of pairs whose target quotes the source, to teach copying.

    In each copy, some or all of the source's letters become characters that no vocabulary has.
    """
    quoting = [pair for pair in pairs if pair.source in pair.target]
    rng = random.Random(config.seed)
    copies = []
    for source, target in rng.choices(quoting, k=int(config.augment * len(quoting))):
        share = rng.uniform(0.1, 1.3)
        letters = (char for char in dict.fromkeys(source) if char.isalnum())
        replacements = {
            ord(c): PRIVATE_USE + i for i, c in enumerate(letters) if rng.random() < share
        }
        name = source.translate(replacements)
        copies.append(Pair(name, target.replace(source, name)))
    return copies


def bucket_widths(config: Seq2SeqConfig) -> list[int]:
    """Return the lengths to which batches are padded."""
    # Each width is a quarter more than the last, so at most a fifth of a batch is padding.
    first = 6.4 if config.transduction else 8
    count = math.ceil(math.log(LONGEST / first, 1.25)) + 1
    return [round(first * 1.25**i) for i in range(count)]


class Seq2SeqTask(TrainingTask[Pair, Seq2SeqConfig, "BucketedBatches"]):
    """Trains the encoder-decoder. An example is a source with its target."""

    unit = "pair"
    fine_tuning_defaults = {"learning_rate": 1e-3, "epochs": 6}
    evaluation_options = EvaluationOptions
    evaluation_method = (
        "Each distinct source is decoded greedily. `exact_match` is the share for which that gives "
        "one of the source's targets, and `word_error_rate` is the rest. `symbol_error_rate` is "
        "the edit distance to the nearest target over that target's length. `bits_per_char` is the "
        "cross-entropy over all tokens: each target's characters or symbols, and its end. An "
        "unknown token is neither in the vocabulary nor copied from the source."
    )
    higher_is_better = False

    def read_file(self, path: Path, encoding: str, config: Seq2SeqConfig) -> list[Pair]:
        """Read a file's pairs of source and target."""
        return read_pairs(path, encoding, config)

    def read_items(self, items: Sequence[Any], config: Seq2SeqConfig) -> list[Pair]:
        """Take one source and its target from each item."""
        return pairs_from_items(items, config)

    def validation_config(self, pairs: Sequence[Pair], config: Seq2SeqConfig) -> Seq2SeqConfig:
        """Clean the validation data as the training data was cleaned."""
        return settle(config, pairs)

    def split(self, pairs: Sequence[Pair], config: Seq2SeqConfig) -> tuple[list[Pair], list[Pair]]:
        """Hold out a share of the pairs. In a transduction, a source's targets stay together."""
        if not settle(config, pairs).transduction:
            return random_split(pairs, config)
        held_out = set(random_split([pair.source for pair in pairs], config)[1])
        validation = [pair for pair in pairs if pair.source in held_out]
        return [pair for pair in pairs if pair.source not in held_out], validation

    def describe(self, pairs: Sequence[Pair]) -> str:
        """Count the pairs and their target characters."""
        characters = sum(len(pair.target) for pair in pairs)
        return f"{format_counts(pair=len(pairs))}, with {characters:,} target characters"

    def texts(self, pairs: Sequence[Pair]) -> Iterable[str]:
        """Yield each pair's source and target, joined by a space."""
        return map(" ".join, pairs)

    def inherited_settings(self, source: Seq2SeqConfig) -> Mapping[str, Any]:
        """Go on with the --from model's kind of task."""
        return {"transduction": source.transduction}

    def create_spec(self, pairs: Sequence[Pair], config: Seq2SeqConfig) -> Spec:
        """Decide what kind of task the pairs are, and build the vocabularies."""
        asked, config = config, settle(config, pairs)
        if chosen := [k for k, value in asked if value is None and getattr(config, k) is True]:
            log.info("Chosen from the data: %s.", ", ".join(f"{name}=true" for name in chosen))
        return ModelSpec(FAMILY, config, build_vocabularies(pairs, config))

    def extend_spec(self, pairs: Sequence[Pair], config: Seq2SeqConfig, source: Spec) -> Spec:
        """Add the data's new characters and symbols, unless the model can copy unknown ones."""
        if config.copying:
            return replace(source, config=config)
        assets = extend_vocabularies(source.assets, pairs, config)
        return replace(source, config=config, assets=assets)

    def legacy_spec(self, spec: Spec, pairs: Sequence[Pair], source: Spec | None) -> Spec:
        """Keep the --from model's vocabularies as they are, as release 0.3.0 did."""
        return replace(spec, assets=source.assets) if source else spec

    def transfer_weights(self, weights: Weights, source: Spec, spec: Spec) -> Weights:
        """Give any new tokens untrained embeddings and output weights."""
        from training.engine.seeding import seeded

        if spec.assets == source.assets:
            return weights
        with seeded(spec.config.seed):
            return grow_weights(weights, get_weights(spec.network()))

    def batches(self, pairs: Sequence[Pair], spec: Spec, training: bool) -> BucketedBatches:
        """Encode the pairs and batch them by length, with augmented pairs to train copying."""
        import tensorflow as tf

        from training.data.pipelines import BucketedBatches, Sequences
        from training.tasks.seq2seq.objective import to_inputs_targets_weights
        from zoo.runtime.tensorflow_engine import TensorFlowBackend

        config = spec.config
        if training and config.copying:
            pairs = [*pairs, *with_unknown_letters(pairs, config)]
        preprocessor = Preprocessor(config, spec.assets, TensorFlowBackend())

        @tf.function(input_signature=[tf.TensorSpec([None, 2], tf.string)])
        def encode(texts: tf.Tensor) -> dict[str, tf.Tensor]:
            source = preprocessor.source(texts[:, 0])
            return {**source, **preprocessor.target(texts[:, 1], source)}

        groups = {"target_mask": ("previous", "target"), "source_mask": ("source",)}
        chunks = defaultdict(list)
        for first in range(0, len(pairs), CHUNK):
            encoded = encode(tf.constant([list(pair) for pair in pairs[first : first + CHUNK]]))
            for mask_name, names in groups.items():
                mask = encoded[mask_name].numpy()
                chunks[mask_name].append(mask.sum(axis=1))
                for name in names:
                    chunks[name].append(encoded[name].numpy()[mask])
        flat = {name: np.concatenate(arrays) for name, arrays in chunks.items()}
        sequences = {}
        for mask_name, names in groups.items():
            ends = np.cumsum(flat[mask_name])
            sequences[mask_name] = Sequences(
                {n: flat[n] for n in names}, ends - flat[mask_name], ends
            )
        widths = bucket_widths(config)
        return BucketedBatches(
            sequences, to_inputs_targets_weights, widths, config.batch_size, config.seed
        )

    def objective(
        self, network: keras.Model, config: Seq2SeqConfig, batches: BucketedBatches
    ) -> Objective:
        """Wrap the network with the teacher-forced loss."""
        from training.tasks.seq2seq.objective import TeacherForcing

        return TeacherForcing(network, config)

    def metric(self, config: Seq2SeqConfig) -> str:
        """Pick the best epoch by exact match in a transduction, and otherwise by likelihood."""
        return "word_error_rate" if config.transduction else "bits_per_char"

    def evaluate(self, model: Predictor, pairs: Sequence[Pair], options: Any) -> Report:
        """Report the errors in what the model writes, and the targets' bits per token."""
        report = score_generation(model, pairs, options)
        return replace(report, values={**report.values, **score_likelihood(model, pairs)})

    def metric_from_loss(self, loss: float, config: Seq2SeqConfig) -> float | None:
        """Convert the mean cross-entropy from nats to bits, if that is the metric."""
        return None if config.transduction else loss / math.log(2)

    def validate(
        self, network: keras.Model, model: Predictor, pairs: Sequence[Pair]
    ) -> dict[str, MetricValue]:
        """Measure only what picks the best epoch: the errors or the likelihood."""
        if model.spec.config.transduction:
            return score_generation(model, pairs, EvaluationOptions()).values
        return score_likelihood(model, pairs)

    def samples(self, model: Predictor, pairs: Sequence[Pair]) -> list[dict[str, str]]:
        """Return a few pairs, each with the text that the model generates from its source."""
        sampled = pick_samples(pairs)
        results = model.predict([pair.source for pair in sampled], max_new_tokens=200)
        return [
            {**pair._asdict(), "written": result["texts"][0]}
            for pair, result in zip(sampled, results, strict=True)
        ]


TASK = Seq2SeqTask
