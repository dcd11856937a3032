"""What both sides of a race use. It runs in the peers' environment too, so it imports no zoo."""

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
STEPS_A_ROUND = 40


class Referee:
    """A contender's line to the benchmark, which lets one at a time work."""

    def __init__(self) -> None:
        self.channel = os.fdopen(os.dup(1), "w", buffering=1)
        os.dup2(2, 1)  # libraries print too

    def report(self, **values: Any) -> None:
        print(json.dumps(values), file=self.channel)

    def wait(self) -> None:
        if not sys.stdin.readline():
            os._exit(0)

    def race(self, work: Callable[[], float], quality: str = "") -> NoReturn:
        """`work` gives the amount that it did."""
        work()
        self.report(quality=quality)
        while True:
            self.wait()
            start = time.perf_counter()
            amount = work()
            self.report(amount=amount, seconds=time.perf_counter() - start)


def enter(contenders: dict[str, Any]) -> None:
    name, data, scratch, *arguments = sys.argv[1:]
    contenders[name](Referee(), Path(data), Path(scratch), *arguments)


def race_segmenter(
    referee: Referee, data: Path, segment: Callable[[list[str]], Sequence[Sequence[str]]]
) -> None:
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
    return set(pairwise(accumulate(map(len, words), initial=0)))


def reviews(data: Path) -> list[str]:
    lines = (data / "imdb/unsupervised_valid.txt").read_text(encoding="utf-8").split("\n")
    return [" ".join(line.split()[:REVIEW_WORDS]) for line in lines[:REVIEWS]]
