"""Pictures of a run, as PNG. Drawn with matplotlib alone: users may lack Graphviz."""

import io
from typing import Any

import keras
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator


def draw_curves(history: pd.DataFrame, metric: str) -> bytes:
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    panels = {
        "loss": {"loss": "training", "val_loss": "validation"},
        metric.removeprefix("val_"): {metric: "validation"},
        "learning rate at the epoch's end": {"learning_rate": "training"},
    }
    for axes, (title, lines) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        for column, label in lines.items():
            colour = "C0" if label == "training" else "C1"
            axes.plot(history["epoch"], history[column], ".-", label=label, color=colour)
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
        axes.legend()
    return _png(figure)


def draw_network(network: keras.Model) -> bytes:
    """A functional model's graph, with inputs at the top and each layer below all that feed it."""
    operations = network.operations
    maker = {id(tensor): op for op in operations for tensor in keras.tree.flatten(op.output)}
    edges = {
        (maker[id(tensor)], op): None
        for op in operations
        for tensor in keras.tree.flatten(op.input)
        if maker.get(id(tensor), op) is not op
    }
    # Counted from the outputs, so that a layer sits just above its first use.
    height: dict[Any, int] = {}
    for op in reversed(operations):
        height[op] = max((height[to] + 1 for source, to in edges if source is op), default=0)
    rows = [[op for op in operations if height[op] == h] for h in range(max(height.values()) + 1)]
    widest = max(map(len, rows))

    figure = Figure(figsize=(max(2.7 * widest, 6), 1.05 * len(rows) + 0.4), layout="constrained")
    axes = figure.subplots()
    axes.set(xlim=(-widest / 2, widest / 2), ylim=(-0.5, len(rows) - 0.5))
    axes.set_title(f"{network.name}: {network.count_params():,} weights")
    axes.axis("off")
    boxes = {}
    for y, row in enumerate(rows):
        for index, op in enumerate(row):
            colour = "#dbe9f6" if getattr(op, "weights", None) else "#f3f3f3"
            box = {"boxstyle": "round,pad=0.4", "facecolor": colour, "edgecolor": "#777777"}
            x = index - (len(row) - 1) / 2
            boxes[op] = axes.text(x, y, _label(op), ha="center", va="center", size=9, bbox=box)
    figure.draw_without_rendering()  # gives the boxes the sizes that arrows stop at
    for source, to in edges:
        arrow = {
            "arrowstyle": "-|>",
            "color": "#555555",
            "patchA": boxes[source].get_bbox_patch(),
            "patchB": boxes[to].get_bbox_patch(),
            "connectionstyle": f"arc3,rad={-0.6 if height[source] - height[to] > 1 else 0}",
        }
        ends = boxes[to].get_position(), boxes[source].get_position()
        axes.annotate("", *ends, arrowprops=arrow, zorder=0)
    return _png(figure)


def _label(op: Any) -> str:
    shape = keras.tree.flatten(op.output)[0].shape
    sizes = " × ".join("n" if size is None else str(size) for size in shape[1:])
    weights = f", {op.count_params():,} weights" if getattr(op, "weights", None) else ""
    return f"{op.name}\n{type(op).__name__}\n{sizes}{weights}"


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
