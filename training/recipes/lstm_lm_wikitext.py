"""Rebuild lstm-lm-wikitext."""

from pathlib import Path

import click

import training
from training.recipes import FOLDER, find, published, recipe
from training.recipes.shipping import ship
from zoo.storage.manifest import CardText, DataCredit

ABOUT = CardText(
    summary="A word-level language model of English Wikipedia, which continues and scores text.",
    terms="CC BY-SA 3.0",
    data=[
        DataCredit(
            name="WikiText-2",
            makers="Merity, Xiong, Bradbury and Socher, from Wikipedia's contributors' articles",
            terms="CC BY-SA 3.0",
            note="From <https://wikitext.smerity.com/wikitext-2-v1.zip>.",
        )
    ],
    limits=[
        "What it writes is locally fluent at best, and not factual.",
        "It knows 33,278 tokens, with their case. Any other word is unknown to it.",
        "It has seen only encyclopaedic English, so conversation scores as unnatural.",
    ],
    recipe=(
        "```sh\npython -m training.recipes.lstm_lm_wikitext DATA\n```\n\n"
        "`DATA` is the archive above, unpacked: a folder with `wiki.train.tokens`, "
        "`wiki.valid.tokens` and `wiki.test.tokens`. The folder "
        "`word_language_model/data/wikitext-2` of <https://github.com/pytorch/examples> works too. "
        "It calls them `train.txt`, `valid.txt` and `test.txt`."
    ),
)


def read(data: Path) -> list[Path]:
    """Return the paths of WikiText-2's training, validation and test files in `data`."""
    return [find(data, f"wiki.{split}.tokens", f"{split}.txt") for split in published.SPLITS]


@recipe("lstm-lm-wikitext")
@click.argument("data", type=FOLDER)
def main(data: Path, out: Path, to: Path) -> None:
    """Train on WikiText-2, and write the model with its test metrics."""
    train, valid, test = read(data)
    model = training.fit("lstm-lm", train=train, valid=valid, out=out, resume=True, epochs=8)
    tests: dict[str, dict[str, object]] = {
        "WikiText-2 test": {"data": test},
        "WikiText-2 test, cache_size=2000": {"data": test, "cache_size": 2000},
    }
    ship(model, to, ABOUT, tests)


if __name__ == "__main__":
    main()
