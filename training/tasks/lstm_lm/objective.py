"""The language model's loss: truncated backpropagation, with a sampled softmax in training."""

import keras
import numpy as np
import tensorflow as tf

from training.data.pipelines import BpttBatches
from training.engine import softmax
from training.engine.cluster import sum_over_replicas
from training.engine.objective import Batch, Loss, Objective, masked_mean
from zoo.models.lstm_lm.config import LanguageModelConfig
from zoo.models.lstm_lm.network import forward, initial_state


def initialize_unigram_bias(network: keras.Model, batches: BpttBatches) -> None:
    """Set the output bias to the log of each token's add-one count, relative to the mean.

    Without this, the LSTMs have to represent the token frequencies, and they saturate to do so.
    """
    bias = network.get_layer("output").bias
    counts = softmax.count_tokens(batches.ids, bias.shape[0]) + 1
    bias.assign(np.log(counts / counts.mean()))


class NextToken(Objective):
    """The next-token cross-entropy, with the LSTM state carried from one batch to the next.

    Training uses a sampled softmax if the settings ask for one. Validation has its own state.
    """

    terms = ("tokens",)
    settings: LanguageModelConfig

    def __init__(
        self, network: keras.Model, settings: LanguageModelConfig, batches: BpttBatches
    ) -> None:
        super().__init__(network, settings)
        self.seeds = keras.random.SeedGenerator()
        size = network.get_layer("embedding").input_dim
        counts = softmax.count_tokens(batches.ids, size)
        self.inclusion_probs = softmax.inclusion_probabilities(counts, settings.softmax_samples)
        # The states are variables, so that they pass from batch to batch and into checkpoints.
        self.carried = {
            f"{phase}_{name}": self.add_weight(zeros.shape, "zeros", trainable=False)
            for phase in ("training", "validation")
            for name, zeros in initial_state(settings, settings.batch_size).items()
        }

    def compute_losses(self, batch: Batch, training: bool) -> dict[str, Loss]:
        """Return the mean cross-entropy of token ids [rows, steps], and store the final state.

        The state starts at zero in the first batch of each pass over the data.
        """
        phase = "training_" if training else "validation_"
        carried = {k.removeprefix(phase): v for k, v in self.carried.items() if k.startswith(phase)}
        reset, rows = batch.starts_pass, tf.maximum(batch.rows, 0)
        state = {name: tf.where(reset, 0.0, tf.gather(v, rows)) for name, v in carried.items()}
        layers = {layer.name: layer for layer in self.network.layers}
        hidden, state = forward(layers, self.settings, batch.inputs, state, training=training)
        for name, variable in carried.items():
            # Every replica holds all rows' states, so a checkpoint suits any number of devices.
            replica_state = tf.math.unsorted_segment_sum(
                state[name], batch.rows, self.settings.batch_size
            )
            variable.assign(sum_over_replicas(tf.stop_gradient(replica_state)))

        hidden = tf.reshape(hidden, [-1, self.settings.embedding_dim])
        targets = tf.reshape(batch.targets, [-1])
        if training and self.inclusion_probs.min() < 1:
            # Use a tensor: once gathered from, a variable is copied whole by every later read.
            table, bias = tf.identity(layers["embedding"].embeddings), layers["output"].bias.value
            offset = keras.random.uniform((), seed=self.seeds)
            losses = softmax.sampled_losses(
                hidden, targets, table, bias, self.inclusion_probs, offset
            )
        else:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
                targets, layers["output"](hidden)
            )
        return {"tokens": masked_mean(losses, tf.reshape(batch.weights > 0, [-1]))}
