"""Rebuild gpt2-imdb."""

from collections.abc import Sequence
from pathlib import Path

import click

import training
from training.commands import DATA
from training.recipes import published, recipe
from training.recipes.shipping import ship
from zoo.errors import ZooError
from zoo.models.gpt2.config import GPT2Config
from zoo.storage.manifest import CardText, DataCredit

UNLABELLED, LABELLED, HELD_OUT = 8_000, 5_000, 200
VALIDATION_REVIEWS = 40

IMDB = DataCredit(
    name="Large Movie Review data set",
    makers="Maas et al. (2011)",
    terms="no licence stated; citation asked",
    note="Random samples of <https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz>.",
)
ABOUT = CardText(
    summary="distilgpt2 with adapters that make it write and score English film reviews.",
    terms="no licence stated; cite Maas et al. 2011",
    data=[IMDB],
    limits=[
        "It invents films, casts and opinions, and can be as rude as the reviews that it read.",
        "The reviews have `<br />` between paragraphs. It scores them, but never writes a `<`.",
        "It has not been measured on other kinds of text.",
    ],
    recipe=(
        "```sh\npython -m training.recipes.gpt2_imdb aclImdb\n```\n\n"
        "`aclImdb` is the archive above, unpacked. The recipe reads a seeded sample of "
        f"{UNLABELLED:,} unlabelled and {LABELLED:,} training reviews once, and measures on "
        f"{HELD_OUT} other unlabelled ones. The shipped model had samples of these sizes, but not "
        "these very reviews, so your figure will differ.\n\n"
        "To choose the reviews yourself, give `REVIEWS... HELD_OUT` instead. Each is a file with a "
        "review a line, a table with a `text` column, or a `tfds:` name, as in "
        "`'tfds:imdb_reviews:unsupervised[:8000]' 'tfds:imdb_reviews:train[:5000]' "
        "'tfds:imdb_reviews:unsupervised[-200:]'`."
    ),
)


def read(data: Sequence[Path]) -> tuple[list[str], Path | list[str]]:
    """Return the training reviews and the held-out ones, from aclImdb or from separate sources."""
    from training.tasks.gpt2 import TASK

    *reviews, last = data
    if reviews:
        return list(dict.fromkeys(TASK().load(reviews, "utf-8", GPT2Config())[0])), last
    if not (folder := Path(last)).is_dir():
        raise ZooError(f"Give the aclImdb folder, or REVIEWS... HELD_OUT, but got only {last}.")
    unlabelled = [text for text, _ in published.imdb_reviews(folder, "train", "unsup")]
    labelled = [text for text, _ in published.imdb_reviews(folder, "train", "neg", "pos")]
    held_out = unlabelled[:HELD_OUT]
    texts = dict.fromkeys(unlabelled[HELD_OUT:][:UNLABELLED] + labelled[:LABELLED])
    return [text for text in texts if text not in held_out], held_out


@recipe("gpt2-imdb")
@click.argument("data", type=DATA, nargs=-1, required=True, metavar="ACLIMDB | REVIEWS... HELD_OUT")
def main(data: tuple[Path, ...], out: Path, to: Path) -> None:
    """Train LoRA adapters on the reviews, and write the model with its held-out metrics."""
    texts, held_out = read(data)
    model = training.fit(
        "gpt2",
        train=texts[VALIDATION_REVIEWS:],
        valid=texts[:VALIDATION_REVIEWS],
        out=out,
        resume=True,
        epochs=1,
        block_size=512,
        batch_size=3,
        lora_rank=28,
        learning_rate=1.5e-3,
        never_write=["<"],
        generation={"no_repeat_ngram_size": 3, "repetition_penalty": 1.1},
    )
    ship(model, to, ABOUT, {"held-out reviews": {"data": held_out}})


if __name__ == "__main__":
    main()
