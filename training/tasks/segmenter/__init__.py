"""How the segmenter learns: its examples, batches and loss."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from training.objective import Loss, Objective, masked_mean
from training.pipelines import Batch, Buckets, Sequences
from training.readers.segmented import Sentence, as_line, assemble, read_segmented
from training.tasks import Curriculum
from training.tasks.segmenter.augmentation import augmented
from training.tasks.segmenter.scoring import EvaluationOptions, evaluate, samples
from training.tasks.segmenter.vocabulary import prepare
from zoo.family import Blueprint
from zoo.models.segmenter.characters import code_points
from zoo.models.segmenter.config import SegmenterConfig
from zoo.models.segmenter.features import Features
from zoo.models.segmenter.network import TAGS
from zoo.models.segmenter.windows import windows
from zoo.notes import counted

ENCODE_SENTENCES = 2_000  # at a time, which bounds the working memory


def describe(sentences: Sequence[Sentence]) -> str:
    words = sum(map(len, sentences))
    chars = sum(len(word) for sentence in sentences for word in sentence)
    return counted(sentence=len(sentences), word=words, character=chars)


def _tags(sentence: Sentence) -> str:
    return "".join("S" if len(word) == 1 else f"B{'I' * (len(word) - 2)}E" for word in sentence)


def batches(sentences: Sequence[Sentence], blueprint: Blueprint, training: bool) -> Buckets:
    config: Any = blueprint.config
    if training:
        sentences = [
            *sentences,
            *augmented(sentences, blueprint.assets, config.augment, config.seed),
        ]
    features = Features(blueprint.assets)
    to_ids = str.maketrans({tag: index for index, tag in enumerate(TAGS)})
    chunks = []
    for first in range(0, len(sentences), ENCODE_SENTENCES):
        some = sentences[first : first + ENCODE_SENTENCES]
        points = code_points("".join("".join(sentence) + " " for sentence in some))
        tags = code_points("".join(_tags(sentence) + "S" for sentence in some).translate(to_ids))
        inputs = {name: column.numpy() for name, column in features(tf.constant(points)).items()}
        if "words" in inputs:  # three quarters of all, and each below BANDS * PARTS_OF_SPEECH
            inputs["words"] = inputs["words"].astype(np.int16)
        chunks.append({**inputs, "tags": tags, "space": points == ord(" ")})
    columns = {name: np.concatenate([c.pop(name) for c in chunks]) for name in list(chunks[0])}
    parts = windows(columns.pop("space"), size=config.window, margin=0)
    sequences = Sequences(columns, parts.start.numpy(), parts.end.numpy())
    widths = [config.window * eighths // 8 for eighths in (2, 4, 5, 6, 7, 8)]
    return Buckets({"mask": sequences}, widths, config.batch_size, config.seed)


class Tagging(Objective):
    terms = ("tags",)
    settings: SegmenterConfig

    def __init__(self, network: keras.Model, settings: SegmenterConfig) -> None:
        super().__init__(network, settings)
        self.seeds = keras.random.SeedGenerator()

    def measure(self, batch: Batch, training: bool) -> dict[str, Loss]:
        inputs = {name: batch[name] for name in self.network.input}
        if training:
            # Other domains are full of unknown characters and bigrams, so practise on some.
            for name, share, unknown in (
                ("chars", self.settings.char_dropout, batch["unknown"]),
                ("bigrams", self.settings.bigram_dropout, 0),
            ):
                hidden = keras.random.uniform(tf.shape(inputs[name]), seed=self.seeds) < share
                inputs[name] = tf.where(hidden, unknown, inputs[name])
        logits = self.network(inputs, training=training)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(batch["tags"], logits)
        return {"tags": masked_mean(losses, batch["mask"])}


CURRICULUM = Curriculum(
    read=lambda path, encoding, config: read_segmented(
        path, encoding, config.corpus_format, config.text_column, config.header
    ),
    example=lambda item, config: as_line(item, config.corpus_format, config.text_column),
    assemble=assemble,
    describe=describe,
    texts=lambda sentences: map("".join, sentences),
    unit="sentence",
    prepare=prepare,
    prepare_unredacted=partial(prepare, redact=False),
    fine_tuning={"epochs": 4},
    batches=batches,
    objective=lambda network, config, batches: Tagging(network, config),
    evaluate=evaluate,
    evaluation_options=EvaluationOptions,
    metric=lambda config: "f1",
    higher_is_better=True,
    method=(
        "The export segments each sentence with its spaces removed. A word counts as right when "
        "its span matches a gold word's. Out of vocabulary (oov) means not in the training corpus."
    ),
    samples=samples,
)
