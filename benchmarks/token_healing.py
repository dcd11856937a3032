"""How often a GPT-2 continues a cut-off text with its true word, with and without token healing."""

import random
import re
from pathlib import Path

import click

import zoo
from zoo.io.tables import read_column

WORD = re.compile("[A-Za-z]*")


def openings(texts: list[str], count: int, letters: int) -> list[tuple[str, str]]:
    """Draw seeded pairs of a text's first 5 to 13 words and its next, of at least `letters`."""
    rng, pairs = random.Random(0), list[tuple[str, str]]()
    while len(pairs) < count:
        words, place = rng.choice(texts).split(), rng.randrange(5, 14)
        if len(word := first_word("".join(words[place : place + 1]))) >= letters:
            pairs.append((" ".join(words[:place]), word))
    return pairs


def first_word(text: str) -> str:
    """Return the letters with which `text` starts."""
    return "".join(WORD.findall(text)[:1])


@click.command(help=__doc__)
@click.argument("model")
@click.argument("table", type=click.Path(exists=True, path_type=Path))
def main(model: str, table: Path) -> None:
    """Cut the texts of the table's `text` column after a space, inside a word and after one."""
    loaded, texts, rng = zoo.load(model), read_column(table, "utf-8", None, True), random.Random(0)

    def both(prompts: list[str], tokens: int) -> list[list[str]]:
        runs = (
            loaded.generate(prompts, max_new_tokens=tokens, token_healing=healing)
            for healing in (False, True)
        )
        return [[result["texts"][0] for result in results] for results in runs]

    cuts = {
        "after a space": [(*pair, "") for pair in openings(texts, 500, 1)],
        "inside a word": [
            (c, w, w[: rng.randrange(2, len(w))]) for c, w in openings(texts, 500, 4)
        ],
    }
    for kind, cases in cuts.items():
        without, healed = (
            sum(first_word(typed + t) == w for (_, w, typed), t in zip(cases, run, strict=True))
            for run in both([f"{context} {typed}" for context, _, typed in cases], 3)
        )
        print(f"{kind}, of {len(cases)}: {without} true words without healing, {healed} with it")
    prompts = [" ".join(pair) for pair in openings(texts, 2000, 1)]
    changed = [(p, b) for p, a, b in zip(prompts, *both(prompts, 1), strict=True) if a != b]
    print(f"after a whole word, of {len(prompts)}: healing changes {len(changed)}: {changed}")


if __name__ == "__main__":
    main()
