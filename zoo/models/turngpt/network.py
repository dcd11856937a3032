"""TurnGPT's network: GPT-2 with a <ts> token, speaker embeddings and small heads.

The next token is <ts> with the shift head's probability, and otherwise follows the softmax over
words. That is the paper's model, factored so that a shift costs no product with the vocabulary.

The pause head adds to a shift's log-odds the evidence that a pause at this place gives. The sum is
the log-odds that the turn is over, given that the speaker has paused.
"""

import math
from typing import Any

import keras
import tensorflow as tf
from keras import layers

from zoo.family import Assets
from zoo.layers.gpt2 import Backbone, TiedLogits, TokenAndPositionEmbedding
from zoo.layers.tied import TiedToEmbedding
from zoo.models.turngpt.config import SHIFT, SOON, TurnConfig
from zoo.models.turngpt.decision import DEFAULT_WAIT_POWER, DEFAULT_WAIT_SCALE

PAUSE_ODDS = 10  # at first, a pause makes the end of a turn this many times as likely


def build_network(config: TurnConfig, assets: Assets) -> keras.Model:
    """Build the network from "tokens" and "speakers", each [batch, steps], to its outputs.

    "word_logits" is [batch, steps, vocabulary]. "shift", "shift_soon" and, with a pause head,
    "finished" are calibrated probabilities, each [batch, steps, 1].
    """
    backbone = Backbone.from_assets(config, assets)
    backbone.embedding.build(None)
    inputs = {n: keras.Input((None,), dtype="int32", name=n) for n in ("tokens", "speakers")}
    embed = DialogEmbedding(backbone.embedding, config.speaker_embeddings, name="embedding")
    hidden = backbone.connect(embed(inputs["tokens"], inputs["speakers"]))
    # The heads avoid GPT-2's last norm, whose gains make a few units a hundred times the others.
    normalized = layers.LayerNormalization(center=False, scale=False, name="heads_norm")(hidden)
    heads = layers.Dense(2, kernel_initializer="zeros", name="heads")(normalized)
    calibrated = Calibration(name="calibration")(heads)
    outputs = {
        "word_logits": TiedLogits(backbone.embedding, name="word_logits")(backbone.norm(hidden)),
        "shift": HeadProbability(SHIFT, name="shift")(calibrated),
        "shift_soon": HeadProbability(SOON, name="shift_soon")(calibrated),
    }
    if config.pause_head:
        outputs["finished"] = PauseHead(name="finished")(normalized, heads)
    return keras.Model(inputs, outputs, name="turngpt")


@keras.saving.register_keras_serializable("zoo")
class DialogEmbedding(TiedToEmbedding):
    """Extends GPT-2's embedding with a <ts> token and, optionally, two speakers' vectors.

    The id of <ts> is the first one past GPT-2's vocabulary.
    """

    def __init__(
        self, embedding: TokenAndPositionEmbedding, with_speakers: bool, **kwargs: Any
    ) -> None:
        super().__init__(embedding, **kwargs)
        self.with_speakers = with_speakers
        self.ts, _, self.size = embedding.sizes

    def build(self, tokens_shape: Any) -> None:
        self.ts_vector = self.add_weight((self.size,), "zeros", name="ts")
        if self.with_speakers:
            self.speakers = self.add_weight((2, self.size), "zeros", name="speakers")

    def call(self, tokens: Any, speakers: Any) -> Any:
        positions = self.tied.embed_positions(tf.range(tf.shape(tokens)[1]))
        return self.without_positions(tokens, speakers) + positions

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "with_speakers": self.with_speakers}

    def compute_output_shape(self, tokens_shape: Any) -> Any:
        return (*tokens_shape, self.size)

    def without_positions(self, tokens: tf.Tensor, speakers: tf.Tensor) -> tf.Tensor:
        """Embed [batch, steps] tokens and speakers as [batch, steps, size], without positions."""
        words = self.tied.embed_tokens(tf.clip_by_value(tokens, 0, self.ts - 1))
        x = tf.where((tokens == self.ts)[..., None], self.ts_vector.value, words)
        return x + tf.gather(self.speakers.value, speakers % 2) if self.with_speakers else x


@keras.saving.register_keras_serializable("zoo")
class HeadProbability(layers.Layer):
    """Takes both heads' logits, [batch, steps, 2], to one head's probability, [batch, steps, 1]."""

    def __init__(self, head: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.head = head

    def call(self, logits: Any) -> Any:
        return tf.sigmoid(logits[:, :, self.head, None])


@keras.saving.register_keras_serializable("zoo")
class Calibration(layers.Layer):
    """Scales and shifts each head's logit, and stores the threshold. Validation data sets them."""

    NEUTRAL = (1.0, 1.0, 0.0, 0.0, 0.5)

    def build(self, input_shape: Any) -> None:
        self.values = self.add_weight((5,), "zeros", trainable=False, name="values")
        self.values.assign(self.NEUTRAL)

    def call(self, logits: Any) -> Any:
        return logits * self.values[:2] + self.values[2:4]

    @property
    def threshold(self) -> tf.Tensor:
        """Return the shift probability that decides whether a turn has ended."""
        return self.values[4]


@keras.saving.register_keras_serializable("zoo")
class PauseHead(layers.Layer):
    """Gives the probability that the turn is over if the speaker pauses, [batch, steps, 1].

    It takes the normalised states and the other heads' logits. It also stores what timed
    validation dialogs set: its logit's scale and offset, and the scale and power of the wait.
    """

    NEUTRAL = (1.0, 0.0)

    def build(self, states_shape: Any) -> None:
        self.kernel = self.add_weight((states_shape[-1], 1), "zeros", name="kernel")
        self.bias = self.add_weight((1,), "zeros", name="bias")
        self.calibration = self.add_weight((2,), "zeros", trainable=False, name="calibration")
        self.wait = self.add_weight((2,), "zeros", trainable=False, name="wait")
        self.bias.assign([math.log(PAUSE_ODDS)])
        self.calibration.assign(self.NEUTRAL)
        self.wait.assign([DEFAULT_WAIT_SCALE, DEFAULT_WAIT_POWER])

    def call(self, states: Any, head_logits: Any) -> Any:
        logits = self.logits(states, head_logits)
        return tf.sigmoid(logits * self.calibration[0] + self.calibration[1])

    def logits(self, states: tf.Tensor, head_logits: tf.Tensor) -> tf.Tensor:
        """Return the uncalibrated logits."""
        return head_logits[:, :, SHIFT, None] + tf.matmul(states, self.kernel) + self.bias


class TurnLayers:
    """A TurnGPT network's layers, for training, signatures and analyses to call separately."""

    def __init__(self, network: keras.Model) -> None:
        self.embedding: DialogEmbedding = network.get_layer("embedding")
        self.backbone = Backbone([*network.layers, self.embedding.tied])
        self.calibration: Calibration = network.get_layer("calibration")
        self.norm, self.heads = network.get_layer("heads_norm"), network.get_layer("heads")
        self.pause_head: PauseHead | None = next(
            (layer for layer in network.layers if isinstance(layer, PauseHead)), None
        )

    def logits(self, hidden: tf.Tensor) -> tf.Tensor:
        """Map [rows, steps, size] states to both heads' uncalibrated logits, [rows, steps, 2]."""
        return self.heads(self.norm(hidden))

    def probabilities(self, hidden: tf.Tensor) -> tf.Tensor:
        """Map [rows, steps, size] states to both heads' calibrated probabilities."""
        return tf.sigmoid(self.calibration(self.logits(hidden)))

    def finished(self, hidden: tf.Tensor) -> dict[str, tf.Tensor]:
        """Return the pause head's [rows, steps] probabilities as "finished", if there is one."""
        if self.pause_head is None:
            return {}
        return {"finished": self.pause_head(self.norm(hidden), self.logits(hidden))[:, :, 0]}
