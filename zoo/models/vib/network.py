"""The classifier's network: an encoder, pooling and one of three heads."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf
from keras import layers

from zoo.family import Assets
from zoo.layers.bert import BertEncoder
from zoo.layers.gpt2 import Backbone
from zoo.layers.lora import LoRADense
from zoo.models.vib.bottleneck import InformationBottleneck
from zoo.models.vib.config import VibConfig
from zoo.models.vib.encoders import read_encoder_spec
from zoo.models.vib.labels import read_labels
from zoo.storage.pretrained.gpt2 import read_architecture

INPUTS = {"tokens": "int32", "segments": "int32", "mask": "bool"}


@keras.saving.register_keras_serializable("zoo")
class Pool(layers.Layer):
    """States and their mask to the "mean" of a row's states, or its "first" or "last"."""

    def __init__(self, how: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.how = how

    def call(self, inputs: list[Any]) -> Any:
        states, real = inputs[0], tf.cast(inputs[1], tf.float32)
        lengths, place = tf.reduce_sum(real, 1, keepdims=True), tf.cumsum(real, 1)
        if self.how == "mean":
            shares = real / lengths
        else:
            shares = real * tf.cast(place == (1 if self.how == "first" else lengths), tf.float32)
        return tf.reduce_sum(states * shares[:, :, None], 1)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape[0][0], input_shape[0][2]


@keras.saving.register_keras_serializable("zoo")
class Standardize(layers.Layer):
    """By the training features' own mean and spread, so that one rate suits every encoder."""

    def build(self, input_shape: Any) -> None:
        self.mean = self.add_weight(input_shape[-1:], "zeros", trainable=False, name="mean")
        self.spread = self.add_weight(input_shape[-1:], "ones", trainable=False, name="spread")

    def call(self, x: Any) -> Any:
        return (x - self.mean) / self.spread

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape


def input_names(assets: Assets) -> list[str]:
    """Return those of `INPUTS` that the model's encoder reads. GPT-2 has no segments."""
    return [name for name in INPUTS if name != "segments" or not read_encoder_spec(assets).gpt2]


def build_network(config: VibConfig, assets: Assets) -> keras.Model:
    """`INPUTS`, each [batch, steps] and padded on the right, to [batch, classes or 1]."""
    inputs = {
        name: keras.Input((None,), dtype=kind, name=name)
        for name, kind in INPUTS.items()
        if name in input_names(assets)
    }
    features = _encode(config, assets, inputs)
    x = layers.Dropout(config.dropout, name="dropout")(Standardize(name="standardize")(features))
    if config.head != "plain":
        widths = ((config.hidden_dim + features.shape[-1]) // 2, config.hidden_dim)
        for index, width in enumerate(widths):
            x = layers.Dense(width, config.activation, name=f"mlp_{index}")(x)
    if config.head == "vib":
        x = InformationBottleneck(config.ib_dim, beta=config.beta, name="bottleneck")(x)
    elif config.head == "deterministic":
        x = layers.Dense(config.ib_dim, name="bottleneck")(x)
    count = read_labels(assets).outputs if assets else 1 if config.regression else 2
    return keras.Model(inputs, layers.Dense(count, name="output")(x), name="vib")


def _encode(config: VibConfig, assets: Assets, inputs: dict[str, Any]) -> Any:
    found, mean = read_encoder_spec(assets), config.pooling == "mean"
    if found.gpt2:
        tuning = {"tuning": config.tuning, "lora_rank": config.lora_rank}
        settings = found.gpt2.model_copy(update={**tuning, "dropout": config.encoder_dropout})
        backbone = Backbone.create(settings, read_architecture(settings, assets), blank=True)
        states = backbone.norm(backbone.connect(backbone.embedding(inputs["tokens"])))
        # Only its last token has seen the whole text.
        return Pool("mean" if mean else "last", name="pool")([states, inputs["mask"]])
    assert found.bert
    tuned: dict[str, Any] = {
        "rank": config.lora_rank if config.tuning == "lora" else 0,
        "frozen": config.tuning != "full",
        "stddev": 0.0 if assets else 0.02,
    }
    encoder = BertEncoder(found.bert, config.encoder_dropout, tuned, name="base_encoder")
    states = encoder(list(inputs.values()))
    pooled = Pool("mean" if mean else "first", name="pool")([states, inputs["mask"]])
    if mean or not found.bert.pooler:
        return pooled
    pooled = LoRADense(found.bert.hidden_dim, name="base_pooler", **tuned)(pooled)
    return layers.Activation("tanh", name="pooler_tanh")(pooled)


class ClassifierLayers(NamedTuple):
    """The network in the pieces that training and the export call apart."""

    encoder: keras.Model  # the inputs to the pooled features
    head: list[layers.Layer]  # from there to the bottleneck, or to the dropout of a plain head
    output: layers.Layer

    @classmethod
    def of(cls, network: keras.Model) -> "ClassifierLayers":
        first = network.get_layer("standardize")
        *head, output = network.layers[network.layers.index(first) :]
        return cls(keras.Model(network.input, first.input, name="encoder"), head, output)

    def embed(self, features: tf.Tensor) -> tf.Tensor:
        """Take pooled features through the head, to the mean of its bottleneck if it has one."""
        for layer in self.head:
            features = (layer.mean if isinstance(layer, InformationBottleneck) else layer)(features)
        return features

    def features(self, batch: Any, training: bool = False) -> tf.Tensor:
        return self.encoder({name: batch[name] for name in self.encoder.input}, training=training)
