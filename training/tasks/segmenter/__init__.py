"""Training and scoring the segmenter."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from training.data.embeddings import PretrainedVectors
from training.data.readers.segmented import (
    Sentence,
    read_segmented,
    sentences_from_items,
)
from training.evaluation.report import Report
from training.tasks.base import TrainingTask
from training.tasks.segmenter import scoring
from training.tasks.segmenter.training_words import add_training_words
from zoo.family import ModelSpec
from zoo.model import Predictor
from zoo.models.segmenter import FAMILY
from zoo.models.segmenter.config import SegmenterConfig
from zoo.models.segmenter.vocabulary import FIRST_BIGRAM, FIRST_CHAR, Vocabulary
from zoo.notes import format_counts

if TYPE_CHECKING:
    import keras

    from training.data.pipelines import BucketedBatches
    from training.engine.objective import Objective

Spec = ModelSpec[SegmenterConfig]


class SegmenterTask(TrainingTask[Sentence, SegmenterConfig, "BucketedBatches"]):
    """Trains the word segmenter. An example is a sentence, as a tuple of its words."""

    unit = "sentence"
    fine_tuning_defaults = {"epochs": 4}
    evaluation_options = scoring.EvaluationOptions
    evaluation_method = (
        "The export segments each sentence with its spaces removed. A word counts as right when "
        "its span matches a gold word's. Out of vocabulary (oov) means not in the training corpus."
    )
    vectors: Mapping[str, PretrainedVectors] = {}  # read by `create_spec`, for `initialize`

    def read_file(self, path: Path, encoding: str, config: SegmenterConfig) -> list[Sentence]:
        """Read a file's segmented sentences, in the format that `corpus_format` names."""
        return read_segmented(
            path, encoding, config.corpus_format, config.text_column, config.header
        )

    def read_items(self, items: Sequence[Any], config: SegmenterConfig) -> list[Sentence]:
        """Convert the items to segmented sentences."""
        return sentences_from_items(items, config.corpus_format, config.text_column)

    def describe(self, sentences: Sequence[Sentence]) -> str:
        """Count the sentences, words and characters."""
        words = sum(map(len, sentences))
        chars = sum(len(word) for sentence in sentences for word in sentence)
        return format_counts(sentence=len(sentences), word=words, character=chars)

    def texts(self, sentences: Sequence[Sentence]) -> Iterable[str]:
        """Yield each sentence without its word boundaries."""
        return map("".join, sentences)

    def create_spec(self, sentences: Sequence[Sentence], config: SegmenterConfig) -> Spec:
        """Learn the vocabulary, read any pretrained vectors, and record the corpus's words."""
        from training.tasks.segmenter.vocabulary import learn_assets

        assets, self.vectors = learn_assets(sentences, config)
        for name, vectors in self.vectors.items():
            config = vectors.with_size(config, f"{name}_dim")
        return self.extend_spec(sentences, config, ModelSpec(FAMILY, config, assets))

    def extend_spec(
        self, sentences: Sequence[Sentence], config: SegmenterConfig, source: Spec
    ) -> Spec:
        """Keep the vocabulary of `source`, and add this corpus's words to its training words."""
        assets = add_training_words(source.assets, chain.from_iterable(sentences), redact=True)
        return replace(source, config=config, assets=assets)

    def legacy_spec(self, spec: Spec, sentences: Sequence[Sentence], source: Spec | None) -> Spec:
        """Record the training words without redaction, as release 0.3.0 did."""
        from training.tasks.segmenter.vocabulary import learn_assets

        learnt = source.assets if source else learn_assets(sentences, spec.config)[0]
        assets = add_training_words(learnt, chain.from_iterable(sentences), redact=False)
        return replace(spec, assets=assets)

    def batches(self, sentences: Sequence[Sentence], spec: Spec, training: bool) -> BucketedBatches:
        """Batch the characters' features and tags, with augmented sentences if `training`."""
        from training.tasks.segmenter.objective import tagged_batches

        return tagged_batches(sentences, spec, training)

    def initialize(
        self,
        network: keras.Model,
        spec: Spec,
        sentences: Sequence[Sentence],
        batches: BucketedBatches,
    ) -> None:
        """Copy any pretrained vectors into the character and bigram embeddings."""
        known = Vocabulary.from_assets(spec.assets)
        rows = {"char": (known.chars, FIRST_CHAR), "bigram": (known.bigrams, FIRST_BIGRAM)}
        for name, vectors in self.vectors.items():
            vectors.copy_into(network.get_layer(f"{name}_embedding"), *rows[name])

    def objective(
        self, network: keras.Model, config: SegmenterConfig, batches: BucketedBatches
    ) -> Objective:
        """Wrap the network with the tagging loss."""
        from training.tasks.segmenter.objective import Tagging

        return Tagging(network, config)

    def metric(self, config: SegmenterConfig) -> str:
        """Pick the best epoch by word F1."""
        return "f1"

    def evaluate(self, model: Predictor, sentences: Sequence[Sentence], options: Any) -> Report:
        """Segment the sentences, and report word F1, precision, recall and OOV recall."""
        return scoring.evaluate(model, sentences, options)

    def samples(self, model: Predictor, sentences: Sequence[Sentence]) -> list[dict[str, str]]:
        """Return the gold and the predicted segmentation of a few sentences."""
        return scoring.samples(model, sentences)


TASK = SegmenterTask
