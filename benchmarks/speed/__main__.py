"""Text Zoo and its peers on the same work, in turns: python -m benchmarks.speed DATA [RACE]...

Each contender is a process of its own, which loads and warms up, and then does one round at a
time. DATA has icwb2/, wikitext2/, imdb/ and dialogs/dailydialog/. Use a quiet machine.
"""

import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path
from typing import Any

import click

from benchmarks.peer_environment import peers_option, peers_python
from benchmarks.processes import peak_megabytes
from zoo.storage.card import table

HERE = Path(__file__).parent

# Each race's unit, and its contenders' modules and arguments. Ratios are the first's to each.
RACES: dict[str, tuple[str, dict[str, str]]] = {
    "segment-one": (
        "queries",
        {"segmenter-zh": "ours segment one segmenter-zh", "jieba": "peers segment one jieba"},
    ),
    "segment": (
        "characters",
        {"segmenter-zh": "ours segment bulk segmenter-zh"}
        | {name: f"peers segment bulk {name.lower()}" for name in ("jieba", "rjieba", "THULAC")},
    ),
    "segment-open": (
        "characters",
        {
            "segmenter-zh-open": "ours segment bulk segmenter-zh-open",
            "jieba": "peers segment bulk jieba",
        },
    ),
    **{
        f"start-{way}": ("processes", {"segmenter-zh": f"ours start {way}", "jieba": "peers start"})
        for way in ("library", "command")
    },
    **{
        f"classify-{size}": (
            "texts",
            {
                "vib-sentiment, int8": f"ours classify {size} int8",
                "sentence-transformers": f"peers classify {size}",
                "vib-sentiment, float32": f"ours classify {size} float32",
            },
        )
        for size in ("one", "bulk")
    },
    **{
        f"pronounce-{size}": (
            "words",
            {"g2p-en": f"ours pronounce {size}", "g2p_en's network": f"peers pronounce {size}"},
        )
        for size in ("one", "bulk")
    },
    **{
        f"write-{model}": (
            "tokens",
            {runtime: f"ours write {model} {runtime}" for runtime in ("float32", "savedmodel")},
        )
        for model in ("seq2seq-starwars", "lstm-lm-wikitext")
    },
    "train-segmenter": (
        "characters",
        {"Text Zoo": "ours train segmenter", "PyTorch": "peers train_segmenter"},
    ),
    "train-lstm-lm": (
        "tokens",
        {
            "Text Zoo": "ours train lstm-lm",
            "PyTorch": "peers train_language_model full",
            "PyTorch, sampled softmax": "peers train_language_model sampled",
        },
    ),
    **{
        f"generate-{count}": (
            "tokens",
            {
                "Text Zoo": f"ours generate float32 50 {count}",
                "transformers": f"peers generate 50 {count}",
            },
        )
        for count in (1, 8)
    },
    **{
        f"generate-int8-{count}": (
            "tokens",
            {
                "Text Zoo": f"ours generate int8 50 {count}",
                "CTranslate2": f"peers generate_int8 50 {count}",
            },
        )
        for count in (1, 8)
    },
    "generate-long": (
        "tokens",
        {f"{tokens} tokens": f"ours generate float32 {tokens} 1" for tokens in (50, 500)},
    ),
    "end-of-turn": (
        "calls",
        {
            "turngpt-en, int8": "ours end_of_turn int8",
            "transformers": "peers end_of_turn whole",
            "transformers, without logits": "peers end_of_turn body",
            "turngpt-en, float32": "ours end_of_turn float32",
        },
    ),
    "next-word": (
        "calls",
        {
            "turngpt-en, int8": "ours next_word int8",
            "transformers": "peers end_of_turn whole",
            "transformers, without logits": "peers end_of_turn body",
            "turngpt-en, float32": "ours next_word float32",
        },
    ),
    **{
        f"serve-{model}": (
            "requests",
            {
                "float32": f"ours serve {model} on float32",
                "float32, no batching": f"ours serve {model} off float32",
                "savedmodel": f"ours serve {model} on savedmodel",
            },
        )
        for model in ("segmenter-zh", "vib-sentiment")
    },
}


class Contender:
    """One implementation under test, in a process of its own that runs a round when asked."""

    def __init__(self, python: Path, entry: str, data: Path, scratch: Path, log: Any) -> None:
        module, function, *arguments = entry.split()
        argv = [python if module == "peers" else sys.executable, "-m", f"{__package__}.{module}"]
        self.log = log
        self.process = subprocess.Popen(
            [*argv, function, data, scratch, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=HERE.parent.parent,
            text=True,
        )
        self.warm_up = self._read_report()
        self.rounds: list[dict[str, float]] = []

    def _read_report(self) -> dict[str, Any]:
        """Read the process's next JSON report, or fail with the end of its log if it has died."""
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return json.loads(line)
        self.log.seek(0)
        raise click.ClickException(self.log.read()[-3000:])

    def run_round(self) -> None:
        """Have the process run one round, and record its report."""
        time.sleep(0.3)  # the last one's threads spin for a while
        print(file=self.process.stdin, flush=True)
        self.rounds.append(self._read_report())

    def stop(self) -> float:
        """End the process, and return its peak memory in MB."""
        assert self.process.stdin
        self.process.stdin.close()
        return peak_megabytes(self.process)

    @property
    def rates(self) -> list[float]:
        """Return each round's throughput, in units of work per second."""
        return [each["amount"] / each["seconds"] for each in self.rounds]

    def seconds_to(self, loss: float) -> float:
        """Return the training time until the validation loss fell to `loss`, interpolated.

        The warm-up's steps count at the median rate of the later rounds.
        """
        first = self.warm_up["amount"] / statistics.median(self.rates)
        times = list(accumulate((each["seconds"] for each in self.rounds), initial=first))
        losses = [each["loss"] for each in (self.warm_up, *self.rounds)]
        if not (i := next(i for i, each in enumerate(losses) if each <= loss)):
            return first
        share = (losses[i - 1] - loss) / (losses[i - 1] - losses[i])
        return times[i - 1] + share * (times[i] - times[i - 1])


def quality(contender: Contender, first: Contender) -> str:
    """Return the table's quality cell: a reported metric or, for training, the time to a loss.

    For the first contender of a training benchmark, it is the time spent tracing the step.
    """
    if "loss" not in contender.warm_up:
        return contender.warm_up["quality"]
    if contender is first:
        return (
            f"{first.warm_up['seconds'] - first.seconds_to(math.inf):.0f} s more to trace the step"
        )
    both = (contender, first)
    loss = max(min(each["loss"] for each in one.rounds) for one in both)
    theirs, ours = (one.seconds_to(loss) for one in both)
    return f"loss {loss:.3f} after {theirs:.0f} s, against {ours:.0f} s"


def race(name: str, python: Path, data: Path, rounds: int) -> str:
    """Run the benchmark `name`, with its contenders taking turns, and return a Markdown table."""
    unit, entries = RACES[name]
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        contenders = {
            label: Contender(
                python, entry, data, scratch, stack.enter_context(tempfile.TemporaryFile("w+"))
            )
            for label, entry in entries.items()
        }
        for _ in range(rounds):
            for contender in contenders.values():
                contender.run_round()
        first, rows = next(iter(contenders.values())), []
        for label, each in contenders.items():
            ratios = [ours / theirs for ours, theirs in zip(first.rates, each.rates, strict=True)]
            rate = float(f"{statistics.median(each.rates):.3g}")
            spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
            shown = "" if each is first else spread
            rows.append(
                [label, f"{rate:,.10g}", shown, quality(each, first), f"{each.stop():,.0f}"]
            )
    return table([name, f"{unit} a second", "the first's ratio to it", "quality", "peak MB"], rows)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("races", nargs=-1, type=click.Choice(list(RACES)))
@click.option("--rounds", default=7, show_default=True)
@peers_option
def main(data: Path, races: Sequence[str], rounds: int, peers: Path) -> None:
    """Install the peers if they are missing, and print each benchmark's table."""
    python = peers_python(peers)
    for name in races or RACES:
        print(race(name, python, data, rounds), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
