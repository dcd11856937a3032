"""GPT-2's training loss."""

import keras
import tensorflow as tf

from training.data.pipelines import BucketedBatches, Columns, Element, as_weights
from training.engine import softmax
from training.engine.objective import Batch, Loss, Objective, masked_mean
from zoo.layers.gpt2 import Backbone
from zoo.models.gpt2.config import GPT2Config


def to_inputs_targets_weights(batch: Columns) -> Element:
    """Turn blocks of ids [rows, steps + 1] into inputs, next tokens and loss weights.

    Each is [rows, steps]. Padding has a weight of 0.
    """
    ids, mask = batch["ids"], batch["mask"][:, 1:]
    return tf.where(mask, ids[:, :-1], 0), ids[:, 1:], as_weights(mask)


class NextToken(Objective):
    """The next-token cross-entropy, with a sampled softmax in training if the settings ask."""

    terms = ("tokens",)

    def __init__(self, network: keras.Model, settings: GPT2Config, blocks: BucketedBatches) -> None:
        super().__init__(network, settings, accumulation_steps=settings.accumulation_steps)
        self.seeds = keras.random.SeedGenerator()
        size = network.output.shape[-1]
        counts = softmax.count_tokens(blocks.column("ids")[1:], size)
        self.inclusion_probs = softmax.inclusion_probabilities(counts, settings.softmax_samples)

    def compute_losses(self, batch: Batch, training: bool) -> dict[str, Loss]:
        """Return the mean cross-entropy of the tokens that are not padding."""
        backbone = Backbone(self.network.layers)
        embedding = backbone.embedding
        hidden = backbone.forward(embedding(batch.inputs), training=training).states[-1]
        hidden = tf.reshape(backbone.norm(hidden), [-1, backbone.size])
        targets = tf.reshape(batch.targets, [-1])
        if training and self.inclusion_probs.min() < 1:
            losses = softmax.sampled_losses(
                hidden,
                targets,
                embedding.table,
                tf.zeros(len(self.inclusion_probs)),
                self.inclusion_probs,
                keras.random.uniform((), seed=self.seeds),
                with_batch=True,
            )
        else:
            losses = softmax.exact_losses(embedding.logits(hidden), targets)
        return {"tokens": masked_mean(losses, tf.reshape(batch.weights > 0, [-1]))}
