"""Code for both sides of a benchmark. It also runs among the peers, so it imports no zoo."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NoReturn

BASE = "distilbert/distilgpt2"
PROMPT = "The history of the city begins with a small"
TURN_TOKENS = 64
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
    referee: ParentConnection, data: Path, segment: Callable[[list[str]], Sequence[Sequence[str]]]
) -> None:
    """Measure the F1 of `segment` on PKU's test set, then time it on that text in each round."""
    text = (data / "icwb2/pku_test_gold.utf8").read_text(encoding="utf-8")
    gold = [line.split() for line in text.split("\n") if line.strip()]
    lines = ["".join(words) for words in gold]
    found = segment(lines)
    right = sum(len(_spans(a) & _spans(b)) for a, b in zip(gold, found, strict=True))
    f1 = 200 * right / (sum(map(len, gold)) + sum(map(len, found)))

    def work() -> int:
        segment(lines)
        return sum(map(len, lines))

    del found
    referee.race(work, f"F1 {f1:.2f}")


def _spans(words: Iterable[str]) -> set[tuple[int, int]]:
    """Return the (start, end) character offsets of consecutive words."""
    return set(pairwise(accumulate(map(len, words), initial=0)))


def reviews(data: Path) -> list[str]:
    """Return the first `REVIEWS` held-out IMDB reviews, each cut to `REVIEW_WORDS` words."""
    lines = (data / "imdb/unsupervised_valid.txt").read_text(encoding="utf-8").split("\n")
    return [" ".join(line.split()[:REVIEW_WORDS]) for line in lines[:REVIEWS]]
