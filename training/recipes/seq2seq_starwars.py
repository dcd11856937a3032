"""Rebuild seq2seq-starwars."""

from pathlib import Path
from typing import Any

import click

import training
from training.recipes import find, published, recipe
from training.recipes.shipping import ship
from zoo.models.seq2seq.config import Seq2SeqConfig
from zoo.storage.manifest import CardText, DataCredit

ABOUT = CardText(
    summary="Writes the first sentence of a Star Wars encyclopaedia's article for any name.",
    terms="CC BY-SA",
    data=[
        DataCredit(
            name="Wookieepedia: 5,315 character titles with their first sentences",
            makers="Wookieepedia's contributors, collected by dennisbakhuis/wookieepediascience",
            terms="CC BY-SA, as commonly stated",
            note="From <https://starwars.fandom.com>, by way of "
            "<https://github.com/dennisbakhuis/wookieepediascience>. Split by title: 4,615 for "
            "training, 300 for validation and 400 for the test.",
        )
    ],
    limits=[
        "What it writes is invented, for real characters too.",
        "Greedy decoding gives much the same description for most names. Sample for variety.",
        "It has seen only English, and only articles about characters.",
    ],
    recipe=(
        "```sh\nzoo collect https://starwars.fandom.com --category 'Individuals by species' "
        "--depth 1 --contact you@example.org --out characters.csv\n"
        "python -m training.recipes.seq2seq_starwars characters.csv\n```\n\n"
        "The recipe makes a seeded split by title, with a tenth for validation and a tenth for the "
        "test. These are not the articles or the split that the figures above were measured on: "
        "those were canon characters, collected in 2021. `zoo collect` has not been run against "
        "the live wiki, whose categories may change.\n\n"
        "For a split of your own, give a folder with `train.csv`, `valid.csv` and `test.csv`, each "
        "with the columns `title` and `text`."
    ),
)


def read(data: Path) -> list[Any]:
    """Return the training, validation and test data: a folder's files, or a table's split."""
    from training.tasks.seq2seq import TASK

    if data.is_dir():
        return [find(data, f"{split}.csv") for split in published.SPLITS]
    pairs = TASK().load(data, "utf-8", Seq2SeqConfig())[0]
    splits = published.seeded_split(pair.source for pair in pairs)
    titles = (set(splits[split]) for split in published.SPLITS)
    return [[pair for pair in pairs if pair.source in chosen] for chosen in titles]


@recipe("seq2seq-starwars")
@click.argument("data", type=click.Path(exists=True, path_type=Path))
def main(data: Path, out: Path, to: Path) -> None:
    """Train on the titles and first sentences, and write the model with its test metrics."""
    train, valid, test = read(data)
    model = training.fit("seq2seq", train=train, valid=valid, out=out, resume=True)
    ship(model, to, ABOUT, {"Wookieepedia test": {"data": test}})


if __name__ == "__main__":
    main()
