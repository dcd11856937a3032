"""Training and scoring the segmenter."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from training.data.embeddings import PretrainedVectors
from training.data.readers.segmented import (
    Sentence,
    make_sentence,
    pos_of,
    read_segmented,
    sentences_from_items,
)
from training.evaluation.report import Report
from training.tasks.base import TrainingTask
from training.tasks.segmenter import scoring
from training.tasks.segmenter.training_words import add_training_words
from zoo.family import Assets, ModelSpec, Result
from zoo.model import Predictor
from zoo.models.segmenter import FAMILY
from zoo.models.segmenter.base import open_base
from zoo.models.segmenter.config import SegmenterConfig
from zoo.models.segmenter.vocabulary import (
    FIRST_BIGRAM,
    FIRST_CHAR,
    POS_TAGS,
    Vocabulary,
    read_pos_tags,
)
from zoo.notes import format_counts
from zoo.storage.assets import pack
from zoo.storage.weights import Weights, get_weights

if TYPE_CHECKING:
    import keras

    from training.data.pipelines import BucketedBatches
    from training.engine.objective import Objective

log = logging.getLogger(__name__)

Spec = ModelSpec[SegmenterConfig]


def _as_configured(sentences: list[Sentence], config: SegmenterConfig) -> list[Sentence]:
    """Drop the sentences' parts of speech, unless the model is to learn them."""
    return sentences if config.pos else list(map(tuple, sentences))


def _with_pos_tags(assets: Assets, sentences: Sequence[Sentence]) -> Assets:
    """Return `assets` with the corpus's parts of speech, unless they have all of them already."""
    tags, known = set(chain.from_iterable(map(pos_of, sentences))) - {""}, read_pos_tags(assets)
    if tags:
        return assets if tags.issubset(known) else {**assets, POS_TAGS: pack(sorted(tags))}
    if known:  # their layers would go stale as the ones under them learn
        log.info("The new model will not tag parts of speech, because it is given none to learn.")
    return {name: asset for name, asset in assets.items() if name != POS_TAGS}


class SegmenterTask(TrainingTask[Sentence, SegmenterConfig, "BucketedBatches"]):
    """Trains the word segmenter. An example is a sentence, as a tuple of its words."""

    unit = "sentence"
    fine_tuning_defaults = {"epochs": 4}
    custom_defaults = {"pos": False}  # so that the network has one output
    evaluation_options = scoring.EvaluationOptions
    evaluation_method = (
        "The export segments each sentence with its spaces removed. A word counts as right when "
        "its span matches a gold word's. Out of vocabulary (oov) means not in the training corpus. "
        "For `pos_f1`, the word's part of speech must be right too."
    )
    vectors: Mapping[str, PretrainedVectors] = {}  # read by `create_spec`, for `initialize`

    def read_file(self, path: Path, encoding: str, config: SegmenterConfig) -> list[Sentence]:
        """Read a file's segmented sentences, in the format that `corpus_format` names."""
        form, column = config.corpus_format, config.text_column
        return _as_configured(read_segmented(path, encoding, form, column, config.header), config)

    def read_items(self, items: Sequence[Any], config: SegmenterConfig) -> list[Sentence]:
        """Convert the items to segmented sentences."""
        sentences = sentences_from_items(items, config.corpus_format, config.text_column)
        return _as_configured(sentences, config)

    def describe(self, sentences: Sequence[Sentence]) -> str:
        """Count the sentences, words and characters."""
        words = sum(map(len, sentences))
        chars = sum(len(word) for sentence in sentences for word in sentence)
        return format_counts(sentence=len(sentences), word=words, character=chars)

    def texts(self, sentences: Sequence[Sentence]) -> Iterable[str]:
        """Yield each sentence without its word boundaries."""
        return map("".join, sentences)

    def teacher_options(self, teacher: Spec, config: SegmenterConfig) -> Mapping[str, Any]:
        """Ask for parts of speech, if the teacher has them and the student is to learn them."""
        return {"pos": config.pos and bool(read_pos_tags(teacher.assets))}

    def condense_answer(self, result: Result) -> Result:
        """Leave out the spans, which follow from the words."""
        return {key: value for key, value in result.items() if key != "spans"}

    def examples_from_teacher(
        self, inputs: Sequence[Any], results: Sequence[Result]
    ) -> list[Sentence]:
        """Take the teacher's words, and any parts of speech, as gold."""
        return [make_sentence(result["words"], result.get("pos", ())) for result in results]

    def create_spec(self, sentences: Sequence[Sentence], config: SegmenterConfig) -> Spec:
        """Learn the vocabulary, read any base or vectors, and record the corpus's words."""
        from training.tasks.segmenter.vocabulary import learn_assets

        base_assets, base = open_base(config.base) if config.base else ({}, None)
        assets, self.vectors = learn_assets(sentences, config)
        for name, vectors in self.vectors.items():
            config = vectors.with_size(config, f"{name}_dim")
        spec = ModelSpec(FAMILY, config, {**base_assets, **assets}, base)
        return self.extend_spec(sentences, config, spec)

    def extend_spec(
        self, sentences: Sequence[Sentence], config: SegmenterConfig, source: Spec
    ) -> Spec:
        """Keep the vocabulary of `source`, and add this corpus's words and parts of speech."""
        assets = add_training_words(source.assets, chain.from_iterable(sentences), redact=True)
        return replace(source, config=config, assets=_with_pos_tags(assets, sentences))

    def legacy_spec(self, spec: Spec, sentences: Sequence[Sentence], source: Spec | None) -> Spec:
        """Record the training words without redaction, as release 0.3.0 did."""
        from training.tasks.segmenter.vocabulary import learn_assets

        learnt = source.assets if source else learn_assets(sentences, spec.config)[0]
        assets = add_training_words(learnt, chain.from_iterable(sentences), redact=False)
        return replace(spec, assets=assets)

    def transfer_weights(self, weights: Weights, source: Spec, spec: Spec) -> Weights:
        """Start the layers for parts of speech anew, or drop them, if the tags have changed."""
        from training.engine.seeding import seeded
        from zoo.models.segmenter.network import build_network

        if read_pos_tags(spec.assets) == read_pos_tags(source.assets):
            return weights
        with seeded(spec.config.seed):
            fresh = get_weights(build_network(spec.config, spec.assets))
        return {path: (fresh if path.startswith("pos") else weights)[path] for path in fresh}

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
        """Wrap the network with the loss of each of its outputs."""
        from training.tasks.segmenter.objective import PosTagging, Tagging

        return (PosTagging if isinstance(network.output, dict) else Tagging)(network, config)

    def metric(self, config: SegmenterConfig) -> str:
        """Pick the best epoch by word F1."""
        return "f1"

    def evaluate(self, model: Predictor, sentences: Sequence[Sentence], options: Any) -> Report:
        """Segment the sentences, and report the bakeoff's metrics and any parts of speech's F1."""
        return scoring.evaluate(model, sentences, options)

    def samples(self, model: Predictor, sentences: Sequence[Sentence]) -> list[dict[str, str]]:
        """Return the gold and the predicted segmentation of a few sentences."""
        return scoring.samples(model, sentences)


TASK = SegmenterTask
