"""The classifier on small samples of public data: its defaults, and its three heads.

    python -m benchmarks.vib DATA defaults
    python -m benchmarks.vib DATA heads [--set KEY=VALUE]...

DATA has `classification/`, `imdb/` and `wikitext2/`: see `TASKS`. Finished runs are kept in
--results, so a stopped benchmark goes on, and several processes can share the work.
"""

import json
import random
import re
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import click
import filelock

import training
from training.data.readers.labelled import Labelled, read_labelled
from zoo.cli.terminal import set_option
from zoo.io.files import write_atomically
from zoo.models.vib.config import VibConfig
from zoo.storage.card import table

SEEDS = (0, 1, 2)
TEST_EXAMPLES, LONG_TEST_EXAMPLES = 1000, 500
TOPICS, EXAMPLES_PER_TOPIC = 50, 10


class Task(NamedTuple):
    """A benchmark data set: its training file, how many examples to sample, and its test files."""

    train: str
    examples: int  # validation included
    tests: dict[str, str]


def _glue(name: str, examples: int, test: str) -> Task:
    """Return the `Task` of a data set with train.tsv and `test`.tsv under classification/`name`."""
    folder = f"classification/{name}"
    return Task(f"{folder}/train.tsv", examples, {"": f"{folder}/{test}.tsv"})


_SNLI = "classification/snli/train_sample.tsv"
_INFERENCE = {
    "": "classification/snli/test.tsv",
    ", on SICK": "classification/sick/SICK_test_annotated.txt",
}
TASKS = {
    "defaults": {
        "TREC": _glue("trec", 500, "test"),
        "SST-2": _glue("sst2", 500, "dev"),
        "50 topics": Task("wikitext2/wiki.train.tokens", TOPICS * EXAMPLES_PER_TOPIC, {}),
    },
    "heads": {
        "IMDB 200": Task("imdb/train.csv", 200, {"": "imdb/test.csv"}),
        "SNLI 200": Task(_SNLI, 200, _INFERENCE),
        "SNLI 1,000": Task(_SNLI, 1000, _INFERENCE),
        "MRPC 1,000": _glue("mrpc", 1000, "test"),
        "RTE 1,000": _glue("rte", 1000, "dev"),
        "STS-B 1,000": _glue("stsb", 1000, "test"),
    },
}
VARIANTS: dict[str, dict[str, dict[str, str]]] = {
    "defaults": {"default": {}, "frozen, linear": {"tuning": "frozen", "head": "plain"}},
    "heads": {head: {"head": head} for head in ("plain", "deterministic", "vib")},
}


def topics(path: Path, seed: int) -> tuple[list[Labelled], list[Labelled]]:
    """Return training and test sentences of WikiText-2, labelled by article, with ten of each."""
    _, *parts = re.split(r"\n = ([^=\n]+) = \n", path.read_text(encoding="utf-8"))
    train: list[Labelled] = []
    test, rng = [], random.Random(seed)
    # Start from the end, because the defaults were chosen on the first articles.
    for title, text in reversed(list(zip(parts[::2], parts[1::2], strict=True))):
        sentences = dict.fromkeys(" ".join(text.split()).split(" . "))
        usable = [each for each in sentences if 8 < len(each.split()) < 30 and "=" not in each]
        if len(usable) >= 4 * EXAMPLES_PER_TOPIC and len(train) < TOPICS * EXAMPLES_PER_TOPIC:
            drawn = [Labelled(s, None, title) for s in rng.sample(usable, 2 * EXAMPLES_PER_TOPIC)]
            train += drawn[:EXAMPLES_PER_TOPIC]
            test += drawn[EXAMPLES_PER_TOPIC:]
    return train, test


def sample(path: Path, size: int, seed: int) -> list[Labelled]:
    """Return a seeded sample of up to `size` of the file's labelled examples."""
    examples = read_labelled(path, "utf-8", VibConfig())
    return random.Random(seed).sample(examples, min(size, len(examples)))


def run(data: Path, task: Task, seed: int, settings: dict[str, Any]) -> dict[str, Any]:
    """Train one classifier on `task`, and return its training time and each test set's metrics."""
    if task.tests:
        train = sample(data / task.train, task.examples, seed)
        size = LONG_TEST_EXAMPLES if "imdb" in task.train else TEST_EXAMPLES
        tests = {name: sample(data / path, size, 0) for name, path in task.tests.items()}
    else:
        train, held_out = topics(data / task.train, seed)
        tests = {"": held_out}
    with tempfile.TemporaryDirectory() as out:
        start = time.monotonic()
        model = training.fit("vib", train=train, out=out, seed=seed, **settings)
        seconds = time.monotonic() - start
        reports = {name: training.evaluate(model, test).values for name, test in tests.items()}
    return {"seconds": seconds, "reports": reports}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("part", type=click.Choice(list(TASKS)))
@set_option
@click.option("--results", type=Path, default="runs/vib-benchmark", show_default=True)
def main(data: Path, part: str, assignments: tuple[str, ...], results: Path) -> None:
    """Train every task, variant and seed that has no saved result yet, and print the tables."""
    given = VibConfig.read_assignments(assignments)
    results.mkdir(parents=True, exist_ok=True)
    result_paths = {
        (name, variant, seed): results / re.sub(r"\W+", "-", f"{given} {name} {variant} {seed}")
        for seed in SEEDS
        for name in TASKS[part]
        for variant in VARIANTS[part]
    }
    for waiting in (False, True):  # first take what no other process has
        for (name, variant, seed), result_path in result_paths.items():
            lock = filelock.FileLock(f"{result_path}.lock", blocking=waiting)
            try:
                with lock:
                    if not result_path.exists():
                        settings = {**given, **VARIANTS[part][variant]}
                        found = run(data, TASKS[part][name], seed, settings)
                        write_atomically(result_path, json.dumps(found).encode())
            except filelock.Timeout:
                continue
    show({key: json.loads(result_path.read_bytes()) for key, result_path in result_paths.items()})


def show(runs: dict[tuple[str, str, int], dict[str, Any]]) -> None:
    """Print tables of the metrics' means and deviations over seeds, and the training time."""
    for keys in (("accuracy", "pearson"), ("calibration_error",)):
        cells: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for (name, variant, _), found in runs.items():
            for test, values in found["reports"].items():
                for key in values.keys() & keys:
                    cells[name + test][variant].append(values[key])
        rows = (
            [name, *(f"{statistics.mean(v):.3f} ± {statistics.stdev(v):.3f}" for v in row.values())]
            for name, row in cells.items()
        )
        print(table([" or ".join(keys), *dict.fromkeys(key[1] for key in runs)], rows), end="\n\n")
    seconds = [found["seconds"] for found in runs.values()]
    print(
        f"Training took {sum(seconds) / 60:.0f} minutes, and the longest run {max(seconds):.0f} s."
    )


if __name__ == "__main__":
    main()
