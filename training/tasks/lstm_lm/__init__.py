"""Training and scoring the LSTM language model."""

from __future__ import annotations

import array
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from training.data.embeddings import PretrainedVectors
from training.data.readers.documents import document_from_item
from training.data.readers.passages import Passage, lines_of, read_passages, text_passage
from training.data.sources import convert_items
from training.evaluation.metrics import perplexity
from training.evaluation.report import Report
from training.tasks.base import TrainingTask, pick_samples
from zoo.family import ModelSpec
from zoo.io.chunks import chunked
from zoo.model import Predictor
from zoo.models.lstm_lm import FAMILY
from zoo.models.lstm_lm.config import LanguageModelConfig
from zoo.models.lstm_lm.tasks import CacheOptions
from zoo.models.lstm_lm.tokens import read_vocabulary
from zoo.notes import format_counts
from zoo.settings import TableOptions, default

if TYPE_CHECKING:
    import keras

    from training.data.pipelines import BpttBatches
    from training.engine.objective import Objective

Spec = ModelSpec[LanguageModelConfig]

SCORE_CHARACTERS = 2_000_000  # the state and the cache start afresh after this many


class EvaluationOptions(CacheOptions, TableOptions):
    """The options of `zoo evaluate` for the LSTM language model."""

    text_column: str | None = default("text_column", None, LanguageModelConfig)


class LanguageModelTask(TrainingTask[Passage, LanguageModelConfig, "BpttBatches"]):
    """Trains the LSTM language model. An example is a passage of consecutive lines."""

    unit = "line"
    fine_tuning_defaults = {"learning_rate": 1e-3, "epochs": 4}
    evaluation_options = EvaluationOptions
    evaluation_method = (
        "The export reads the text in order, carrying its state, with the exact softmax. "
        "Perplexity is per token of the stated unit, over all tokens, with an <eos> for each "
        "line. Unknown tokens are scored as <unk>, and counted."
    )
    higher_is_better = False
    vectors: PretrainedVectors | None = None  # read by `create_spec`, for `initialize`

    def read_file(self, path: Path, encoding: str, config: LanguageModelConfig) -> list[Passage]:
        """Read a file as passages of consecutive lines."""
        return read_passages(path, encoding, config.text_column, config.header)

    def read_items(self, items: Sequence[Any], config: LanguageModelConfig) -> list[Passage]:
        """Make one passage from each item's text."""
        return convert_items(
            items, lambda item: text_passage(document_from_item(item, config.text_column))
        )

    def describe(self, passages: Sequence[Passage]) -> str:
        """Count the lines and the words."""
        lines, words = (
            sum(getattr(each, name) for each in passages) for name in ("lines", "words")
        )
        return format_counts(line=lines, word=words)

    def texts(self, passages: Sequence[Passage]) -> Iterable[str]:
        """Yield the lines that are not blank."""
        return filter(str.strip, lines_of(passages))

    def create_spec(self, passages: Sequence[Passage], config: LanguageModelConfig) -> Spec:
        """Learn the vocabulary, and read any pretrained vectors, which set `embedding_dim`."""
        from training.tasks.lstm_lm.vocabulary import learn_assets

        assets = learn_assets(passages, config, redact=True)
        if config.vectors:
            # Vectors such as GloVe's are lower case, and then serve the capitalised words too.
            tokens = read_vocabulary(assets).tokens
            wanted = {form for token in tokens for form in (token, token.lower())}
            self.vectors = PretrainedVectors.read(config.vectors, wanted.__contains__)
            config = self.vectors.with_size(config, "embedding_dim")
        return ModelSpec(FAMILY, config, assets)

    def legacy_spec(self, spec: Spec, passages: Sequence[Passage], source: Spec | None) -> Spec:
        """Learn a new model's vocabulary without redaction, as release 0.3.0 did."""
        from training.tasks.lstm_lm.vocabulary import learn_assets

        if source:
            return spec
        return replace(spec, assets=learn_assets(passages, spec.config, redact=False))

    def batches(self, passages: Sequence[Passage], spec: Spec, training: bool) -> BpttBatches:
        """Encode the passages as one token stream, and batch it for truncated backpropagation."""
        from training.data.pipelines import BpttBatches
        from training.tasks.lstm_lm.vocabulary import encode

        config = spec.config
        # The array grows in place, so memory holds only one copy of the corpus's ids.
        ids = array.array("H" if len(read_vocabulary(spec.assets).tokens) <= 2**16 else "I")
        for chunk in encode(passages, spec.assets):
            ids.frombytes(chunk.astype(ids.typecode).tobytes())
        return BpttBatches(
            np.frombuffer(ids, ids.typecode), config.bptt, config.batch_size, config.seed
        )

    def initialize(
        self, network: keras.Model, spec: Spec, passages: Sequence[Passage], batches: BpttBatches
    ) -> None:
        """Copy any pretrained vectors into the embedding, and set the unigram output bias."""
        from training.tasks.lstm_lm.objective import initialize_unigram_bias

        if self.vectors:
            tokens = read_vocabulary(spec.assets).tokens
            keys = [token if token in self.vectors.vectors else token.lower() for token in tokens]
            self.vectors.copy_into(network.get_layer("embedding"), keys)
        initialize_unigram_bias(network, batches)

    def objective(
        self, network: keras.Model, config: LanguageModelConfig, batches: BpttBatches
    ) -> Objective:
        """Wrap the network with the next-token loss."""
        from training.tasks.lstm_lm.objective import NextToken

        return NextToken(network, config, batches)

    def metric(self, config: LanguageModelConfig) -> str:
        """Pick the best epoch by perplexity."""
        return "perplexity"

    def evaluate(
        self, model: Predictor, passages: Sequence[Passage], options: CacheOptions
    ) -> Report:
        """Score the lines in order, and report the perplexity and the number of unknown tokens."""
        cache = options.model_dump(include=set(CacheOptions.model_fields))
        total, tokens, unknown = 0.0, 0, 0
        for chunk in chunked(lines_of(passages), SCORE_CHARACTERS):
            text = "".join(line + "\n" for line in chunk)
            (result,) = model.predict([text], "score", spread_unknown=False, **cache)
            total -= math.fsum(result["log_probs"])
            tokens += len(result["tokens"])
            unknown += result["unknown"]
        config = model.spec.config
        unit = "piece" if config.uses_pieces else "word"
        return Report(
            {
                "perplexity": math.exp(total / tokens),
                "unit": unit,
                "tokens": tokens,
                "unknown": unknown,
            }
        )

    def metric_from_loss(self, loss: float, config: LanguageModelConfig) -> float:
        """Convert the mean cross-entropy to perplexity."""
        return perplexity(loss)

    def samples(self, model: Predictor, passages: Sequence[Passage]) -> list[dict[str, str]]:
        """Generate a continuation of the first five words of a few lines."""
        lines = [line.split() for line in islice(lines_of(passages), 1000)]
        prompts = [
            " ".join(words[:5]) for words in pick_samples([w for w in lines if len(w) > 8] or lines)
        ]
        results = model.predict(prompts, max_new_tokens=30, do_sample=True, temperature=0.8, seed=0)
        return [
            {"prompt": prompt, "continuation": result["texts"][0]}
            for prompt, result in zip(prompts, results, strict=True)
        ]


TASK = LanguageModelTask
