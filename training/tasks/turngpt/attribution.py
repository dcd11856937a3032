"""What the shift probability after a dialog's last word rests on: attention and gradients."""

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
    """Each list has a value for each turn in the window, oldest first."""

    attention: list[float]
    gradients: list[float]
    probability: float
    baseline_probability: float
    steps: int

    @property
    def gap(self) -> float:
        """What the integrated gradients lack of the change that they should add up to."""
        return self.probability - self.baseline_probability - sum(self.gradients)

    @property
    def complete(self) -> bool:
        change = abs(self.probability - self.baseline_probability)
        return abs(self.gap) <= TOLERANCE * max(change, 0.05)


def attribute(model: Model, dialog: Dialog) -> Attribution:
    config = model.spec.config
    parts, tokenizer = TurnLayers(model.network), BytePairTokenizer(model.spec.assets)
    encoded = words.encode(tensorflow_ops, tokenizer, tf.constant(["\n".join(dialog)]))
    ids, speakers = (x.to_tensor()[:, -config.window :] for x in encoded[:2])
    tokens = ids.numpy()[0]
    is_ts = tokens == tokenizer.size
    turn = np.cumsum(is_ts) - is_ts
    # GPT-2 parks unused attention on its first token, which is left out of both analyses.
    counted = np.arange(len(tokens)) > 0

    embedded = parts.embedding(ids, speakers)
    reading = parts.backbone.forward(embedded)
    attention = np.mean([layer[0, :, -1] for layer in reading.attention], axis=(0, 1)) * counted

    # The baseline keeps the turns, speakers and positions, and has the mean embedding for words.
    table = parts.embedding.tied.table
    words_only = tf.gather(table, np.minimum(tokens, tokenizer.size - 1)) - tf.reduce_mean(table, 0)
    change = words_only * (counted & ~is_ts)[:, None].astype(np.float32)

    @tf.function(input_signature=[tf.TensorSpec([None])])
    def along(points: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """At points from the baseline (0) to the dialog (1): the output, and each token's slope."""
        x = embedded + (points[:, None, None] - 1) * change
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(x)
            hidden = parts.backbone.forward(x, last_only=True).states[-1]
            output = parts.probabilities(hidden)[:, 0, SHIFT]
        return output, tf.reduce_sum(tape.gradient(output, x) * change, 2)

    baseline, probability = along(tf.constant([0.0, 1.0]))[0].numpy().tolist()
    for steps in STEP_COUNTS:
        points, weights = np.polynomial.legendre.leggauss(steps)
        passes = np.array_split(
            (points + 1) / 2, min(-(-steps * len(tokens) // TOKENS_PER_PASS), steps)
        )
        slopes = np.concatenate([along(tf.constant(part, tf.float32))[1] for part in passes])
        found = Attribution(
            (np.bincount(turn, attention) / attention.sum()).tolist(),
            np.bincount(turn, weights / 2 @ slopes).tolist(),
            probability,
            baseline,
            steps,
        )
        if found.complete:
            break
    return found
