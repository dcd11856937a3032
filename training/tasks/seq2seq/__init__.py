"""Training and scoring the encoder-decoder."""

from __future__ import annotations

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from training.data.readers.pairs import Pair, pair_from_item, read_pairs
from training.data.sources import convert_items
from training.evaluation.report import Report
from training.tasks.base import TrainingTask, pick_samples
from zoo.family import ModelSpec
from zoo.model import Predictor
from zoo.models.seq2seq import FAMILY
from zoo.models.seq2seq.characters import CHARACTERS, Characters
from zoo.models.seq2seq.config import MAX_TARGET, Seq2SeqConfig
from zoo.notes import format_counts
from zoo.settings import Settings, TableOptions, default
from zoo.storage.assets import pack

if TYPE_CHECKING:
    import keras
    import tensorflow as tf

    from training.data.pipelines import BucketedBatches
    from training.engine.objective import Objective

CHUNK = 64  # pairs encoded or scored at a time
PRIVATE_USE = 0xF0000  # characters that no vocabulary has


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


class EvaluationOptions(TableOptions):
    """The options of `zoo evaluate` for the encoder-decoder."""

    source_column: str | None = default("source_column", None, Seq2SeqConfig)
    target_column: str | None = default("target_column", None, Seq2SeqConfig)


class Seq2SeqTask(TrainingTask[Pair, Seq2SeqConfig, "BucketedBatches"]):
    """Trains the encoder-decoder. An example is a source with its target."""

    unit = "pair"
    fine_tuning_defaults = {"learning_rate": 1e-3, "epochs": 6}
    evaluation_options = EvaluationOptions
    evaluation_method = (
        "The export's cross-entropy in bits, given the source, over all tokens: each target's "
        "characters and its end. An unknown token is a character that is neither in the vocabulary "
        "nor copied from the source."
    )
    higher_is_better = False

    def read_file(self, path: Path, encoding: str, config: Seq2SeqConfig) -> list[Pair]:
        """Read a file's pairs of source and target."""
        return read_pairs(path, encoding, config)

    def read_items(self, items: Sequence[Any], config: Seq2SeqConfig) -> list[Pair]:
        """Take one source and its target from each item."""
        return convert_items(items, lambda item: pair_from_item(item, config))

    def describe(self, pairs: Sequence[Pair]) -> str:
        """Count the pairs and their target characters."""
        characters = sum(len(pair.target) for pair in pairs)
        return f"{format_counts(pair=len(pairs))}, with {characters:,} target characters"

    def texts(self, pairs: Sequence[Pair]) -> Iterable[str]:
        """Yield each pair's source and target, joined by a space."""
        return map(" ".join, pairs)

    def create_spec(self, pairs: Sequence[Pair], config: Seq2SeqConfig) -> ModelSpec[Seq2SeqConfig]:
        """Take the `max_chars` most frequent characters as the vocabulary."""
        counts = Counter(char for pair in pairs for char in pair.source + pair.target)
        chars = [char for char, _ in counts.most_common(config.max_chars)]
        return ModelSpec(FAMILY, config, {CHARACTERS: pack(chars)})

    def batches(
        self, pairs: Sequence[Pair], spec: ModelSpec[Seq2SeqConfig], training: bool
    ) -> BucketedBatches:
        """Encode the pairs and batch them by length, with augmented pairs to train copying."""
        import tensorflow as tf

        from training.data.pipelines import BucketedBatches, Sequences
        from training.tasks.seq2seq.objective import to_inputs_targets_weights
        from zoo.runtime.tensorflow_engine import TensorFlowBackend

        config = spec.config
        if training and config.copying:
            pairs = [*pairs, *with_unknown_letters(pairs, config)]
        characters = Characters(spec.assets, TensorFlowBackend())

        @tf.function(input_signature=[tf.TensorSpec([None, 2], tf.string)])
        def encode(texts: tf.Tensor) -> dict[str, tf.Tensor]:
            source = characters.source(texts[:, 0])
            return {**source, **characters.target(texts[:, 1], source, config.copying)}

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
        # Each width is a quarter more than the last, so at most a fifth of a batch is padding.
        widths = [round(8 * 1.25**i) for i in range(math.ceil(math.log(MAX_TARGET / 8, 1.25)) + 1)]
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
        """Pick the best epoch by bits per character."""
        return "bits_per_char"

    def evaluate(self, model: Predictor, pairs: Sequence[Pair], options: Settings) -> Report:
        """Report the targets' bits per character, given their sources."""
        totals: Counter[str] = Counter()
        by_length = sorted(pairs, key=lambda pair: len(pair.target))
        for first in range(0, len(pairs), CHUNK):
            sources, targets = zip(*by_length[first : first + CHUNK], strict=True)
            outputs = model.signatures["likelihood"](
                text=np.array(sources, object), target=np.array(targets, object)
            )
            totals.update({name: sum(column.tolist()) for name, column in outputs.items()})
        return Report(
            {
                "bits_per_char": -totals["log_prob"] / totals["tokens"] / math.log(2),
                "tokens": totals["tokens"],
                "unknown": totals["unknown"],
                "examples": len(pairs),
            }
        )

    def metric_from_loss(self, loss: float) -> float:
        """Convert the mean cross-entropy from nats to bits."""
        return loss / math.log(2)

    def samples(self, model: Predictor, pairs: Sequence[Pair]) -> list[dict[str, str]]:
        """Return a few pairs, each with the text that the model generates from its source."""
        sampled = pick_samples(pairs)
        results = model.predict([pair.source for pair in sampled], max_new_tokens=200)
        return [
            {**pair._asdict(), "written": result["texts"][0]}
            for pair, result in zip(sampled, results, strict=True)
        ]


TASK = Seq2SeqTask
