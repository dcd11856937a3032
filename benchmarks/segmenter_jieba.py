"""`zoo.integrations.jieba` beside jieba: agreement, recall of a search index, and CPU time."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
import jieba
import regex

from benchmarks.segmenter_dictionary import QUERY_LENGTH, time_ratio
from training.data.readers.segmented import Sentence, read_segmented
from zoo.integrations.jieba import Tokenizer

SENTENCES = 2000  # the file's last ones


def recall(tokenizer: Any, sentences: Sequence[Sentence]) -> float:
    """Search for each gold word of several Chinese characters. Return how often that finds it."""
    found = []
    for words in sentences:
        index = set(tokenizer.cut_for_search("".join(words)))
        queries = (word for word in set(words) if regex.fullmatch(r"\p{Han}{2,}", word))
        found += [index.issuperset(tokenizer.cut(query)) for query in queries]
    return sum(found) / len(found)


def call_on_each(function: Callable[[str], object], texts: Iterable[str]) -> None:
    for text in texts:
        function(text)


@click.command(help=__doc__)
@click.argument("gold", type=Path)
@click.option("--model", default="segmenter-zh-open")
def main(gold: Path, model: str) -> None:
    """Compare the two on the last sentences of a segmented corpus."""
    jieba.setLogLevel(logging.WARNING)
    ours, sentences = Tokenizer(model=model), read_segmented(gold, "utf-8", "auto")[-SENTENCES:]
    texts = list(map("".join, sentences))

    pairs = [(set(ours.tokenize(text)), set(jieba.tokenize(text))) for text in texts]
    agreement = 2 * sum(len(a & b) for a, b in pairs) / sum(len(a) + len(b) for a, b in pairs)
    print(f"F1 against jieba's words: {agreement:.1%}")
    print(f"Recall: {recall(ours, sentences):.1%}. jieba's: {recall(jieba, sentences):.1%}")

    def each_time(inputs: list[str]) -> float:
        return time_ratio(*(partial(call_on_each, t.lcut, inputs) for t in (ours, jieba)))

    documents = ["".join(texts[start : start + 25]) for start in range(0, 1000, 25)]
    for inputs in ([text[:QUERY_LENGTH] for text in texts[:300]], texts[:300], documents):
        length = sum(map(len, inputs)) / len(inputs)
        print(f"lcut on {length:,.0f} characters: {each_time(inputs):.2f} of jieba's time")
    batch = time_ratio(partial(ours.lcut_batch, texts), partial(call_on_each, jieba.lcut, texts))
    print(f"lcut_batch on {len(texts):,} sentences: {batch:.2f} of jieba's time")


if __name__ == "__main__":
    main()
