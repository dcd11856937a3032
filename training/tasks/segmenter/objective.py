"""The segmenter's batches and its loss."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from training.data.pipelines import BucketedBatches, Columns, Element, Sequences, as_weights
from training.data.readers.segmented import Sentence, pos_of
from training.engine.objective import Batch, Loss, Objective, masked_mean
from training.tasks.segmenter.augmentation import augmented
from zoo.family import ModelSpec
from zoo.models.segmenter.base import longest_text
from zoo.models.segmenter.characters import code_points
from zoo.models.segmenter.config import SegmenterConfig
from zoo.models.segmenter.features import Features
from zoo.models.segmenter.network import TAGS
from zoo.models.segmenter.tables import load_tables
from zoo.models.segmenter.vocabulary import read_pos_tags
from zoo.models.segmenter.windows import windows
from zoo.runtime import numpy_ops

ENCODE_SENTENCES = 2_000  # at a time, which bounds the working memory


def _bies_tags(sentence: Sentence) -> str:
    """Tag each character: B, I or E for a word's beginning, inside or end, or S if it is alone."""
    return "".join("S" if len(word) == 1 else f"B{'I' * (len(word) - 2)}E" for word in sentence)


def _pos_ids(sentences: Sequence[Sentence], tags: Sequence[str]) -> np.ndarray:
    """Give each character the id of its word's part of speech, or -1 if that is not known.

    Each sentence is followed by one more position, for a space.
    """
    ids = {tag: index for index, tag in enumerate(tags)}
    word_ids = [ids.get(tag, -1) for sentence in sentences for tag in (*pos_of(sentence), "")]
    lengths = [len(word) for sentence in sentences for word in (*sentence, " ")]
    return np.repeat(np.array(word_ids, np.int32), lengths)


def tagged_batches(
    sentences: Sequence[Sentence], spec: ModelSpec[SegmenterConfig], training: bool
) -> BucketedBatches:
    """Cut the sentences into windows of at most `window` characters, and batch them by length.

    A batch holds the characters' features, their tag ids [rows, steps] and the loss weights [rows,
    steps]. For a model with parts of speech, those two are dictionaries like the network's outputs.
    With `training`, augmented sentences are added first.
    """
    config, pos_tags = spec.config, read_pos_tags(spec.assets)
    window = min(config.window, longest_text(spec.assets)) if config.base else config.window
    if training:
        sentences = [
            *sentences,
            *augmented(sentences, spec.assets, config.augment, config.seed),
        ]
    features = Features(numpy_ops, load_tables(spec.assets))
    to_ids = str.maketrans({tag: index for index, tag in enumerate(TAGS)})
    chunks = []
    for first in range(0, len(sentences), ENCODE_SENTENCES):
        chunk = sentences[first : first + ENCODE_SENTENCES]
        points = code_points("".join("".join(sentence) + " " for sentence in chunk))
        tags = code_points(
            "".join(_bies_tags(sentence) + "S" for sentence in chunk).translate(to_ids)
        )
        inputs = features(points)
        # Word features are three quarters of the data, and each is below BANDS * PARTS_OF_SPEECH.
        if "words" in inputs:
            inputs["words"] = inputs["words"].astype(np.int16)
        if pos_tags:
            inputs["pos"] = _pos_ids(chunk, pos_tags)
        chunks.append({**inputs, "tags": tags, "space": points == ord(" ")})
    columns = {name: np.concatenate([c.pop(name) for c in chunks]) for name in list(chunks[0])}
    spans = windows(numpy_ops, columns.pop("space"), size=window, margin=0)
    sequences = Sequences(columns, spans.start, spans.end)
    widths = [window * eighths // 8 for eighths in (2, 4, 5, 6, 7, 8)]
    return BucketedBatches(
        {"mask": sequences}, _to_inputs_targets_weights, widths, config.batch_size, config.seed
    )


def _to_inputs_targets_weights(batch: Columns) -> Element:
    inputs = {name: column for name, column in batch.items() if name not in ("tags", "pos")}
    if "pos" not in batch:
        return inputs, batch["tags"], as_weights(batch["mask"])
    targets = {"tags": batch["tags"], "pos": tf.maximum(batch["pos"], 0)}
    masks = {"tags": batch["mask"], "pos": batch["mask"] & (batch["pos"] >= 0)}
    return inputs, targets, {name: as_weights(mask) for name, mask in masks.items()}


def _cross_entropy(logits: tf.Tensor, targets: tf.Tensor, weights: tf.Tensor) -> Loss:
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(targets, logits)
    return masked_mean(losses, weights > 0)


class Tagging(Objective):
    """The cross-entropy of each character's B, I, E or S tag."""

    terms = ("tags",)

    def compute_losses(self, batch: Batch, training: bool) -> dict[str, Loss]:
        """Return the mean cross-entropy of the characters that are not padding."""
        logits = self.network(batch.inputs, training=training)
        return {"tags": _cross_entropy(logits, batch.targets, batch.weights)}


class PosTagging(Objective):
    """The same loss, and the cross-entropy of the part of speech of each character's word."""

    terms = ("tags", "pos")

    def compute_losses(self, batch: Batch, training: bool) -> dict[str, Loss]:
        """Return each output's mean cross-entropy, over the characters whose target is known."""
        logits = self.network(batch.inputs, training=training)
        return {
            name: _cross_entropy(logits[name], batch.targets[name], batch.weights[name])
            for name in self.terms
        }
