"""Rebuild vib-sentiment."""

import random
from pathlib import Path

import click

import training
from training.recipes import FOLDER, find, recipe
from training.recipes.gpt2_imdb import IMDB
from training.shipping import ship
from zoo.manifest import About, DataCredit
from zoo.models.vib.config import VibConfig

REVIEWS, PHRASES = 2_500, 12_000

ABOUT = About(
    summary="Tells whether an English sentence or review is negative (`neg`) or positive (`pos`).",
    terms="research use",
    data=[
        DataCredit(
            name="Stanford Sentiment Treebank, as GLUE's SST-2",
            makers="Socher et al. (2013)",
            terms="research use",
        ),
        IMDB,
    ],
    limits=[
        "It has learnt from film reviews alone, and has not been measured on other subjects.",
        "It has no neutral class: a text without an opinion gets one of the two all the same.",
        "Of a text over 256 tokens, it reads the start and the end.",
    ],
    recipe=(
        "```sh\npython -m training.recipes.vib_sentiment SST2 IMDB\n```\n\n"
        "`SST2` is GLUE's folder as published, with `train.tsv` and `dev.tsv`. `IMDB` has "
        "`train.csv` and `test.csv`, with the columns `text` and `label` (`neg` or `pos`), such as "
        "tensorflow-datasets' `imdb_reviews` saved as tables. It learns once through a seeded "
        f"sample of {PHRASES:,} phrases and {REVIEWS:,} reviews."
    ),
)


@recipe("vib-sentiment")
@click.argument("sst2", type=FOLDER)
@click.argument("imdb", type=FOLDER)
def main(sst2: Path, imdb: Path, out: Path, to: Path) -> None:
    from training.readers.labelled import read_labelled

    label_map, train = {"0": "neg", "1": "pos"}, []
    for path, size in ((find(sst2, "train.tsv"), PHRASES), (find(imdb, "train.csv"), REVIEWS)):
        train += random.Random(0).sample(read_labelled(path, "utf-8", VibConfig()), size)
    model = training.fit(
        "vib",
        train=train,
        out=out,
        resume=True,
        label_map=label_map,
        epochs=1,
        batch_size=32,
        valid_share=0.02,
    )
    tests = {"SST-2 dev": find(sst2, "dev.tsv"), "IMDB test sample": find(imdb, "test.csv")}
    ship(model, to, ABOUT, {name: {"data": path} for name, path in tests.items()})


if __name__ == "__main__":
    main()
