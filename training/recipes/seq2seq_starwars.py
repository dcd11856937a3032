"""Rebuild seq2seq-starwars."""

from pathlib import Path

import click

import training
from training.recipes import FOLDER, find, recipe
from training.shipping import ship
from zoo.manifest import About, DataCredit

ABOUT = About(
    summary="Writes the first sentence of a Star Wars encyclopaedia's article for any name.",
    terms="CC BY-SA",
    data=[
        DataCredit(
            name="Wookieepedia: 5,315 character titles with their first sentences",
            makers="Wookieepedia's contributors, collected by dennisbakhuis/wookieepediascience",
            terms="CC BY-SA, as commonly stated",
            note="Split by title: 4,615 for training, 300 for validation and 400 for the test.",
        )
    ],
    limits=[
        "What it writes is invented, for real characters too.",
        "Greedy decoding gives much the same description for most names. Sample for variety.",
        "It has seen only English, and only articles about characters.",
    ],
    recipe=(
        "```sh\npython -m training.recipes.seq2seq_starwars DATA\n```\n\n"
        "`DATA` is a folder with `train.csv`, `valid.csv` and `test.csv`, each with the columns "
        "`title` and `text`. `zoo collect` makes such a file from the wiki as it is today."
    ),
)


@recipe("seq2seq-starwars")
@click.argument("data", type=FOLDER)
def main(data: Path, out: Path, to: Path) -> None:
    train, valid, test = (find(data, f"{split}.csv") for split in ("train", "valid", "test"))
    model = training.fit("seq2seq", train=train, valid=valid, out=out, resume=True)
    ship(model, to, ABOUT, {"Wookieepedia test": {"data": test}})


if __name__ == "__main__":
    main()
