"""Attributing a dialog's last shift probability to its turns, by attention and gradients."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from zoo.model import Model
from zoo.models.turngpt import words
from zoo.models.turngpt.config import SHIFT
from zoo.models.turngpt.dialogs import Dialog
from zoo.models.turngpt.network import TurnLayers
from zoo.runtime import tensorflow_ops
from zoo.tokenizers.bpe import BytePairTokenizer

STEP_COUNTS = (32, 128, 512)
TOLERANCE = 0.02  # of the change in probability, or of 0.05 if that is more
TOKENS_PER_PASS = 1024


class Attribution(NamedTuple):
    """Each turn's share of the last token's attention, and its integrated gradients.

    Each list has a value for each turn in the window, oldest first. `probability` is the shift
    probability after the last word, and `baseline_probability` is the same with every word replaced
    by the mean embedding. `steps` is the number of integration points.
    """

    attention: list[float]
    gradients: list[float]
    probability: float
    baseline_probability: float
    steps: int

    @property
    def gap(self) -> float:
        """The change in probability from the baseline, minus the integrated gradients' sum."""
        return self.probability - self.baseline_probability - sum(self.gradients)

    @property
    def complete(self) -> bool:
        """Whether the integrated gradients add up to the change, within `TOLERANCE`."""
        change = abs(self.probability - self.baseline_probability)
        return abs(self.gap) <= TOLERANCE * max(change, 0.05)


def attribute(model: Model, dialog: Dialog) -> Attribution:
    """Attribute the shift probability after the dialog's last word to the turns in the window.

    The number of integration points rises through `STEP_COUNTS` until the result is `complete`.
    """
    config = model.spec.config
    layers, tokenizer = TurnLayers(model.network), BytePairTokenizer(model.spec.assets)
    encoded = words.encode(tensorflow_ops, tokenizer, tf.constant(["\n".join(dialog)]))
    ids, speakers = (x.to_tensor()[:, -config.window :] for x in encoded[:2])
    tokens = ids.numpy()[0]
    is_ts = tokens == tokenizer.size
    turn = np.cumsum(is_ts) - is_ts
    # GPT-2 puts unused attention on its first token, so both analyses leave that token out.
    counted = np.arange(len(tokens)) > 0

    embedded = layers.embedding(ids, speakers)
    backbone_output = layers.backbone.forward(embedded)
    attention = (
        np.mean([layer[0, :, -1] for layer in backbone_output.attention], axis=(0, 1)) * counted
    )

    # The baseline keeps the turns, speakers and positions, and has the mean embedding for words.
    table = layers.embedding.tied.table
    words_only = tf.gather(table, np.minimum(tokens, tokenizer.size - 1)) - tf.reduce_mean(table, 0)
    difference = words_only * (counted & ~is_ts)[:, None].astype(np.float32)

    @tf.function(input_signature=[tf.TensorSpec([None])])
    def output_and_gradients(points: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the probability [points] and each token's derivative [points, tokens].

        `points` lie on the line from the baseline (0) to the dialog (1).
        """
        x = embedded + (points[:, None, None] - 1) * difference
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(x)
            hidden = layers.backbone.forward(x, last_only=True).states[-1]
            output = layers.probabilities(hidden)[:, 0, SHIFT]
        return output, tf.reduce_sum(tape.gradient(output, x) * difference, 2)

    baseline, probability = output_and_gradients(tf.constant([0.0, 1.0]))[0].numpy().tolist()
    for steps in STEP_COUNTS:
        points, weights = np.polynomial.legendre.leggauss(steps)
        passes = np.array_split(
            (points + 1) / 2, min(-(-steps * len(tokens) // TOKENS_PER_PASS), steps)
        )
        gradients = np.concatenate(
            [output_and_gradients(tf.constant(chunk, tf.float32))[1] for chunk in passes]
        )
        attribution = Attribution(
            (np.bincount(turn, attention) / attention.sum()).tolist(),
            np.bincount(turn, weights / 2 @ gradients).tolist(),
            probability,
            baseline,
            steps,
        )
        if attribution.complete:
            break
    return attribution
