"""Training and scoring the segmenter."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from training.objective import Batch, Loss, Objective, masked_mean
from training.pipelines import Buckets, Sequences
from training.readers.segmented import Sentence, read_segmented
from training.tasks import Curriculum, Report
from training.tasks.segmenter_vocabulary import prepare
from zoo.errors import ZooError
from zoo.family import Blueprint
from zoo.model import Predictor
from zoo.models.segmenter import vocabulary as v
from zoo.models.segmenter.characters import code_points
from zoo.models.segmenter.config import SegmenterConfig
from zoo.models.segmenter.dictionary import read_dictionary
from zoo.models.segmenter.features import Features
from zoo.models.segmenter.network import TAGS
from zoo.models.segmenter.task import SEGMENT, UserWords
from zoo.models.segmenter.windows import windows
from zoo.settings import File, setting

ENCODE_SENTENCES = 2_000  # at a time, which bounds the working memory


def example(item: Any, config: SegmenterConfig) -> Sentence:
    if isinstance(item, dict):  # a table's row
        named = [item[key] for key in ("words", "text") if key in item] or list(item.values())
        item = named[0] if len(named) == 1 else None
    parts = [item] if isinstance(item, str) else item
    if isinstance(parts, list | tuple | np.ndarray) and all(isinstance(p, str) for p in parts):
        if words := tuple(word for part in parts for word in part.split()):
            return words
    raise ZooError(
        "expected a sentence, as a list of words or a string with spaces between them. "
        'In a table, name its column "text" or "words".'
    )


def describe(sentences: Sequence[Sentence]) -> str:
    words = sum(map(len, sentences))
    chars = sum(len(word) for sentence in sentences for word in sentence)
    return f"{len(sentences):,} sentences, {words:,} words, {chars:,} characters"


def _tags(sentence: Sentence) -> str:
    return "".join("S" if len(word) == 1 else f"B{'I' * (len(word) - 2)}E" for word in sentence)


def batches(sentences: Sequence[Sentence], blueprint: Blueprint) -> Buckets:
    config: Any = blueprint.config
    features = Features(blueprint.assets)
    to_ids = str.maketrans({tag: index for index, tag in enumerate(TAGS)})
    chunks = []
    for first in range(0, len(sentences), ENCODE_SENTENCES):
        some = sentences[first : first + ENCODE_SENTENCES]
        points = code_points("".join("".join(sentence) + " " for sentence in some))
        tags = code_points("".join(_tags(sentence) + "S" for sentence in some).translate(to_ids))
        inputs = {name: column.numpy() for name, column in features(tf.constant(points)).items()}
        chunks.append({**inputs, "tags": tags, "space": points == ord(" ")})
    columns = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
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


class EvaluationOptions(UserWords):
    errors: bool = setting(False, "List each stretch that was segmented wrongly.")
    known_words: File | None = setting(
        None, "The words that are in vocabulary, one a line. Default: the training corpus's."
    )


def evaluate(model: Predictor, sentences: Sequence[Sentence], options: EvaluationOptions) -> Report:
    if options.known_words:
        known = {entry.word for entry in read_dictionary(options.known_words)}
    else:
        known = set(v.unpack(model.blueprint.assets, v.TRAINING_WORDS))
    texts = ["".join(sentence) for sentence in sentences]
    results = model.run(SEGMENT, texts, SEGMENT.options(user_words=options.forced_words))
    return score(sentences, [result["words"] for result in results], known, options.errors)


def score(
    sentences: Sequence[Sentence], answers: Sequence[Sequence[str]], known: set[str], errors: bool
) -> Report:
    """The bakeoff's figures: a word is right if both its ends are, and no boundary is inside."""
    gold = predicted = right = new = new_right = 0
    details = []
    for number, (sentence, answer) in enumerate(zip(sentences, answers, strict=True), 1):
        spans = set(pairwise(_cuts(answer)))
        gold += len(sentence)
        predicted += len(answer)
        for word, span in zip(sentence, pairwise(_cuts(sentence)), strict=True):
            right += span in spans
            new += word not in known
            new_right += span in spans and word not in known
        if errors:
            details += [{"sentence": number, **error} for error in _errors(sentence, answer)]
    values = {
        "f1": 2 * right / (gold + predicted),
        "precision": right / predicted,
        "recall": right / gold,
        "oov_recall": new_right / new if new else None,
        "oov_rate": new / gold,
        "words": gold,
    }
    return Report(values, details)


def _cuts(words: Sequence[str]) -> list[int]:
    return list(accumulate(map(len, words), initial=0))


def _errors(sentence: Sentence, answer: Sequence[str]) -> Iterator[dict[str, str]]:
    """Both readings of each stretch, between two agreed boundaries, in which they differ."""
    index = {cut: j for j, cut in enumerate(_cuts(answer))}
    agreed = [(i, index[cut]) for i, cut in enumerate(_cuts(sentence)) if cut in index]
    for (i, j), (next_i, next_j) in pairwise(agreed):
        if (next_i - i, next_j - j) != (1, 1):
            yield {
                "gold": " ".join(sentence[i:next_i]),
                "predicted": " ".join(answer[j:next_j]),
                "context": "".join(sentence[max(0, i - 3) : next_i + 3]),
            }


def samples(model: Predictor, sentences: Sequence[Sentence]) -> list[dict[str, str]]:
    gold = [sentence[:40] for sentence in sentences[:: -(-len(sentences) // 6)]]
    results = model.predict(["".join(sentence) for sentence in gold])
    return [
        {"gold": " / ".join(sentence), "predicted": " / ".join(result["words"])}
        for sentence, result in zip(gold, results, strict=True)
    ]


CURRICULUM = Curriculum(
    read=lambda path, encoding, config: read_segmented(path, encoding, config.corpus_format),
    example=example,
    describe=describe,
    prepare=prepare,
    fine_tuning={"learning_rate": 1e-3, "epochs": 4},
    batches=batches,
    objective=Tagging,
    evaluate=evaluate,
    evaluation_options=EvaluationOptions,
    metric="f1",
    higher_is_better=True,
    method=(
        "The export segments each sentence with its spaces removed. A word counts as right when "
        "its span matches a gold word's. Out of vocabulary (oov) means not in the training corpus."
    ),
    samples=samples,
)
