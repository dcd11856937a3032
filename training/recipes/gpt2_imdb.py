"""Rebuild gpt2-imdb."""

from pathlib import Path

import click

import training
from training.commands import DATA
from training.recipes import recipe
from training.shipping import ship
from zoo.manifest import About, DataCredit
from zoo.models.gpt2.config import GPT2Config

VALIDATION_REVIEWS = 40

IMDB = DataCredit(
    name="Large Movie Review data set",
    makers="Maas et al. (2011)",
    terms="no licence stated; citation asked",
    note="random samples",
)
ABOUT = About(
    summary="distilgpt2 with adapters that make it write and score English film reviews.",
    terms="no licence stated; cite Maas et al. 2011",
    data=[IMDB],
    limits=[
        "It invents films, casts and opinions, and can be as rude as the reviews that it read.",
        "The reviews have `<br />` between paragraphs. It scores them, but never writes a `<`.",
        "It has not been measured on other kinds of text.",
    ],
    recipe=(
        "```sh\npython -m training.recipes.gpt2_imdb REVIEWS... HELD_OUT\n```\n\n"
        "Each is a file with a review a line, a table with a `text` column, or a `tfds:` name. "
        "The shipped model read 8,000 unlabelled and 5,000 training reviews once, and was measured "
        "on 200 other unlabelled ones. For samples of the same sizes, give "
        "`'tfds:imdb_reviews:unsupervised[:8000]' 'tfds:imdb_reviews:train[:5000]' "
        "'tfds:imdb_reviews:unsupervised[-200:]'`."
    ),
)


@recipe("gpt2-imdb")
@click.argument("reviews", type=DATA, nargs=-1, required=True)
@click.argument("held_out", type=DATA)
def main(reviews: tuple[Path, ...], held_out: Path, out: Path, to: Path) -> None:
    from training.tasks.gpt2 import CURRICULUM

    texts = list(dict.fromkeys(CURRICULUM.load(reviews, "utf-8", GPT2Config())[0]))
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
