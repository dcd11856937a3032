"""The share of invented names with which a model's description begins, spelt exactly."""

import random
import re
from collections.abc import Sequence

import click

import zoo

ONSETS = [*"bdfghjklmnprstvwxyz", "br", "ch", "dr", "gr", "kr", "qu", "sh", "th"]
VOWELS = [*"aeiouy", "aa", "ee", "ia", "oo"]
ENDINGS = [*"klnrsx", "", "", "", "ll", "nn", "sh", "th"]


def invented_names(count: int) -> dict[str, list[str]]:
    """Return `count` seeded random names of each kind, such as "two words" or "droid"."""
    rng = random.Random(0)

    def word(vowels: Sequence[str] = VOWELS) -> str:
        parts = [rng.choice(ONSETS) + rng.choice(vowels) for _ in range(rng.randint(1, 3))]
        return ("".join(parts) + rng.choice(ENDINGS)).capitalize()

    kinds = {
        "one word": word,
        "two words": lambda: f"{word()} {word()}",
        "lower case": lambda: word().lower(),
        "droid": lambda: f"{word()[:2].upper()}-{rng.randint(1, 9999)}",
        "unseen letters": lambda: f"{word('åøıőж')} {word()}",
    }
    return {kind: [make() for _ in range(count)] for kind, make in kinds.items()}


@click.command(help=__doc__)
@click.argument("model")
def main(model: str) -> None:
    """Print, for each kind of name, the share of descriptions that start with the name."""
    loaded = zoo.load(model)
    for kind, names in invented_names(200).items():
        texts = [result["texts"][0] for result in loaded.generate(names, max_new_tokens=40)]
        # "Pedron" does not spell "Pedro".
        matches = [re.match(rf"{re.escape(n)}\b", t) for n, t in zip(names, texts, strict=True)]
        print(f"{kind}: {sum(map(bool, matches)) / len(names):.1%}")


if __name__ == "__main__":
    main()
