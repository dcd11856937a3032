"""The analyses of Ekstedt and Skantze (2020), as figures and pictures."""

import logging
import random
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from training.callbacks.plots import png
from training.evaluation.report import Explanation
from training.tasks.turngpt.attribution import Attribution, attribute
from training.tasks.turngpt.scoring import figures, last_words
from zoo.errors import ZooError
from zoo.family import Result
from zoo.model import Model
from zoo.models.turngpt.dialogs import Dialog

log = logging.getLogger(__name__)

EARLIER_TURNS = 4
SAMPLED_TURNS = 300
WORDS_PER_ROW = 40
MOST_WORDS = 400


def explain_dialog(model: Model, dialog: Dialog) -> Explanation:
    (turns,) = model.predict([dialog])
    if not 0 < len(turns["words"]) <= MOST_WORDS:
        raise ZooError(
            f"The dialog has {len(turns['words'])} words, and a picture holds 1 to {MOST_WORDS}."
        )
    (projection,) = model.predict([dialog], "project", num_return_sequences=64)
    found = attribute(model, dialog)
    if not found.complete:
        log.warning("The integrated gradients miss their sum by %.4f: doubt them.", found.gap)
    values = {
        **turns,
        **projection,
        "attention": found.attention,
        "integrated_gradients": found.gradients,
        "explained_probability": found.probability,
        "baseline_probability": found.baseline_probability,
        "integration_steps": found.steps,
        "completeness_gap": found.gap,
    }
    pictures = {
        "shifts.png": _draw_shifts(turns),
        "attribution.png": _draw_attribution(found),
        "projection.png": _draw_projection(projection["words_left"]),
    }
    return Explanation(values, pictures)


def explain_data(model: Model, dialogs: Sequence[Dialog]) -> Explanation:
    """The same turns are scored at each length of context, so only the context differs."""
    places = [(d, i) for d in dialogs for i in range(EARLIER_TURNS, len(d))]
    if not places:
        raise ZooError(f"No dialog has a turn with {EARLIER_TURNS} turns before it.")
    chosen = random.Random(0).sample(places, min(len(places), SAMPLED_TURNS))
    log.info("Scoring %d of the %d turns that have enough before them.", len(chosen), len(places))
    rows = []
    for earlier in range(EARLIER_TURNS + 1):
        results = model.predict([dialog[i - earlier : i + 1] for dialog, i in chosen])
        own = [result["shift_probs"][-result["turn_lengths"][-1] :] for result in results]
        labels = last_words([len(turn) for turn in own])
        measured = figures(np.concatenate(own), labels, results[0]["threshold"])
        rows.append({"earlier_turns": earlier, **measured})
    return Explanation({"context": rows}, {"context.png": _draw_context(rows)})


def _draw_shifts(result: Result) -> bytes:
    count = len(result["words"])
    rows, width = -(-count // WORDS_PER_ROW), min(count, WORDS_PER_ROW)
    figure = Figure(figsize=(max(1 + 0.28 * width, 7), 0.4 + 2.6 * rows), layout="constrained")
    turn = np.repeat(np.arange(len(result["turn_lengths"])), result["turn_lengths"])
    for row, axes in enumerate(figure.subplots(rows, squeeze=False)[:, 0]):
        shown = slice(row * WORDS_PER_ROW, (row + 1) * WORDS_PER_ROW)
        places = np.arange(count)[shown]
        for speaker, name in enumerate(("first speaker", "second speaker")):
            own = turn[shown] % 2 == speaker
            heights = np.array(result["shift_probs"][shown])[own]
            axes.bar(places[own], heights, color=f"C{speaker}", label=name if own.any() else None)
        axes.plot(places, result["shift_soon"][shown], ".:", color="grey", label="shift soon")
        axes.axhline(result["threshold"], color="black", linewidth=0.8, label="threshold")
        axes.set_xticks(places, [w[:20] for w in result["words"][shown]], rotation=60, ha="right")
        axes.set(xlim=(places[0] - 0.6, places[0] + width - 0.4), ylim=(0, 1), ylabel="shift")
        if row == 0:
            figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return png(figure)


def _draw_attribution(found: Attribution) -> bytes:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    total, change = sum(found.gradients), found.probability - found.baseline_probability
    panels = {
        "Attention from the last word": found.attention,
        f"Integrated gradients: sum {total:.3f}, change {change:.3f}": found.gradients,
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
    figure = Figure(figsize=(6, 3), layout="constrained")
    axes = figure.subplots()
    axes.plot([row["balanced_accuracy"] for row in rows], "o-")
    axes.set(xlabel="earlier turns", ylabel="balanced accuracy", xticks=range(len(rows)))
    axes.set_title(f"{rows[0]['shifts']:,} turns, {rows[0]['words']:,} words", size=11)
    axes.grid(alpha=0.3)
    return png(figure)
