"""Training and scoring the encoder-decoder."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from training.objective import Loss, Objective, masked_mean
from training.pipelines import Batch, Buckets, Sequences
from training.readers.pairs import Pair, clean, pick_columns, read_pairs, unfit
from training.readers.sources import refuse_batch
from training.tasks import Curriculum, Report, spread
from zoo.assets import pack
from zoo.errors import ZooError
from zoo.family import Blueprint
from zoo.model import Predictor
from zoo.models.seq2seq import FAMILY
from zoo.models.seq2seq.characters import CHARACTERS, Characters
from zoo.models.seq2seq.config import MAX_TARGET, Seq2SeqConfig
from zoo.notes import counted
from zoo.settings import Settings, TableOptions, default
from zoo.tables.cells import cell

CHUNK = 64  # pairs encoded or scored at a time
PRIVATE_USE = 0xF0000  # characters that no vocabulary has


def example(item: Any, config: Seq2SeqConfig) -> Pair:
    if isinstance(item, dict):
        row = {str(name): value for name, value in item.items()}
        item = [row[column] for column in pick_columns(list(row), config)]
    if not isinstance(item, list | tuple) or len(item) != 2:
        raise ZooError("expected a (source, target) pair, or a row with both.")
    refuse_batch(item)
    pair, _ = clean(cell(item[0]), cell(item[1]), config)
    if reason := unfit(pair, config):
        raise ZooError(f"it has {reason}.")
    return pair


def prepare(
    pairs: Sequence[Pair], config: Seq2SeqConfig, source: Blueprint | None
) -> tuple[Blueprint, Callable[[keras.Model], None]]:
    if source is not None:
        return replace(source, config=config), lambda network: None
    counts = Counter(char for pair in pairs for char in pair.source + pair.target)
    chars = [char for char, _ in counts.most_common(config.max_chars)]
    return Blueprint(FAMILY, config, {CHARACTERS: pack(chars)}), lambda network: None


def disguised(pairs: Sequence[Pair], config: Seq2SeqConfig) -> list[Pair]:
    """Pairs whose target quotes the source, with some or all of its letters made unknown."""
    quoting = [pair for pair in pairs if pair.source in pair.target]
    chance = random.Random(config.seed)
    copies = []
    for source, target in chance.choices(quoting, k=int(config.augment * len(quoting))):
        share = chance.uniform(0.1, 1.3)
        letters = (char for char in dict.fromkeys(source) if char.isalnum())
        hidden = {ord(c): PRIVATE_USE + i for i, c in enumerate(letters) if chance.random() < share}
        name = source.translate(hidden)
        copies.append(Pair(name, target.replace(source, name)))
    return copies


def batches(pairs: Sequence[Pair], blueprint: Blueprint, training: bool) -> Buckets:
    config: Any = blueprint.config
    if training and config.copying:
        pairs = [*pairs, *disguised(pairs, config)]
    characters = Characters(blueprint.assets)

    @tf.function(input_signature=[tf.TensorSpec([None, 2], tf.string)])
    def encode(texts: tf.Tensor) -> dict[str, tf.Tensor]:
        source = characters.source(texts[:, 0])
        return {**source, **characters.target(texts[:, 1], source, config.copying)}

    groups = {"target_mask": ("previous", "target"), "source_mask": ("source",)}
    parts = defaultdict(list)
    for first in range(0, len(pairs), CHUNK):
        encoded = encode(tf.constant([list(pair) for pair in pairs[first : first + CHUNK]]))
        for mask_name, names in groups.items():
            mask = encoded[mask_name].numpy()
            parts[mask_name].append(mask.sum(axis=1))
            for name in names:
                parts[name].append(encoded[name].numpy()[mask])
    flat = {name: np.concatenate(arrays) for name, arrays in parts.items()}
    sequences = {}
    for mask_name, names in groups.items():
        ends = np.cumsum(flat[mask_name])
        sequences[mask_name] = Sequences({n: flat[n] for n in names}, ends - flat[mask_name], ends)
    # Each width is a quarter more than the last, so at most a fifth of a batch is padding.
    widths = [round(8 * 1.25**i) for i in range(math.ceil(math.log(MAX_TARGET / 8, 1.25)) + 1)]
    return Buckets(sequences, widths, config.batch_size, config.seed)


class TeacherForcing(Objective):
    terms = ("characters",)

    def measure(self, batch: Batch, training: bool) -> dict[str, Loss]:
        logits = self.network({name: batch[name] for name in self.network.input}, training=training)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(batch["target"], logits)
        return {"characters": masked_mean(losses, batch["target_mask"])}


class EvaluationOptions(TableOptions):
    source_column: str | None = default("source_column", None, Seq2SeqConfig)
    target_column: str | None = default("target_column", None, Seq2SeqConfig)


def evaluate(model: Predictor, pairs: Sequence[Pair], options: Settings) -> Report:
    totals: Counter[str] = Counter()
    by_length = sorted(pairs, key=lambda pair: len(pair.target))
    for first in range(0, len(pairs), CHUNK):
        sources, targets = zip(*by_length[first : first + CHUNK], strict=True)
        outputs = model.signatures["likelihood"](
            text=tf.constant(sources), target=tf.constant(targets)
        )
        totals.update({name: sum(column.numpy().tolist()) for name, column in outputs.items()})
    return Report(
        {
            "bits_per_char": -totals["log_prob"] / totals["tokens"] / math.log(2),
            "tokens": totals["tokens"],
            "unknown": totals["unknown"],
            "examples": len(pairs),
        }
    )


def samples(model: Predictor, pairs: Sequence[Pair]) -> list[dict[str, str]]:
    shown = spread(pairs)
    results = model.predict([pair.source for pair in shown], max_new_tokens=200)
    return [
        {**pair._asdict(), "written": result["texts"][0]}
        for pair, result in zip(shown, results, strict=True)
    ]


CURRICULUM = Curriculum(
    read=read_pairs,
    example=example,
    describe=lambda pairs: (
        f"{counted(pair=len(pairs))}, with {sum(len(p.target) for p in pairs):,} target characters"
    ),
    texts=lambda pairs: map(" ".join, pairs),
    unit="pair",
    prepare=prepare,
    fine_tuning={"learning_rate": 1e-3, "epochs": 6},
    batches=batches,
    objective=lambda network, config, batches: TeacherForcing(network, config),
    evaluate=evaluate,
    evaluation_options=EvaluationOptions,
    metric=lambda config: "bits_per_char",
    higher_is_better=False,
    from_loss=lambda loss: loss / math.log(2),
    method=(
        "The export's cross-entropy in bits, given the source, over all tokens: each target's "
        "characters and its end. An unknown token is a character that is neither in the vocabulary "
        "nor copied from the source."
    ),
    samples=samples,
)
