"""Rebuild vib-sentiment."""

import random
from pathlib import Path
from typing import Any

import click

import training
from training.recipes import FOLDER, find, published, recipe
from training.recipes.gpt2_imdb import IMDB
from training.recipes.shipping import ship
from zoo.models.vib.config import VibConfig
from zoo.storage.manifest import CardText, DataCredit

REVIEWS, PHRASES, TEST_REVIEWS = 2_500, 12_000, 2_000
# The small encoder under the paper's head, to keep the download small and the model fast.
SETTINGS: dict[str, Any] = {**VibConfig.earlier_defaults, "epochs": 1, "batch_size": 32}

ABOUT = CardText(
    summary="Tells whether an English sentence or review is negative (`neg`) or positive (`pos`).",
    terms="research use",
    data=[
        DataCredit(
            name="Stanford Sentiment Treebank, as GLUE's SST-2",
            makers="Socher et al. (2013)",
            terms="research use",
            note="From <https://dl.fbaipublicfiles.com/glue/data/SST-2.zip>.",
        ),
        IMDB,
    ],
    limits=[
        "It has learnt from film reviews alone, and has not been measured on other subjects.",
        "It has no neutral class: a text without an opinion gets one of the two all the same.",
        "Of a text over 256 tokens, it reads the start and the end.",
    ],
    recipe=(
        "```sh\npython -m training.recipes.vib_sentiment SST-2 aclImdb\n```\n\n"
        "`SST-2` and `aclImdb` are the two archives above, unpacked. The recipe learns once "
        f"through a seeded sample of {PHRASES:,} phrases and {REVIEWS:,} reviews, and measures on "
        f"SST-2's `dev.tsv` and {TEST_REVIEWS:,} test reviews. These are not the very reviews that "
        "the shipped model learnt from and was measured on.\n\n"
        "In place of `aclImdb`, a folder may have `train.csv` and `test.csv`, with the columns "
        "`text` and `label` (`neg` or `pos`)."
    ),
)


def read(sst2: Path, imdb: Path) -> tuple[list[Any], dict[str, Any]]:
    """Return the training examples sampled from SST-2 and IMDB, and each test set by name."""
    from training.data.readers.labelled import read_labelled

    def sample(path: Path, size: int) -> list[Any]:
        return random.Random(0).sample(read_labelled(path, "utf-8", VibConfig()), size)

    test: Path | list[tuple[str, str]]
    if any(imdb.rglob("train.csv")):
        reviews, test = sample(find(imdb, "train.csv"), REVIEWS), find(imdb, "test.csv")
    else:
        reviews = published.imdb_reviews(imdb, "train", "neg", "pos")[:REVIEWS]
        test = published.imdb_reviews(imdb, "test", "neg", "pos")[:TEST_REVIEWS]
    tests = {"SST-2 dev": find(sst2, "dev.tsv"), "IMDB test sample": test}
    return sample(find(sst2, "train.tsv"), PHRASES) + reviews, tests


@recipe("vib-sentiment")
@click.argument("sst2", type=FOLDER)
@click.argument("imdb", type=FOLDER)
def main(sst2: Path, imdb: Path, out: Path, to: Path) -> None:
    """Train on SST-2 and IMDB, and write the model with its metrics on both."""
    train, tests = read(sst2, imdb)
    model = training.fit(
        "vib",
        train=train,
        out=out,
        resume=True,
        **SETTINGS,
        label_map={"0": "neg", "1": "pos"},
        valid_share=0.02,
    )
    ship(model, to, ABOUT, {name: {"data": data} for name, data in tests.items()})


if __name__ == "__main__":
    main()
