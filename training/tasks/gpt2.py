"""Fine-tuning and scoring GPT-2."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

import keras
import numpy as np
import tensorflow as tf

from training import softmax
from training.objective import Loss, Objective, masked_mean
from training.pipelines import Batch, Buckets, Sequences
from training.readers.documents import document, read_documents, split_documents
from training.tasks import Curriculum, Report, spread
from zoo.chunks import in_chunks
from zoo.errors import ZooError
from zoo.family import Blueprint
from zoo.model import Predictor
from zoo.models.gpt2 import FAMILY
from zoo.models.gpt2.backbone import Backbone
from zoo.models.gpt2.checkpoint import blueprint_on_base, check_length, read_shape
from zoo.models.gpt2.config import GPT2Config
from zoo.models.gpt2.tasks import WindowOptions
from zoo.models.gpt2.tokens import Tokenizer
from zoo.notes import counted
from zoo.settings import TableOptions, default

CHUNK_CHARACTERS = 200_000


def prepare(
    texts: Sequence[str], config: GPT2Config, source: Blueprint | None
) -> tuple[Blueprint, Callable[[keras.Model], None]]:
    if config.tuning == "frozen":
        raise ZooError("With tuning=frozen, this family has nothing to train. Use lora or full.")
    if source is None:
        return blueprint_on_base(FAMILY, config, "block_size"), lambda network: None
    check_length(config, source.assets, "block_size")
    return replace(source, config=config), lambda network: None


def block_cuts(opens_document: np.ndarray, size: int) -> np.ndarray:
    """A block ends early if a document opens in its last quarter.

    Scoring and an empty prompt put a document's start at position 0. A model that never met one
    there takes it for the middle of a text.
    """
    cuts = [0]
    while (end := cuts[-1] + size) < len(opens_document):
        back = np.flatnonzero(opens_document[end - size // 4 : end + 1][::-1])
        cuts.append(end - back[0] if len(back) else end)
    return np.array([*cuts, len(opens_document)])


def batches(texts: Sequence[str], blueprint: Blueprint, training: bool) -> Buckets:
    """The documents in one run, each between a start and an end token, cut into blocks."""
    config: Any = blueprint.config
    tokenizer = Tokenizer(blueprint.assets)
    # Where one token does both, it stands only once between two documents.
    between = list(dict.fromkeys([tokenizer.end, tokenizer.start]))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def encode(chunk: tf.Tensor) -> tf.Tensor:
        ends = tf.tile([between], [tf.size(chunk), 1])
        return tf.concat([tokenizer.ids(chunk), ends], 1).values

    chunks = (encode(tf.constant(chunk)).numpy() for chunk in in_chunks(texts, CHUNK_CHARACTERS))
    ids = np.concatenate([np.array([tokenizer.start], np.int32), *chunks])
    cuts = block_cuts(ids[:-1] == tokenizer.start, config.block_size)
    blocks = Sequences({"previous": ids[:-1], "target": ids[1:]}, cuts[:-1], cuts[1:])
    rows = config.batch_size * (config.accumulation_steps if training else 1)
    return Buckets({"mask": blocks}, [config.block_size], rows, config.seed)


class NextToken(Objective):
    terms = ("tokens",)

    def __init__(self, network: keras.Model, settings: GPT2Config, blocks: Buckets) -> None:
        super().__init__(network, settings, parts=settings.accumulation_steps)
        self.seeds = keras.random.SeedGenerator()
        size = network.output.shape[-1]
        counts = softmax.count_tokens(blocks.sequences["mask"].columns["target"], size)
        self.chances = softmax.inclusion_chances(counts, settings.softmax_samples)

    def measure(self, batch: Batch, training: bool) -> dict[str, Loss]:
        backbone = Backbone(self.network.layers)
        embedding = backbone.embedding
        hidden = backbone.read(embedding(batch["previous"]), training=training).states[-1]
        hidden = tf.reshape(backbone.norm(hidden), [-1, backbone.size])
        targets = tf.reshape(batch["target"], [-1])
        if training and self.chances.min() < 1:
            losses = softmax.sampled_losses(
                hidden,
                targets,
                embedding.table,
                tf.zeros(len(self.chances)),
                self.chances,
                keras.random.uniform((), seed=self.seeds),
                with_batch=True,
            )
        else:
            losses = softmax.exact_losses(embedding.logits(hidden), targets)
        return {"tokens": masked_mean(losses, tf.reshape(batch["mask"], [-1]))}


class EvaluationOptions(WindowOptions, TableOptions):
    documents: Literal["auto", "line", "paragraph", "file"] = default(
        "documents", "auto", GPT2Config
    )
    text_column: str | None = default("text_column", None, GPT2Config)


def evaluate(model: Predictor, texts: Sequence[str], options: WindowOptions) -> Report:
    total, tokens = 0.0, 0
    for chunk in in_chunks(texts, CHUNK_CHARACTERS):
        for result in model.predict(chunk, "score", window=options.window, stride=options.stride):
            total -= math.fsum(result["log_probs"])
            tokens += len(result["tokens"])
    if not tokens:
        raise ZooError("The data holds only empty texts.")
    return Report(
        {"perplexity": math.exp(total / tokens), "tokens": tokens, "documents": len(texts)}
    )


def samples(model: Predictor, texts: Sequence[str]) -> list[dict[str, str]]:
    config: Any = model.blueprint.config
    room = read_shape(config, model.blueprint.assets).context_length // 2
    # A token has at least a byte, so these fit however small the context is.
    openings = (" ".join(text.split()[:6]).encode()[:room] for text in spread(texts))
    prompts = [opening.decode(errors="ignore") for opening in openings]
    results = model.predict(
        prompts, max_new_tokens=min(room, 40), do_sample=True, num_beams=1, temperature=0.8, seed=0
    )
    return [
        {"prompt": prompt, "continuation": result["texts"][0]}
        for prompt, result in zip(prompts, results, strict=True)
    ]


CURRICULUM = Curriculum(
    read=lambda path, encoding, config: read_documents(
        path, encoding, config.documents, config.text_column, config.header
    ),
    example=lambda item, config: document(item, config.text_column),
    split=split_documents,
    describe=lambda texts: counted(
        document=len(texts), word=sum(len(text.split()) for text in texts)
    ),
    texts=iter,
    unit="document",
    prepare=prepare,
    batches=batches,
    objective=NextToken,
    evaluate=evaluate,
    evaluation_options=EvaluationOptions,
    metric=lambda config: "perplexity",
    higher_is_better=False,
    from_loss=lambda loss: math.exp(min(loss, 700)),
    method=(
        "The export scores every token of each document, the first after <|endoftext|>, with the "
        "exact softmax. Past the context, the window moves by half its length."
    ),
    samples=samples,
)
