"""Training and scoring the LSTM language model."""

import array
import math
from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from training.pipelines import Lanes
from training.readers.documents import document
from training.readers.passages import Passage, lines_of, read_passages, text_passage
from training.tasks import Curriculum, Report, spread
from training.tasks.lstm_lm.objective import NextToken, start_at_unigrams
from training.tasks.lstm_lm.vocabulary import encode, prepare
from zoo.chunks import in_chunks
from zoo.family import Blueprint
from zoo.model import Predictor
from zoo.models.lstm_lm.config import LanguageModelConfig
from zoo.models.lstm_lm.tasks import CacheOptions
from zoo.models.lstm_lm.tokens import read_vocabulary
from zoo.notes import counted
from zoo.settings import TableOptions, default

SCORE_CHARACTERS = 2_000_000  # the state and the cache start afresh after this many


def example(item: Any, config: Any) -> Passage:
    return text_passage(document(item, config.text_column))


def describe(passages: Sequence[Passage]) -> str:
    lines, words = (sum(getattr(each, name) for each in passages) for name in ("lines", "words"))
    return counted(line=lines, word=words)


def batches(passages: Sequence[Passage], blueprint: Blueprint, training: bool) -> Lanes:
    config: Any = blueprint.config
    # Grows in place, so the corpus is never held as anything but its ids, once.
    ids = array.array("H" if len(read_vocabulary(blueprint.assets).tokens) <= 2**16 else "I")
    for chunk in encode(passages, blueprint.assets):
        ids.frombytes(chunk.astype(ids.typecode).tobytes())
    return Lanes(np.frombuffer(ids, ids.typecode), config.bptt, config.batch_size, config.seed)


class EvaluationOptions(CacheOptions, TableOptions):
    text_column: str | None = default("text_column", None, LanguageModelConfig)


def evaluate(model: Predictor, passages: Sequence[Passage], options: CacheOptions) -> Report:
    cache = options.model_dump(include=set(CacheOptions.model_fields))
    total, tokens, unknown = 0.0, 0, 0
    for chunk in in_chunks(lines_of(passages), SCORE_CHARACTERS):
        text = "".join(line + "\n" for line in chunk)
        (result,) = model.predict([text], "score", spread_unknown=False, **cache)
        total -= math.fsum(result["log_probs"])
        tokens += len(result["tokens"])
        unknown += result["unknown"]
    config: Any = model.blueprint.config
    unit = "piece" if config.uses_pieces else "word"
    return Report(
        {"perplexity": math.exp(total / tokens), "unit": unit, "tokens": tokens, "unknown": unknown}
    )


def samples(model: Predictor, passages: Sequence[Passage]) -> list[dict[str, str]]:
    lines = [line.split() for line in islice(lines_of(passages), 1000)]
    prompts = [" ".join(words[:5]) for words in spread([w for w in lines if len(w) > 8] or lines)]
    results = model.predict(prompts, max_new_tokens=30, do_sample=True, temperature=0.8, seed=0)
    return [
        {"prompt": prompt, "continuation": result["texts"][0]}
        for prompt, result in zip(prompts, results, strict=True)
    ]


CURRICULUM = Curriculum(
    read=lambda path, encoding, config: read_passages(
        path, encoding, config.text_column, config.header
    ),
    example=example,
    describe=describe,
    texts=lambda passages: filter(str.strip, lines_of(passages)),
    unit="line",
    prepare=prepare,
    prepare_unredacted=partial(prepare, redact=False),
    fine_tuning={"learning_rate": 1e-3, "epochs": 4},
    batches=batches,
    adapt_network=start_at_unigrams,
    objective=NextToken,
    evaluate=evaluate,
    evaluation_options=EvaluationOptions,
    metric=lambda config: "perplexity",
    higher_is_better=False,
    from_loss=lambda loss: math.exp(min(loss, 700)),
    method=(
        "The export reads the text in order, carrying its state, with the exact softmax. "
        "Perplexity is per token of the stated unit, over all tokens, with an <eos> for each "
        "line. Unknown tokens are scored as <unk>, and counted."
    ),
    samples=samples,
)
