"""Training, scoring and explaining TurnGPT."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from training.data.pauses import with_unlearnt_pauses
from training.data.readers.dialogs import dialogs_from_items, read_dialogs
from training.evaluation.report import Explanation, Report
from training.tasks.base import TrainingTask, pick_samples
from training.tasks.turngpt import scoring
from training.tasks.turngpt.credits import RESEARCH_CARD
from training.tasks.turngpt.vocabulary import with_known_words
from zoo.errors import ZooError
from zoo.family import ModelSpec
from zoo.model import Model, Predictor
from zoo.models.turngpt import FAMILY
from zoo.models.turngpt.config import TurnConfig
from zoo.models.turngpt.dialogs import Dialog
from zoo.notes import format_counts
from zoo.storage.manifest import MetricValue
from zoo.storage.pretrained.gpt2 import check_length, spec_from_base

if TYPE_CHECKING:
    import keras

    from training.engine.objective import Objective
    from training.tasks.turngpt.objective import Windows

Spec = ModelSpec[TurnConfig]


class TurnTask(TrainingTask[Dialog, TurnConfig, "Windows"]):
    """Trains TurnGPT. An example is a dialog, as a tuple of its turns."""

    unit = "dialog"
    replaced_models = {"turngpt-en": RESEARCH_CARD}
    evaluation_options = scoring.EvaluationOptions
    evaluation_method = (
        "After each word, the model gives the probability that the turn ends there. A positive is "
        "a turn's last word. Balanced accuracy is the mean of the true positive and true negative "
        "rates at the stored threshold. Calibration error is the mean gap between probability and "
        "outcome in 15 bins of equal width. Timed dialogs are also scored at each pause, where a "
        "hold is cut off if it lasts longer than the wait. Waits are in seconds, at the ends of "
        "turns, and the cut-off rate is the cut-offs for each such end. The waits at 5 percent are "
        "scaled by one factor to that rate."
    )

    def read_file(self, path: Path, encoding: str, config: TurnConfig) -> list[Dialog]:
        """Read a file's dialogs."""
        return _as_examples(read_dialogs(path, encoding, config), config)

    def read_items(self, items: Sequence[Any], config: TurnConfig) -> list[Dialog]:
        """Convert the items to dialogs."""
        return _as_examples(dialogs_from_items(items, config), config)

    def check(
        self,
        dialogs: Sequence[Dialog],
        validation: Sequence[Dialog],
        config: TurnConfig,
        source: Spec | None,
    ) -> None:
        """Require a validation turn of several words, and a window that fits the --from model."""
        if not any(re.search(r"\w\W+\w", turn) for dialog in validation for turn in dialog):
            raise ZooError("Validation needs a turn of more than one word. Give more dialogs.")
        if source:
            check_length(config, source.assets, "window")

    def describe(self, dialogs: Sequence[Dialog]) -> str:
        """Count the dialogs, turns and characters."""
        turns = [turn for dialog in dialogs for turn in dialog]
        return format_counts(dialog=len(dialogs), turn=len(turns), character=sum(map(len, turns)))

    def texts(self, dialogs: Sequence[Dialog]) -> Iterable[str]:
        """Yield each dialog's turns, joined by spaces."""
        return map(" ".join, dialogs)

    def inherited_settings(self, source: TurnConfig) -> Mapping[str, Any]:
        """Keep the --from model's check for unknown words."""
        return {"known_words_only": source.known_words_only}

    def create_spec(self, dialogs: Sequence[Dialog], config: TurnConfig) -> Spec:
        """Take the tokenizer and the architecture from the pretrained base."""
        return with_known_words(spec_from_base(FAMILY, config, "window"), dialogs)

    def extend_spec(self, dialogs: Sequence[Dialog], config: TurnConfig, source: Spec) -> Spec:
        """Add the dialogs' words to those that the --from model knows."""
        return with_known_words(replace(source, config=config), dialogs)

    def batches(self, dialogs: Sequence[Dialog], spec: Spec, training: bool) -> Windows:
        """Cut the dialogs into overlapping windows of tokens, and batch them by length."""
        from training.tasks.turngpt.objective import window_batches

        return window_batches(dialogs, spec, training)

    def initialize(
        self, network: keras.Model, spec: Spec, dialogs: Sequence[Dialog], batches: Windows
    ) -> None:
        """Set <ts> to the mean embedding of "?!.,", and the heads' biases to their base rates."""
        import tensorflow as tf

        from zoo.models.turngpt.network import TurnLayers
        from zoo.tokenizers.bpe import BytePairTokenizer

        layers = TurnLayers(network)
        marks = tf.gather(BytePairTokenizer(spec.assets).byte_ids, list(b"?!.,"))
        embedding = layers.embedding
        embedding.ts_vector.assign(tf.reduce_mean(embedding.tied.embed_tokens(marks), 0))
        turns = [turn for dialog in dialogs for turn in dialog]
        rate = len(turns) / sum(len(turn.split()) + 1 for turn in turns)
        rates = np.minimum([rate, rate * spec.config.projection_tokens], 0.9)
        layers.heads.bias.assign(np.log(rates / (1 - rates)))

    def objective(self, network: keras.Model, config: TurnConfig, batches: Windows) -> Objective:
        """Wrap the network with the language, shift, projection and pause losses."""
        from training.tasks.turngpt.objective import TurnLosses

        return TurnLosses(network, config, batches)

    def metric(self, config: TurnConfig) -> str:
        """Pick the best epoch by balanced accuracy."""
        return "balanced_accuracy"

    def evaluate(self, model: Predictor, dialogs: Sequence[Dialog], options: Any) -> Report:
        """Report how well the shift probabilities find the last word of each turn."""
        return scoring.evaluate(model, dialogs, options)

    def validate(
        self, network: keras.Model, model: Predictor, dialogs: Sequence[Dialog]
    ) -> dict[str, MetricValue]:
        """Fit the network's calibration and threshold to `dialogs`, and return the metrics."""
        return scoring.calibrate(network, model, dialogs)

    def samples(self, model: Predictor, dialogs: Sequence[Dialog]) -> list[dict[str, str]]:
        """Return the first turns of a few dialogs, with each probability over the threshold."""
        rows = []
        for result in model.predict([dialog[:3] for dialog in pick_samples(dialogs)]):
            ends = set(np.cumsum(result["turn_lengths"]))
            marked = (
                word + (f" [{p:.2f}]" if p >= result["threshold"] else "") + " <ts>" * (n in ends)
                for n, (word, p) in enumerate(
                    zip(result["words"], result["shift_probs"], strict=True), 1
                )
            )
            rows.append({"dialog, with the shifts that the model expects": " ".join(marked)})
        return rows

    def explain_input(self, model: Model, dialog: Dialog) -> Explanation:
        """Analyse one dialog's shift probabilities, attribution and projected turn end."""
        from training.tasks.turngpt import explain

        return explain.explain_dialog(model, dialog)

    def explain_data(self, model: Model, dialogs: Sequence[Dialog]) -> Explanation:
        """Measure how the metrics change with the number of earlier turns as context."""
        from training.tasks.turngpt import explain

        return explain.explain_data(model, dialogs)


def _as_examples(dialogs: list[Dialog], config: TurnConfig) -> list[Dialog]:
    return dialogs if config.pause_head else list(map(with_unlearnt_pauses, dialogs))


TASK = TurnTask
