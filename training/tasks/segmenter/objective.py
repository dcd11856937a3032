"""The segmenter's batches and its loss."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from training.data.pipelines import BucketedBatches, Columns, Element, Sequences, as_weights
from training.data.readers.segmented import Sentence
from training.engine.objective import Batch, Loss, Objective, masked_mean
from training.tasks.segmenter.augmentation import augmented
from zoo.family import ModelSpec
from zoo.models.segmenter.characters import code_points
from zoo.models.segmenter.config import SegmenterConfig
from zoo.models.segmenter.features import Features
from zoo.models.segmenter.network import TAGS
from zoo.models.segmenter.tables import load_tables
from zoo.models.segmenter.windows import windows
from zoo.runtime import numpy_ops

ENCODE_SENTENCES = 2_000  # at a time, which bounds the working memory


def _tags(sentence: Sentence) -> str:
    return "".join("S" if len(word) == 1 else f"B{'I' * (len(word) - 2)}E" for word in sentence)


def tagged_batches(
    sentences: Sequence[Sentence], spec: ModelSpec[SegmenterConfig], training: bool
) -> BucketedBatches:
    config = spec.config
    if training:
        sentences = [
            *sentences,
            *augmented(sentences, spec.assets, config.augment, config.seed),
        ]
    features = Features(numpy_ops, load_tables(spec.assets))
    to_ids = str.maketrans({tag: index for index, tag in enumerate(TAGS)})
    chunks = []
    for first in range(0, len(sentences), ENCODE_SENTENCES):
        some = sentences[first : first + ENCODE_SENTENCES]
        points = code_points("".join("".join(sentence) + " " for sentence in some))
        tags = code_points("".join(_tags(sentence) + "S" for sentence in some).translate(to_ids))
        inputs = features(points)
        if "words" in inputs:  # three quarters of all, and each below BANDS * PARTS_OF_SPEECH
            inputs["words"] = inputs["words"].astype(np.int16)
        chunks.append({**inputs, "tags": tags, "space": points == ord(" ")})
    columns = {name: np.concatenate([c.pop(name) for c in chunks]) for name in list(chunks[0])}
    parts = windows(numpy_ops, columns.pop("space"), size=config.window, margin=0)
    sequences = Sequences(columns, parts.start, parts.end)
    widths = [config.window * eighths // 8 for eighths in (2, 4, 5, 6, 7, 8)]
    return BucketedBatches({"mask": sequences}, _arrange, widths, config.batch_size, config.seed)


def _arrange(batch: Columns) -> Element:
    inputs = {name: column for name, column in batch.items() if name != "tags"}
    return inputs, batch["tags"], as_weights(batch["mask"])


class Tagging(Objective):
    terms = ("tags",)

    def compute_losses(self, batch: Batch, training: bool) -> dict[str, Loss]:
        logits = self.network(batch.inputs, training=training)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(batch.targets, logits)
        return {"tags": masked_mean(losses, batch.weights > 0)}
