"""The encoder-decoder's training loss."""

import tensorflow as tf

from training.data.pipelines import Columns, Element, as_weights
from training.engine.objective import Batch, Loss, Objective, masked_mean


def to_inputs_targets_weights(batch: Columns) -> Element:
    """Split a batch into the network's inputs, and the target ids and weights [rows, steps]."""
    inputs = {name: batch[name] for name in ("source", "source_mask", "previous")}
    return inputs, batch["target"], as_weights(batch["target_mask"])


class TeacherForcing(Objective):
    """The cross-entropy of each target character, given the source and the true earlier ones."""

    terms = ("characters",)

    def compute_losses(self, batch: Batch, training: bool) -> dict[str, Loss]:
        """Return the mean cross-entropy of the target tokens that are not padding."""
        logits = self.network(batch.inputs, training=training)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(batch.targets, logits)
        return {"characters": masked_mean(losses, batch.weights > 0)}
