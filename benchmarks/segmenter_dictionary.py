"""What a large user dictionary does to a segmenter's F1 and to the time of a call."""

import statistics
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

import training
import zoo
from training.data.readers.segmented import read_segmented
from zoo.io.files import read_lines

ROUNDS = 9
QUERY_LENGTH = 12


def time_ratio(ours: Callable[[], object], baseline: Callable[[], object]) -> float:
    """Return the median ratio of two functions' CPU times, which are taken in turns."""

    def seconds(function: Callable[[], object]) -> float:
        start = time.process_time()
        function()
        return time.process_time() - start

    ours(), baseline()
    return statistics.median(seconds(ours) / seconds(baseline) for _ in range(ROUNDS))


def run_calls(model: zoo.Model, calls: Sequence[list[str]]) -> None:
    for texts in calls:
        model.segment(texts)


@click.command(help=__doc__)
@click.argument("model")
@click.argument("gold", type=Path)
@click.argument("word_lists", type=Path, nargs=-1, required=True)
def main(model: str, gold: Path, word_lists: tuple[Path, ...]) -> None:
    """Score and time `model` on `gold`, with all of `word_lists` as one dictionary and without."""
    with tempfile.TemporaryDirectory() as scratch:
        lines = [line for path in word_lists for line in read_lines(path)]
        (path := Path(scratch) / "words.txt").write_text("\n".join(lines), encoding="utf-8")
        plain, loaded = zoo.load(model, threads=1), zoo.load(model, threads=1, user_dict=path)

    cases: Mapping[str, tuple[zoo.Model, dict[str, Any]]] = {
        "no dictionary": (plain, {}),
        f"{len(lines):,} lines": (loaded, {}),
        "forced": (loaded, {"force": True}),
    }
    for name, (each, options) in cases.items():
        print(f"F1, {name}: {training.evaluate(each, gold, **options).values['f1']:.2%}")

    texts = ["".join(words) for words in read_segmented(gold, "utf-8", "auto")]
    for name, calls in {
        f"{QUERY_LENGTH} characters a call": [[text[:QUERY_LENGTH]] for text in texts[:300]],
        "one line a call": [[text] for text in texts[:200]],
        "all lines in one call": [texts],
    }.items():
        ratio = time_ratio(partial(run_calls, loaded, calls), partial(run_calls, plain, calls))
        print(f"Added time, {name}: {ratio - 1:.0%}")


if __name__ == "__main__":
    main()
