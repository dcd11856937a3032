"""Pictures of which classes a classifier confuses."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

DRAWN_CLASSES = 60  # the commonest
DRAWN_PAIRS = 20


def _drawable(names: Sequence[str], stand_ins: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    """Shorten `names`, replace those without a font, and return them with their text options."""
    from training.callbacks.plots import fonts_for

    names = [name if len(name) <= 24 else name[:23] + "…" for name in names]
    families, missing = fonts_for([*names, "#0→"])
    drawn = [
        other if missing & set(name) else name for name, other in zip(names, stand_ins, strict=True)
    ]
    return drawn, {"parse_math": False, "family": families}


def draw_confused_pairs(pairs: Sequence[Mapping[str, Any]], classes: Sequence[str]) -> bytes:
    """Return a PNG with a bar for each of the `DRAWN_PAIRS` first pairs of confused classes."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    from training.callbacks.plots import png

    shown = pairs[:DRAWN_PAIRS]
    names, plain = _drawable(classes, [f"#{number}" for number in range(1, len(classes) + 1)])
    drawn = dict(zip(classes, names, strict=True))
    ticks = [f"{drawn[pair['label']]} → {drawn[pair['taken_for']]}" for pair in shown]
    figure = Figure(figsize=(9, 1.8 + 0.3 * len(shown)), layout="constrained")
    axes = figure.subplots()
    axes.barh(range(len(shown)), [pair["examples"] for pair in shown])
    axes.set_yticks(range(len(shown)), ticks, **plain)
    axes.invert_yaxis()
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    title = "The label that rows have → the one that they seem to need"
    axes.set(xlabel="rows", title=title if shown else "No two classes are confused")
    return png(figure)


def draw_confusion(y_true: np.ndarray, y_pred: np.ndarray, classes: Sequence[str]) -> bytes:
    """Return a PNG of the confusion matrix of the `DRAWN_CLASSES` most frequent classes."""
    import pandas as pd
    from matplotlib.figure import Figure

    from training.callbacks.plots import png

    present = pd.Series(np.r_[y_true, y_pred[y_pred >= 0]]).value_counts().index
    shown = sorted(present[:DRAWN_CLASSES])
    counts = (y_true[:, None] == shown).T.astype(int) @ (y_pred[:, None] == shown)
    shares = counts / np.maximum(np.bincount(y_true, minlength=len(classes))[shown, None], 1)
    side = 3.5 + 0.3 * len(shown)
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(image, label="share of the true label", shrink=0.8)
    for row, column in zip(*counts.nonzero(), strict=True):
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=9)
    names, plain = _drawable([classes[i] for i in shown], [f"#{i + 1}" for i in shown])
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(shown)), names, **plain, **slanted)
    axes.set_yticks(range(len(shown)), names, **plain)
    part = (
        f", in the commonest {len(shown)} of {len(present)} classes"
        if len(present) > len(shown)
        else ""
    )
    axes.set(xlabel="predicted", ylabel="true", title=f"{counts.sum():,} examples{part}")
    return png(figure)
