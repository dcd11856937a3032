"""Code for both sides of a benchmark. It also runs among the peers, so it imports no zoo."""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NoReturn

from benchmarks.processes import run_python

QUERY = "今天天气很好"
BASE = "distilbert/distilgpt2"
PROMPT = "The history of the city begins with a small"
ENCODER = "intfloat/e5-small-v2"  # the base of vib-sentiment
TURN_TOKENS = 64
QUERIES, QUERY_CHARACTERS = 1000, 12
SINGLE_TEXTS, BULK_TEXTS = 50, 400
SINGLE_WORDS, BULK_WORDS = 200, 3000
REVIEWS, REVIEW_WORDS = 40, 300

SEGMENTER = {"units": 256, "char_dim": 64, "bigram_dim": 16, "dropout": 0.3, "learning_rate": 5e-3}
LANGUAGE_MODEL = {"units": 200, "dropout": 0.2, "learning_rate": 8e-3, "softmax_samples": 1536}
STEPS_PER_ROUND = 40


class ParentConnection:
    """A contender's connection to the parent process, which lets one contender work at a time."""

    def __init__(self) -> None:
        self.channel = os.fdopen(os.dup(1), "w", buffering=1)
        os.dup2(2, 1)  # libraries print too

    def report(self, **values: Any) -> None:
        """Send `values` to the parent process as one line of JSON."""
        print(json.dumps(values), file=self.channel)

    def wait(self) -> None:
        """Block until the parent asks for another round, or exit if it has closed the pipe."""
        if not sys.stdin.readline():
            os._exit(0)

    def race(self, work: Callable[[], float], quality: str = "") -> NoReturn:
        """Warm up, then time one call of `work` per round. `work` returns the amount it did."""
        work()
        self.report(quality=quality)
        while True:
            self.wait()
            start = time.perf_counter()
            amount = work()
            self.report(amount=amount, seconds=time.perf_counter() - start)


def enter(contenders: dict[str, Any]) -> None:
    """Call the function in `contenders` that the command line names, with its arguments."""
    name, data, scratch, *arguments = sys.argv[1:]
    contenders[name](ParentConnection(), Path(data), Path(scratch), *arguments)


def race_segmenter(
    parent: ParentConnection,
    data: Path,
    size: str,
    segment: Callable[[list[str]], Sequence[Sequence[str]]],
) -> None:
    """Measure the F1 of `segment` on PKU's test set, and time it on MSR's.

    With the `size` "bulk", one call gets all lines. With "one", each call gets a short query.
    """
    gold, lines = _gold(data, "pku"), ["".join(words) for words in _gold(data, "msr")]
    quality = ""
    if size == "bulk":
        found = segment(["".join(words) for words in gold])
        right = sum(len(_spans(a) & _spans(b)) for a, b in zip(gold, found, strict=True))
        quality = f"F1 {200 * right / (sum(map(len, gold)) + sum(map(len, found))):.2f}"
        del found
    del gold
    queries = [[line[:QUERY_CHARACTERS]] for line in lines if len(line) >= QUERY_CHARACTERS]
    calls = [lines] if size == "bulk" else queries[:QUERIES]
    amount = sum(map(len, lines)) if size == "bulk" else QUERIES
    parent.race(lambda: _call_each(segment, calls, amount), quality)


def race_texts(
    parent: ParentConnection, data: Path, size: str, run: Callable[[list[str]], Any]
) -> None:
    """Time `run` on sentences of IMDB reviews: all in one call for "bulk", or else one in each."""
    texts = sentences(data)[: BULK_TEXTS if size == "bulk" else SINGLE_TEXTS]
    _race_inputs(parent, texts, size, run)


def race_words(
    parent: ParentConnection, data: Path, size: str, run: Callable[[list[str]], Any]
) -> None:
    """Time `run` on English words: all in one call for "bulk", or else one in each."""
    _race_inputs(parent, words(data)[: BULK_WORDS if size == "bulk" else SINGLE_WORDS], size, run)


def race_process(parent: ParentConnection, *arguments: str) -> None:
    """Time a new Python process from its start to its exit, and report its peak memory."""
    run_python(*arguments)  # which fills the caches
    quality = f"{run_python(*arguments).megabytes:.0f} MB"
    parent.race(lambda: bool(run_python(*arguments)), quality)


def _race_inputs(
    parent: ParentConnection, inputs: list[str], size: str, run: Callable[[list[str]], Any]
) -> None:
    calls = [inputs] if size == "bulk" else [[item] for item in inputs]
    parent.race(lambda: _call_each(run, calls, len(inputs)))


def _call_each(run: Callable[[list[str]], Any], calls: list[list[str]], amount: int) -> int:
    for inputs in calls:
        run(inputs)
    return amount


def _gold(data: Path, corpus: str) -> list[list[str]]:
    text = (data / f"icwb2/{corpus}_test_gold.utf8").read_text(encoding="utf-8")
    return [line.split() for line in text.split("\n") if line.strip()]


def _spans(words: Iterable[str]) -> set[tuple[int, int]]:
    """Return the (start, end) character offsets of consecutive words."""
    return set(pairwise(accumulate(map(len, words), initial=0)))


def reviews(data: Path) -> list[str]:
    """Return the first `REVIEWS` held-out IMDB reviews, each cut to `REVIEW_WORDS` words."""
    lines = (data / "imdb/unsupervised_valid.txt").read_text(encoding="utf-8").split("\n")
    return [" ".join(line.split()[:REVIEW_WORDS]) for line in lines[:REVIEWS]]


def sentences(data: Path) -> list[str]:
    """Return the sentences of held-out IMDB reviews."""
    text = (data / "imdb/unsupervised_valid.txt").read_text(encoding="utf-8")[:500_000]
    return [each for each in re.split(r"(?<=[.!?])\s+", text) if len(each.split()) > 3]


def words(data: Path) -> list[str]:
    """Return the distinct words of held-out IMDB reviews, in lower case."""
    return list(dict.fromkeys(re.findall("[a-z]+", " ".join(sentences(data)).lower())))


def prompts(data: Path, count: str) -> list[str]:
    """Return `PROMPT`, followed by the starts of reviews up to `count` prompts in all."""
    return [PROMPT, *(" ".join(text.split()[:8]) for text in reviews(data))][: int(count)]
