"""Scoring a segmenter as the SIGHAN bakeoff does."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise

from training.data.readers.segmented import Sentence, make_sentence, pos_of
from training.evaluation.report import Report
from training.tasks.base import pick_samples
from training.tasks.segmenter.training_words import seen_in_training
from zoo.model import Predictor
from zoo.models.segmenter.config import CorpusFormat, SegmenterConfig
from zoo.models.segmenter.dictionary import read_dictionary
from zoo.models.segmenter.options import UserWords
from zoo.models.segmenter.vocabulary import read_pos_tags
from zoo.settings import File, TableOptions, default, setting
from zoo.storage.manifest import MetricValue


class EvaluationOptions(UserWords, TableOptions):
    """The options of `zoo evaluate` for the segmenter."""

    text_column: str | None = default("text_column", None, SegmenterConfig)
    corpus_format: CorpusFormat = default("corpus_format", "auto", SegmenterConfig)
    errors: bool = setting(False, "List each stretch that was segmented wrongly.")
    known_words: File | None = setting(
        None, "The words that are in vocabulary, one a line. Default: the training corpus's."
    )


def evaluate(model: Predictor, sentences: Sequence[Sentence], options: EvaluationOptions) -> Report:
    """Segment the sentences' text with `model`, and score the result against their words."""
    if options.known_words:
        known = {entry.word for entry in read_dictionary(options.known_words)}
    else:
        known = seen_in_training(model.spec.assets, chain.from_iterable(sentences))
    texts = ["".join(sentence) for sentence in sentences]
    gold_tags = set(chain.from_iterable(map(pos_of, sentences)))
    pos = not gold_tags.isdisjoint(read_pos_tags(model.spec.assets))
    results = model.predict(texts, **UserWords.pick(dict(options)), pos=pos)
    predictions = [make_sentence(result["words"], result.get("pos", ())) for result in results]
    report = score(sentences, predictions, known, options.errors)
    if pos:
        report.values["pos_f1"] = pos_f1(sentences, predictions)
    return report


def pos_f1(sentences: Sequence[Sentence], predictions: Sequence[Sentence]) -> float:
    """Return the F1 of words with their parts of speech, over the sentences that have any."""
    correct = total = 0
    for pair in zip(sentences, predictions, strict=True):
        if any(pos_of(pair[0])):
            gold, predicted = (
                set(zip(pairwise(_boundaries(words)), pos_of(words), strict=True)) for words in pair
            )
            correct += len(gold & predicted)
            total += len(gold) + len(predicted)
    return 2 * correct / total


def score(
    sentences: Sequence[Sentence],
    predictions: Sequence[Sequence[str]],
    known: set[str],
    errors: bool,
) -> Report:
    """Compute the bakeoff's metrics for `predictions` against the gold `sentences`.

    A word is correct if both its ends are predicted, and no boundary is predicted inside it. A word
    that is not in `known` is out of vocabulary (OOV). With `errors`, the report also lists each
    stretch that was segmented wrongly.
    """
    gold = predicted = correct = oov = oov_correct = 0
    details = []
    for number, (sentence, prediction) in enumerate(zip(sentences, predictions, strict=True), 1):
        spans = set(pairwise(_boundaries(prediction)))
        gold += len(sentence)
        predicted += len(prediction)
        for word, span in zip(sentence, pairwise(_boundaries(sentence)), strict=True):
            correct += span in spans
            oov += word not in known
            oov_correct += span in spans and word not in known
        if errors:
            details += [{"sentence": number, **error} for error in _errors(sentence, prediction)]
    values: dict[str, MetricValue] = {
        "f1": 2 * correct / (gold + predicted),
        "precision": correct / predicted,
        "recall": correct / gold,
        "oov_recall": oov_correct / oov if oov else None,
        "oov_rate": oov / gold,
        "words": gold,
    }
    return Report(values, details)


def _boundaries(words: Sequence[str]) -> list[int]:
    return list(accumulate(map(len, words), initial=0))


def _errors(sentence: Sentence, prediction: Sequence[str]) -> Iterator[dict[str, str]]:
    """Yield the gold and the predicted words wherever they differ between two shared boundaries."""
    index = {boundary: j for j, boundary in enumerate(_boundaries(prediction))}
    agreed = [
        (i, index[boundary])
        for i, boundary in enumerate(_boundaries(sentence))
        if boundary in index
    ]
    for (i, j), (next_i, next_j) in pairwise(agreed):
        if (next_i - i, next_j - j) != (1, 1):
            yield {
                "gold": " ".join(sentence[i:next_i]),
                "predicted": " ".join(prediction[j:next_j]),
                "context": "".join(sentence[max(0, i - 3) : next_i + 3]),
            }


def samples(model: Predictor, sentences: Sequence[Sentence]) -> list[dict[str, str]]:
    """Return the gold and the predicted segmentation of the first 40 words of a few sentences."""
    gold = [sentence[:40] for sentence in pick_samples(sentences)]
    results = model.predict(["".join(sentence) for sentence in gold])
    return [
        {"gold": " / ".join(sentence), "predicted": " / ".join(result["words"])}
        for sentence, result in zip(gold, results, strict=True)
    ]
