"""The analyses of Ekstedt and Skantze (2020), as numbers and plots."""

import logging
import random
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from training.callbacks.plots import png
from training.evaluation.report import Explanation
from training.tasks.turngpt.attribution import Attribution, attribute
from training.tasks.turngpt.scoring import shift_metrics, turn_end_labels
from zoo.errors import ZooError
from zoo.family import Result
from zoo.model import Model
from zoo.models.turngpt.dialogs import Dialog

log = logging.getLogger(__name__)

EARLIER_TURNS = 4
SAMPLED_TURNS = 300
WORDS_PER_ROW = 40
MAX_WORDS = 400


def explain_dialog(model: Model, dialog: Dialog) -> Explanation:
    """Compute and plot a dialog's shift probabilities, attribution and words left in the turn."""
    (turns,) = model.predict([dialog])
    if not 0 < len(turns["words"]) <= MAX_WORDS:
        raise ZooError(
            f"The dialog has {len(turns['words'])} words, and a picture holds 1 to {MAX_WORDS}."
        )
    (projection,) = model.predict([dialog], "project", num_return_sequences=64)
    attribution = attribute(model, dialog)
    if not attribution.complete:
        log.warning("The integrated gradients miss their sum by %.4f: doubt them.", attribution.gap)
    values = {
        **turns,
        **projection,
        "attention": attribution.attention,
        "integrated_gradients": attribution.gradients,
        "explained_probability": attribution.probability,
        "baseline_probability": attribution.baseline_probability,
        "integration_steps": attribution.steps,
        "completeness_gap": attribution.gap,
    }
    pictures = {
        "shifts.png": _draw_shifts(turns),
        "attribution.png": _draw_attribution(attribution),
        "projection.png": _draw_projection(projection["words_left"]),
    }
    return Explanation(values, pictures)


def explain_data(model: Model, dialogs: Sequence[Dialog]) -> Explanation:
    """Score a sample of turns with 0 to `EARLIER_TURNS` earlier turns as context, and plot it.

    The same turns are scored at each length of context, so only the context differs.
    """
    candidates = [(d, i) for d in dialogs for i in range(EARLIER_TURNS, len(d))]
    if not candidates:
        raise ZooError(f"No dialog has a turn with {EARLIER_TURNS} turns before it.")
    chosen = random.Random(0).sample(candidates, min(len(candidates), SAMPLED_TURNS))
    log.info(
        "Scoring %d of the %d turns that have enough before them.", len(chosen), len(candidates)
    )
    rows = []
    for earlier in range(EARLIER_TURNS + 1):
        results = model.predict([dialog[i - earlier : i + 1] for dialog, i in chosen])
        last_turn_probs = [
            result["shift_probs"][-result["turn_lengths"][-1] :] for result in results
        ]
        labels = turn_end_labels([len(turn) for turn in last_turn_probs])
        measured = shift_metrics(np.concatenate(last_turn_probs), labels, results[0]["threshold"])
        rows.append({"earlier_turns": earlier, **measured})
    return Explanation({"context": rows}, {"context.png": _draw_context(rows)})


def _draw_shifts(result: Result) -> bytes:
    """Return a PNG of each word's shift and shift-soon probabilities, with the threshold."""
    count = len(result["words"])
    rows, width = -(-count // WORDS_PER_ROW), min(count, WORDS_PER_ROW)
    figure = Figure(figsize=(max(1 + 0.28 * width, 7), 0.4 + 2.6 * rows), layout="constrained")
    turn = np.repeat(np.arange(len(result["turn_lengths"])), result["turn_lengths"])
    for row, axes in enumerate(figure.subplots(rows, squeeze=False)[:, 0]):
        shown = slice(row * WORDS_PER_ROW, (row + 1) * WORDS_PER_ROW)
        positions = np.arange(count)[shown]
        for speaker, name in enumerate(("first speaker", "second speaker")):
            is_speaker = turn[shown] % 2 == speaker
            heights = np.array(result["shift_probs"][shown])[is_speaker]
            axes.bar(
                positions[is_speaker],
                heights,
                color=f"C{speaker}",
                label=name if is_speaker.any() else None,
            )
        axes.plot(positions, result["shift_soon"][shown], ".:", color="grey", label="shift soon")
        axes.axhline(result["threshold"], color="black", linewidth=0.8, label="threshold")
        axes.set_xticks(
            positions, [w[:20] for w in result["words"][shown]], rotation=60, ha="right"
        )
        axes.set(xlim=(positions[0] - 0.6, positions[0] + width - 0.4), ylim=(0, 1), ylabel="shift")
        if row == 0:
            figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return png(figure)


def _draw_attribution(attribution: Attribution) -> bytes:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    total, change = (
        sum(attribution.gradients),
        attribution.probability - attribution.baseline_probability,
    )
    panels = {
        "Attention from the last word": attribution.attention,
        f"Integrated gradients: sum {total:.3f}, change {change:.3f}": attribution.gradients,
    }
    for axes, (title, values) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        axes.bar(range(1 - len(values), 1), values)
        axes.axhline(0, color="black", linewidth=0.8)
        axes.set_title(title, size=11)
        axes.set_xlabel("turn (0 is the open one)")
        axes.locator_params("x", integer=True, min_n_ticks=1)
    return png(figure)


def _draw_projection(words_left: dict[str, float]) -> bytes:
    figure = Figure(figsize=(6, 3), layout="constrained")
    axes = figure.subplots()
    axes.bar([int(words) for words in words_left], list(words_left.values()))
    axes.set(xlabel="words left in the turn (20: not ended yet)", ylabel="share of continuations")
    axes.locator_params("x", integer=True, min_n_ticks=1)
    return png(figure)


def _draw_context(rows: Sequence[dict[str, Any]]) -> bytes:
    """Return a PNG of balanced accuracy against the number of earlier turns."""
    figure = Figure(figsize=(6, 3), layout="constrained")
    axes = figure.subplots()
    axes.plot([row["balanced_accuracy"] for row in rows], "o-")
    axes.set(xlabel="earlier turns", ylabel="balanced accuracy", xticks=range(len(rows)))
    axes.set_title(f"{rows[0]['shifts']:,} turns, {rows[0]['words']:,} words", size=11)
    axes.grid(alpha=0.3)
    return png(figure)
