"""Fine-tuning and scoring GPT-2."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from training.data.readers.documents import (
    document_from_item,
    read_documents,
    split_at_markers,
    split_documents,
)
from training.data.sources import convert_items
from training.evaluation.metrics import perplexity
from training.evaluation.report import Report
from training.tasks.base import TrainingTask, pick_samples
from zoo.errors import ZooError
from zoo.family import ModelSpec
from zoo.io.chunks import chunked
from zoo.model import Predictor
from zoo.models.gpt2 import FAMILY
from zoo.models.gpt2.config import GPT2Config
from zoo.models.gpt2.tasks import WindowOptions
from zoo.notes import format_counts
from zoo.settings import TableOptions, default
from zoo.storage.pretrained.gpt2 import check_length, read_architecture, spec_from_base

if TYPE_CHECKING:
    import keras
    import tensorflow as tf

    from training.data.pipelines import BucketedBatches
    from training.engine.objective import Objective

CHUNK_CHARACTERS = 200_000


def block_boundaries(is_document_start: np.ndarray, size: int) -> np.ndarray:
    """Return the boundaries that cut a token stream into blocks of at most `size` tokens.

    `is_document_start` is true at each document's first position. A block ends early if a document
    starts in its last quarter. Scoring and an empty prompt put a document's start at position 0,
    and a model that never saw one there treats it as the middle of a text.
    """
    boundaries = [0]
    while (end := boundaries[-1] + size) < len(is_document_start):
        back = np.flatnonzero(is_document_start[end - size // 4 : end + 1][::-1])
        boundaries.append(end - back[0] if len(back) else end)
    return np.array([*boundaries, len(is_document_start)])


class EvaluationOptions(WindowOptions, TableOptions):
    """The options of `zoo evaluate` for GPT-2."""

    documents: Literal["auto", "line", "paragraph", "file"] = default(
        "documents", "auto", GPT2Config
    )
    document_markers: bool = default("document_markers", True, GPT2Config)
    text_column: str | None = default("text_column", None, GPT2Config)


class GPT2Task(TrainingTask[str, GPT2Config, "BucketedBatches"]):
    """Fine-tunes GPT-2. An example is a document's text."""

    unit = "document"
    evaluation_options = EvaluationOptions
    evaluation_defaults = {"document_markers": True}  # also for a model older than the setting
    evaluation_method = (
        "The export scores every token of each document, the first after <|endoftext|>, with the "
        "exact softmax. Past the context, the window moves by half its length."
    )
    higher_is_better = False

    def read_file(self, path: Path, encoding: str, config: GPT2Config) -> list[str]:
        """Read a file's documents, divided as the `documents` setting says."""
        unit, column = config.documents, config.text_column
        return read_documents(path, encoding, unit, column, config.header, config.document_markers)

    def read_items(self, items: Sequence[Any], config: GPT2Config) -> list[str]:
        """Take one document from each item, or several if it has markers between them."""
        texts = convert_items(items, lambda item: document_from_item(item, config.text_column))
        return split_at_markers(texts) if config.document_markers else texts

    def split(self, texts: Sequence[str], config: GPT2Config) -> tuple[list[str], list[str]]:
        """Divide the documents into training and validation data."""
        return split_documents(texts, config)

    def check(
        self,
        texts: Sequence[str],
        validation: Sequence[str],
        config: GPT2Config,
        source: ModelSpec | None,
    ) -> None:
        """Refuse `tuning=frozen`, and a `block_size` over the --from model's context length."""
        if config.tuning == "frozen":
            raise ZooError(
                "With tuning=frozen, this family has nothing to train. Use lora or full."
            )
        if source:
            check_length(config, source.assets, "block_size")

    def describe(self, texts: Sequence[str]) -> str:
        """Count the documents and their words."""
        return format_counts(document=len(texts), word=sum(len(text.split()) for text in texts))

    def create_spec(self, texts: Sequence[str], config: GPT2Config) -> ModelSpec[GPT2Config]:
        """Take the tokenizer and the architecture from the pretrained base."""
        return spec_from_base(FAMILY, config, "block_size")

    def batches(
        self, texts: Sequence[str], spec: ModelSpec[GPT2Config], training: bool
    ) -> BucketedBatches:
        """Join the documents, each between a start and an end token, and batch them in blocks."""
        import tensorflow as tf

        from training.data.pipelines import BucketedBatches, Sequences
        from training.tasks.gpt2.objective import to_inputs_targets_weights
        from zoo.tokenizers.bpe import BytePairTokenizer

        config = spec.config
        tokenizer = BytePairTokenizer(spec.assets)
        # If the start and end tokens are the same, only one goes between two documents.
        separators = list(dict.fromkeys([tokenizer.end, tokenizer.start]))

        @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
        def encode(chunk: tf.Tensor) -> tf.Tensor:
            ends = tf.tile([separators], [tf.size(chunk), 1])
            return tf.concat([tokenizer.ids(chunk), ends], 1).values

        chunks = (encode(tf.constant(chunk)).numpy() for chunk in chunked(texts, CHUNK_CHARACTERS))
        ids = np.concatenate([np.array([tokenizer.start], np.int32), *chunks])
        boundaries = block_boundaries(ids[:-1] == tokenizer.start, config.block_size)
        blocks = Sequences(
            {"ids": ids}, boundaries[:-1], boundaries[1:] + 1
        )  # with the last token's target
        rows = config.batch_size * (config.accumulation_steps if training else 1)
        return BucketedBatches(
            {"mask": blocks}, to_inputs_targets_weights, [config.block_size + 1], rows, config.seed
        )

    def objective(
        self, network: keras.Model, config: GPT2Config, blocks: BucketedBatches
    ) -> Objective:
        """Wrap the network with the next-token loss."""
        from training.tasks.gpt2.objective import NextToken

        return NextToken(network, config, blocks)

    def metric(self, config: GPT2Config) -> str:
        """Pick the best epoch by perplexity."""
        return "perplexity"

    def evaluate(self, model: Predictor, texts: Sequence[str], options: WindowOptions) -> Report:
        """Report the perplexity over all tokens of the documents."""
        total, tokens = 0.0, 0
        for chunk in chunked(texts, CHUNK_CHARACTERS):
            for result in model.predict(
                chunk, "score", window=options.window, stride=options.stride
            ):
                total -= math.fsum(result["log_probs"])
                tokens += len(result["tokens"])
        if not tokens:
            raise ZooError("The data holds only empty texts.")
        return Report(
            {"perplexity": math.exp(total / tokens), "tokens": tokens, "documents": len(texts)}
        )

    def metric_from_loss(self, loss: float, config: GPT2Config) -> float:
        """Convert the mean cross-entropy to perplexity."""
        return perplexity(loss)

    def samples(self, model: Predictor, texts: Sequence[str]) -> list[dict[str, str]]:
        """Generate a continuation of the first six words of a few documents."""
        config = model.spec.config
        max_tokens = read_architecture(config, model.spec.assets).context_length // 2
        # A token has at least a byte, so these fit however small the context is.
        openings = (
            " ".join(text.split()[:6]).encode()[:max_tokens] for text in pick_samples(texts)
        )
        prompts = [opening.decode(errors="ignore") for opening in openings]
        results = model.predict(
            prompts,
            max_new_tokens=min(max_tokens, 40),
            do_sample=True,
            num_beams=1,
            temperature=0.8,
            seed=0,
        )
        return [
            {"prompt": prompt, "continuation": result["texts"][0]}
            for prompt, result in zip(prompts, results, strict=True)
        ]


TASK = GPT2Task
