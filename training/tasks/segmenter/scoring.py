"""Scoring a segmenter as the SIGHAN bakeoff does."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise

from training.data.readers.segmented import Sentence
from training.evaluation.report import Report
from training.tasks.base import pick_samples
from training.tasks.segmenter.training_words import seen_in_training
from zoo.model import Predictor
from zoo.models.segmenter.config import CorpusFormat, SegmenterConfig
from zoo.models.segmenter.dictionary import read_dictionary
from zoo.models.segmenter.tasks import UserWords
from zoo.settings import File, TableOptions, default, setting
from zoo.storage.manifest import MetricValue


class EvaluationOptions(UserWords, TableOptions):
    text_column: str | None = default("text_column", None, SegmenterConfig)
    corpus_format: CorpusFormat = default("corpus_format", "auto", SegmenterConfig)
    errors: bool = setting(False, "List each stretch that was segmented wrongly.")
    known_words: File | None = setting(
        None, "The words that are in vocabulary, one a line. Default: the training corpus's."
    )


def evaluate(model: Predictor, sentences: Sequence[Sentence], options: EvaluationOptions) -> Report:
    if options.known_words:
        known = {entry.word for entry in read_dictionary(options.known_words)}
    else:
        known = seen_in_training(model.spec.assets, chain.from_iterable(sentences))
    texts = ["".join(sentence) for sentence in sentences]
    results = model.predict(texts, user_words=options.forced_words)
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
    values: dict[str, MetricValue] = {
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
    gold = [sentence[:40] for sentence in pick_samples(sentences)]
    results = model.predict(["".join(sentence) for sentence in gold])
    return [
        {"gold": " / ".join(sentence), "predicted": " / ".join(result["words"])}
        for sentence, result in zip(gold, results, strict=True)
    ]
