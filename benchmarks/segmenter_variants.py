"""Train the segmenter with and without each of its parts, and print F1 on validation data."""

from pathlib import Path
from typing import Any

import click

import training
from zoo.storage.card import table


@click.command(help=__doc__)
@click.argument("corpus", type=Path)
@click.argument("vectors", type=Path)
@click.argument("other_domain", type=Path)
@click.option("--out", type=Path, default="runs/segmenter-variants", show_default=True)
def main(corpus: Path, vectors: Path, other_domain: Path, out: Path) -> None:
    """Train each variant, and print its F1 on validation data and on `other_domain`."""
    variants: dict[str, dict[str, Any]] = {
        "unstacked": {},
        "stacked": {"architecture": "stacked"},
        "convolutional": {"architecture": "convolutional"},
        "no vectors": {"vectors": None},
        "no word list": {"word_list": None},
        "neither": {"vectors": None, "word_list": None},
    }
    rows = []
    for name, changes in variants.items():
        settings: dict[str, Any] = {"vectors": vectors, "epochs": 2, **changes}
        model = training.fit("segmenter", train=corpus, out=out / name, resume=True, **settings)
        validation, other = model.folder.manifest.metrics[0], training.evaluate(model, other_domain)
        figures: list[Any] = [
            validation.values["f1"],
            validation.values["oov_recall"],
            other.values["f1"],
        ]
        rows.append([name, *(f"{100 * figure:.2f}" for figure in figures)])
    print(table(["variant", "held-out F1", "held-out OOV recall", "other domain F1"], rows))


if __name__ == "__main__":
    main()
