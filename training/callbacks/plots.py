"""PNG pictures of a run. They use matplotlib alone, because users may lack Graphviz."""

import io
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any

import keras
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager, get_font
from matplotlib.ticker import MaxNLocator

# These sizes are fractions of the space that one layer takes in the picture.
HALF_BOX = 0.29
PASSING_WIDTH = 0.12
LINE = "#555555"


def draw_curves(history: pd.DataFrame) -> bytes:
    """Plot each column against "epoch", and return a PNG. `val_x` shares the panel of `x`."""
    names = list(dict.fromkeys(name.removeprefix("val_") for name in history if name != "epoch"))
    columns, rows = min(len(names), 3), -(-len(names) // 3)
    figure = Figure(figsize=(3.7 * columns, 3.4 * rows), layout="constrained")
    for panel, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, columns, panel)
        for column, label, colour in (
            (name, "training", "C0"),
            (f"val_{name}", "validation", "C1"),
        ):
            if column in history:
                axes.plot(history["epoch"], history[column], ".-", label=label, color=colour)
        axes.set(title=name, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
        axes.legend()
    return png(figure)


def draw_network(network: keras.Model) -> bytes:
    """Return a PNG of a functional model's graph, with each layer below all that feed it."""
    rows, edges = _lay_out_graph(network.operations)
    positions = {}
    for y, row in enumerate(rows):
        widths = [PASSING_WIDTH if isinstance(node, tuple) else 1.0 for node in row]
        for node, end, width in zip(row, accumulate(widths), widths, strict=True):
            positions[node] = (end - width / 2 - sum(widths) / 2, y)
    half_width = max(abs(x) for x, _ in positions.values()) + 0.5

    figure = Figure(figsize=(max(5.4 * half_width, 5), 1.0 * len(rows) + 0.4), layout="constrained")
    axes = figure.subplots()
    axes.set(xlim=(-half_width, half_width), ylim=(-0.5, len(rows) - 0.5))
    axes.set_title(f"{network.name}: {network.count_params():,} weights")
    axes.axis("off")
    for node, (x, y) in positions.items():
        if isinstance(node, tuple):
            axes.plot([x, x], [y - HALF_BOX, y + HALF_BOX], color=LINE, linewidth=1)
        else:
            colour = "#dbe9f6" if getattr(node, "weights", None) else "#f3f3f3"
            box = {"boxstyle": "round,pad=0.4", "facecolor": colour, "edgecolor": "#777777"}
            axes.text(x, y, _layer_label(node), ha="center", va="center", size=9, bbox=box)
    for source, target in edges:
        (x, y), (to_x, to_y) = positions[source], positions[target]
        style = "-" if isinstance(target, tuple) else "-|>"
        arrow = {"arrowstyle": style, "color": LINE, "shrinkA": 0, "shrinkB": 0}
        axes.annotate("", (to_x, to_y + HALF_BOX), (x, y - HALF_BOX), arrowprops=arrow)
    return png(figure)


def _lay_out_graph(operations: list[Any]) -> tuple[list[list[Any]], list[tuple[Any, Any]]]:
    """Arrange operations in rows from the bottom up, and return the rows and the edges.

    Every edge joins neighbouring rows. One that skips a row gets a node (source, row) of its own
    there, so that it crosses no box.
    """
    producer = {id(tensor): op for op in operations for tensor in keras.tree.flatten(op.output)}
    links = [
        (producer[id(tensor)], op)
        for op in operations
        for tensor in keras.tree.flatten(op.input)
        if producer.get(id(tensor), op) is not op
    ]
    height: dict[Any, int] = {}  # counted from the outputs: a layer sits just above its first use
    for op in reversed(operations):
        height[op] = max((height[to] + 1 for source, to in links if source is op), default=0)
    edges: dict[tuple[Any, Any], None] = {}
    for source, to in links:
        passing = [(source, y) for y in range(height[source] - 1, height[to], -1)]
        height.update({node: node[1] for node in passing})
        edges.update(dict.fromkeys(pairwise([source, *passing, to])))

    rows: list[list[Any]] = []
    for y in range(max(height.values()) + 1):
        # Each node goes above the middle of those that it feeds.
        row = [node for node in height if height[node] == y]
        consumers = {
            node: [rows[-1].index(to) for source, to in edges if source == node] for node in row
        }
        rows.append(
            sorted(row, key=lambda node: sum(consumers[node]) / max(len(consumers[node]), 1))
        )
    return rows, list(edges)


def _layer_label(op: Any) -> str:
    shape = keras.tree.flatten(op.output)[0].shape
    sizes = " × ".join("n" if size is None else str(size) for size in shape[1:])
    weights = f"; {op.count_params():,} weights" if getattr(op, "weights", None) else ""
    return f"{op.name}\n{type(op).__name__}\nshape {sizes}{weights}"


def fonts_for(texts: Iterable[str]) -> tuple[list[str], set[str]]:
    """Return installed font families for the texts' characters, and the characters none has."""
    families, missing = [], set("".join(texts))
    for font in sorted(fontManager.ttflist, key=lambda font: font.name != "DejaVu Sans"):
        if missing and font.style == "normal" and font.weight == 400 and "Last" not in font.name:
            points = get_font(font.fname).get_charmap()
            if found := {char for char in missing if ord(char) in points}:
                families.append(font.name)
                missing -= found
    return families, missing


def png(figure: Figure) -> bytes:
    """Render a matplotlib figure as PNG bytes."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
