"""How often a finished turn gets a higher end_of_turn than its unfinished start.

python -m benchmarks.turngpt_pairs [MODEL]. The pairs were written and labelled by a language
model, and no model is trained or tuned on them.
"""

import csv
import sys
from pathlib import Path

import zoo

PAIRS = Path(__file__).with_suffix(".tsv")


def main(name: str = "turngpt-en") -> None:
    """Print each pair's scores, and how many pairs the model orders and its threshold separates."""
    with PAIRS.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    model = zoo.load(name)
    unfinished, finished = (
        model.turns([[row["before"], row[key]] for row in rows], last_only=True)
        for key in ("unfinished", "finished")
    )
    ordered = split = 0
    for row, low, high in zip(rows, unfinished, finished, strict=True):
        print(f"{low['end_of_turn']:.3f}\t{high['end_of_turn']:.3f}\t{row['finished']}")
        ordered += low["end_of_turn"] < high["end_of_turn"]
        split += low["end_of_turn"] < low["threshold"] <= high["end_of_turn"]
    print(f"Of {len(rows)} pairs, {ordered} are in order, and the threshold parts {split}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
