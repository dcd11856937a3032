"""Measuring the encoder-decoder: the likelihood of targets, and the errors in what it writes."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from training.data.readers.pairs import Pair
from training.evaluation.report import Report
from zoo.decoding.options import MAX_NEW_TOKENS, GenerateOptions
from zoo.model import Predictor
from zoo.models.seq2seq.config import Seq2SeqConfig
from zoo.settings import TableOptions, default, setting

CHUNK = 64  # pairs encoded or scored at a time


class EvaluationOptions(TableOptions):
    """The options of `zoo evaluate` for the encoder-decoder."""

    source_column: str | None = default("source_column", None, Seq2SeqConfig)
    target_column: str | None = default("target_column", None, Seq2SeqConfig)
    num_beams: int = default("num_beams", 1, GenerateOptions)
    ignore_characters: str = setting(
        "", "Characters to remove from both texts before they are compared, such as stress marks."
    )
    errors: bool = setting(False, "List each source for which the model writes no right answer.")


def score_likelihood(model: Predictor, pairs: Sequence[Pair]) -> dict[str, Any]:
    """Return the bits per token of the targets, given their sources, and the counts behind it."""
    totals: Counter[str] = Counter()
    by_length = sorted(pairs, key=lambda pair: len(pair.target))
    for first in range(0, len(pairs), CHUNK):
        sources, targets = zip(*by_length[first : first + CHUNK], strict=True)
        outputs = model.signatures["likelihood"](
            text=np.array(sources, object), target=np.array(targets, object)
        )
        totals.update({name: sum(column.tolist()) for name, column in outputs.items()})
    return {
        "bits_per_char": -totals["log_prob"] / totals["tokens"] / math.log(2),
        "tokens": totals["tokens"],
        "unknown": totals["unknown"],
        "examples": len(pairs),
    }


def score_generation(model: Predictor, pairs: Sequence[Pair], options: EvaluationOptions) -> Report:
    """Generate from each distinct source, and compare the text with all its right answers."""
    answers, symbols = defaultdict(list), bool(model.spec.config.target_symbols)
    for source, target in dict.fromkeys(pairs):
        answers[source].append(target)
    longest = max(len(_tokens(pair.target, symbols)) for pair in pairs)
    # A text that never ends would otherwise hold up its whole batch.
    limit = min(2 * longest + 1, MAX_NEW_TOKENS)
    results = model.predict(list(answers), max_new_tokens=limit, num_beams=options.num_beams)
    return compare(answers, [result["texts"][0] for result in results], symbols, options)


def compare(
    answers: Mapping[str, Sequence[str]],
    written: Sequence[str],
    symbols: bool,
    options: EvaluationOptions,
) -> Report:
    """Score the text `written` for each source against the nearest of its `answers`."""
    removal = str.maketrans("", "", options.ignore_characters)
    edits, length, errors = 0, 0, []
    for (source, targets), text in zip(answers.items(), written, strict=True):
        found, *right = (_tokens(each.translate(removal), symbols) for each in (text, *targets))
        distances = [Levenshtein.distance(found, each) for each in right]
        edits += (distance := min(distances))
        length += len(right[distances.index(distance)])
        if distance:
            expected = " | ".join(targets)
            errors.append(
                {"source": source, "expected": expected, "predicted": text, "edits": distance}
            )
    values: dict[str, Any] = {
        "exact_match": (len(answers) - len(errors)) / len(answers),
        "word_error_rate": len(errors) / len(answers),
        "symbol_error_rate": edits / max(length, 1),
        "sources": len(answers),
    }
    return Report(values, errors if options.errors else [])


def _tokens(text: str, symbols: bool) -> Sequence[str]:
    return text.split() if symbols else text
