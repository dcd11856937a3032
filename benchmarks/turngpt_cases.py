"""How often TurnGPT is right to call a turn finished, on labelled cases and on requests.

python -m benchmarks.turngpt_cases [--model MODEL] [--requests CSV] [CASES]…

A line of CASES has "kind", "turns" and "finished". The default is turngpt_cases.jsonl, which a
language model wrote and labelled. It is a test set: choose settings and write training examples by
turngpt_cases_development.jsonl. The requests are a table's `text` column, such as CLINC150's.
Each is asked without history: whole, cut off inside a phrase, and cut off at a random word.
"""

import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

import zoo
from training.recipes.turngpt_data.pauses import mid_phrase_offsets, read_requests
from zoo.io.files import read_lines
from zoo.models.turngpt.decision import FINISHED_FROM
from zoo.storage.card import table

Case = dict[str, Any]
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def request_cases(path: Path) -> Iterator[Case]:
    """Yield each request whole, and cut off in both ways where it can be."""
    rng = random.Random(0)
    for text in read_requests(path):
        yield {"kind": "whole", "turns": [text], "finished": True}
        anywhere = [found.start() for found in re.finditer(r" +\w", text)]
        for kind, offsets in {"mid-phrase": mid_phrase_offsets(text), "anywhere": anywhere}.items():
            if offsets:
                yield {"kind": kind, "turns": [text[: rng.choice(offsets)]], "finished": False}


def score(model: zoo.Model, cases: Sequence[Case]) -> list[list[Any]]:
    """Return a row for each kind of case and one for all: its cases, and how many are right."""
    right = defaultdict(list)
    for case, result in zip(cases, model.turns(cases, last_only=True), strict=True):
        right[case["kind"]].append((result["finished_prob"] >= FINISHED_FROM) == case["finished"])
    kinds = {**right, "all": [each for kind in right.values() for each in kind]}
    return [[kind, len(r), sum(r), f"{sum(r) / len(r):.1%}"] for kind, r in kinds.items()]


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=FILE)
@click.option("--model", "name", default="turngpt-en", show_default=True)
@click.option("--requests", type=FILE)
def main(cases: Sequence[Path], name: str, requests: Path | None) -> None:
    """Print a table for each file."""
    paths = cases or [Path(__file__).with_suffix(".jsonl")]
    sets = {path: list(map(json.loads, filter(str.strip, read_lines(path)))) for path in paths}
    if requests:
        sets[requests] = list(request_cases(requests))
    model = zoo.load(name)
    for path, each in sets.items():
        rows = [list(map(str, row)) for row in score(model, each)]
        print(table([path.name, "cases", "right", "share"], rows), end="\n\n")


if __name__ == "__main__":
    main()
