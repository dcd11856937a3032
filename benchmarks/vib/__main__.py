"""The classifier on public data, over three seeds: python -m benchmarks.vib DATA PART

\b
defaults    few-shot accuracy, beside logistic regression on a frozen encoder
bottleneck  the default head, with and without its noise and KL term
labels      how many flipped labels `zoo explain` finds
heads       the paper's head, on the paper's tasks

DATA has `classification/` and `imdb/`. Finished runs are kept in --results, so a stopped benchmark
goes on, and several processes can share the work.
"""

import json
import re
import statistics
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import click
import filelock

from benchmarks.vib import runs
from benchmarks.vib.data_sets import ALL, FEW_SHOT, HWU, PAPER, TREC, DataSet
from zoo.cli.terminal import configure_process, set_option
from zoo.io.files import write_atomically
from zoo.models.vib.config import VibConfig
from zoo.storage.card import table

SEEDS = (0, 1, 2)
SHOWN = (
    *("accuracy", "micro_f1", "pearson", "found", "rejected_keeping_95"),
    *("out_of_scope_rejected", "in_scope_kept", "calibration_error", "seconds", "CPU seconds"),
)


class Variant(NamedTuple):
    """A column of the table: the function that makes a run, and its settings."""

    run: Callable[[Path, DataSet, int, dict[str, Any]], runs.Figures]
    settings: dict[str, Any] = {}


DEFAULT = {"default": Variant(runs.classifier)}
PAPER_SETTINGS = {
    **VibConfig.earlier_defaults,
    "base": "hf://sentence-transformers/all-MiniLM-L6-v2",
}
PARTS: dict[str, tuple[dict[str, DataSet], dict[str, Variant]]] = {
    "defaults": (FEW_SHOT, {**DEFAULT, "frozen MiniLM": Variant(runs.frozen)}),
    "bottleneck": (
        {"HWU64": HWU},
        {**DEFAULT, "no bottleneck": Variant(runs.classifier, {"head": "deterministic"})},
    ),
    "labels": ({"HWU64": HWU, "TREC-500": TREC}, {"explain": Variant(runs.flipped_labels)}),
    "heads": (
        PAPER,
        {
            head: Variant(runs.classifier, {**PAPER_SETTINGS, "head": head})
            for head in ("plain", "deterministic", "vib")
        },
    ),
}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("part", type=click.Choice(list(PARTS)))
@set_option
@click.option("--only", multiple=True, metavar="NAME", help="A data set to run. Default: all.")
@click.option("--results", type=Path, default="runs/vib-benchmark", show_default=True)
def main(
    data: Path, part: str, assignments: tuple[str, ...], only: tuple[str, ...], results: Path
) -> None:
    """Make every run that has no saved result yet, and print the table."""
    configure_process()
    given, (data_sets, variants) = VibConfig.read_assignments(assignments), PARTS[part]
    results.mkdir(parents=True, exist_ok=True)

    def path_of(name: str, variant: str, seed: int) -> Path:
        if variants[variant].run is runs.frozen and data_sets[name].examples == ALL:
            seed = 0  # nothing in such a run is random
        return results / re.sub(r"\W+", "-", f"{given} {name} {variant} {seed}")

    paths = {
        (name, variant, seed): path_of(name, variant, seed)
        for seed in SEEDS
        for name in only or data_sets
        for variant in variants
    }
    for waiting in (False, True):  # first take what no other process has
        for (name, variant, seed), path in paths.items():
            try:
                with filelock.FileLock(f"{path}.lock", blocking=waiting):
                    if not path.exists():
                        run, settings = variants[variant]
                        found = run(data, data_sets[name], seed, {**settings, **given})
                        write_atomically(path, json.dumps(found).encode())
            except filelock.Timeout:
                continue
    show({key: json.loads(path.read_bytes()) for key, path in paths.items()}, list(variants))


def show(results: dict[tuple[str, str, int], runs.Figures], variants: list[str]) -> None:
    """Print a table of each metric's mean and standard deviation over the seeds."""
    cells: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for (name, variant, _), figures in results.items():
        for test, values in figures.items():
            for key in filter(values.__contains__, SHOWN):
                cells[name + test, key][variant].append(values[key])

    def summary(values: list[float]) -> str:
        return f"{statistics.mean(values):.3f} ± {statistics.stdev(values):.3f}" if values else ""

    rows = ([*key, *(summary(row[each]) for each in variants)] for key, row in cells.items())
    print(table(["data", "metric", *variants], rows))


if __name__ == "__main__":
    main()
