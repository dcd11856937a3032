"""The classifier's network: an encoder, pooling and one of three heads."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf
from keras import layers

from zoo.family import Assets
from zoo.layers.bert import BertEncoder, tuning_options
from zoo.layers.gpt2 import Backbone
from zoo.layers.lora import LoRADense
from zoo.models.vib.bottleneck import InformationBottleneck
from zoo.models.vib.calibration import Calibrated
from zoo.models.vib.config import VibConfig
from zoo.models.vib.encoders import INPUTS, input_names, read_encoder_spec
from zoo.models.vib.labels import read_labels
from zoo.models.vib.prototypes import Prototypes
from zoo.storage.pretrained.gpt2 import read_architecture


@keras.saving.register_keras_serializable("zoo")
class Pool(layers.Layer):
    """Pools [batch, steps, size] states to [batch, size], given a mask of the unpadded steps.

    `how` is "mean", "max", "first" or "last".
    """

    def __init__(self, how: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.how = how

    def call(self, inputs: list[Any]) -> Any:
        states, mask = inputs[0], tf.cast(inputs[1], tf.float32)
        if self.how == "max":
            return tf.reduce_max(states - 1e9 * (1 - mask[:, :, None]), 1)
        lengths, position = tf.reduce_sum(mask, 1, keepdims=True), tf.cumsum(mask, 1)
        if self.how == "mean":
            weights = mask / lengths
        else:
            weights = mask * tf.cast(
                position == (1 if self.how == "first" else lengths), tf.float32
            )
        return tf.reduce_sum(states * weights[:, :, None], 1)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape[0][0], input_shape[0][2]


@keras.saving.register_keras_serializable("zoo")
class Standardize(layers.Layer):
    """Standardises features by their mean and standard deviation in the training data.

    One learning rate then suits every encoder.
    """

    def build(self, input_shape: Any) -> None:
        self.mean = self.add_weight(input_shape[-1:], "zeros", trainable=False, name="mean")
        self.spread = self.add_weight(input_shape[-1:], "ones", trainable=False, name="spread")

    def call(self, x: Any) -> Any:
        return (x - self.mean) / self.spread

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape


@keras.saving.register_keras_serializable("zoo")
class LogitCalibration(layers.Layer):
    """Scales and shifts logits [batch, classes]. Its one weight holds a `Calibrated`."""

    def build(self, input_shape: Any) -> None:
        initial = keras.initializers.Constant(Calibrated())
        self.values = self.add_weight((len(Calibrated()),), initial, trainable=False, name="values")

    def read(self) -> Calibrated:
        """Return the present values, as tensors."""
        return Calibrated(*tf.unstack(self.values))

    def call(self, logits: Any) -> Any:
        values = self.read()
        return logits * values.scale + values.offset

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape


def build_network(config: VibConfig, assets: Assets) -> keras.Model:
    """Build the network from `INPUTS` to [batch, classes] logits, or [batch, 1] for regression.

    Each input is [batch, steps], padded on the right.
    """
    inputs = {
        name: keras.Input((None,), dtype=dtype, name=name)
        for name, dtype in INPUTS.items()
        if name in input_names(assets)
    }
    features = _pooled_features(config, assets, inputs)
    x = layers.Dropout(config.dropout, name="dropout")(Standardize(name="standardize")(features))
    count = read_labels(assets).outputs if assets else 1 if config.regression else 2
    if config.has_prototypes:
        beta = config.beta if config.head == "vib" else None
        x = layers.UnitNormalization(name="normalize")(x)
        x = Prototypes(count, beta, name="output")(x)
    else:
        x = layers.Dense(count, name="output")(_mlp_head(config, x))
    if config.calibrate and not config.regression:
        x = LogitCalibration(name="calibration")(x)
    return keras.Model(inputs, x, name="vib")


def _mlp_head(config: VibConfig, x: Any) -> Any:
    """Add the paper's MLP and bottleneck, or as much of them as `head` asks for."""
    if config.head != "plain":
        widths = ((config.hidden_dim + x.shape[-1]) // 2, config.hidden_dim)
        for index, width in enumerate(widths):
            x = layers.Dense(width, config.activation, name=f"mlp_{index}")(x)
    if config.head == "vib":
        x = InformationBottleneck(config.ib_dim, beta=config.beta, name="bottleneck")(x)
    elif config.head == "deterministic":
        x = layers.Dense(config.ib_dim, name="bottleneck")(x)
    return x


def _pooled_features(config: VibConfig, assets: Assets, inputs: dict[str, Any]) -> Any:
    """Create the GPT-2 or BERT encoder, and return its pooled [batch, size] features."""
    encoder_spec = read_encoder_spec(assets)
    # In a causal model, only the last token has seen the whole text.
    stand_ins = {"auto": "mean", "pooler": "last" if encoder_spec.gpt2 else "first"}
    pool = Pool(stand_ins.get(config.pooling, config.pooling), name="pool")
    if encoder_spec.gpt2:
        tuning = {"tuning": config.tuning, "lora_rank": config.lora_rank}
        settings = encoder_spec.gpt2.model_copy(
            update={**tuning, "dropout": config.encoder_dropout}
        )
        backbone = Backbone.create(settings, read_architecture(settings, assets), blank=True)
        states = backbone.norm(backbone.connect(backbone.embedding(inputs["tokens"])))
        return pool([states, inputs["mask"]])
    assert encoder_spec.bert
    dense_options = tuning_options(config.tuning, config.lora_rank, pretrained=bool(assets))
    encoder = BertEncoder(
        encoder_spec.bert, config.encoder_dropout, dense_options, name="base_encoder"
    )
    states = encoder(list(inputs.values()))
    pooled = pool([states, inputs["mask"]])
    if config.pooling != "pooler" or not encoder_spec.bert.pooler:
        return pooled
    pooled = LoRADense(encoder_spec.bert.hidden_dim, name="base_pooler", **dense_options)(pooled)
    return layers.Activation("tanh", name="pooler_tanh")(pooled)


class ClassifierLayers(NamedTuple):
    """The network's encoder, head and output layer, for training and export to call separately."""

    encoder: keras.Model  # maps the inputs to the pooled features
    head: list[layers.Layer]  # ends with the layer that gives a text's embedding
    output: layers.Layer
    calibration: LogitCalibration | None

    @classmethod
    def of(cls, network: keras.Model) -> "ClassifierLayers":
        """Split a classifier's network into its parts, which share its weights."""
        first, output = network.get_layer("standardize"), network.get_layer("output")
        head = network.layers[network.layers.index(first) : network.layers.index(output)]
        encoder, last = keras.Model(network.input, first.input, name="encoder"), network.layers[-1]
        return cls(encoder, head, output, None if last is output else last)

    def embed(self, features: tf.Tensor) -> tf.Tensor:
        """Take pooled features through the head, to the mean of its bottleneck if it has one."""
        for layer in self.head:
            features = (layer.mean if isinstance(layer, InformationBottleneck) else layer)(features)
        return features

    def logits(self, embeddings: tf.Tensor) -> tf.Tensor:
        """Return the uncalibrated logits of `embeddings`, or a regressor's standardised values."""
        output = self.output
        return output.logits(embeddings) if isinstance(output, Prototypes) else output(embeddings)

    def distance(self, logits: tf.Tensor, multi_label: bool | None) -> tf.Tensor:
        """Return how far each row of uncalibrated logits is from every class: 0 is nearest.

        It is the cosine distance to the nearest prototype. Without prototypes, it is 0 if a class
        is certain, and 1 if none is likelier than chance or, of several labels, likely at all.
        """
        if isinstance(self.output, Prototypes):
            return 1 - tf.reduce_max(self.output.to_cosines(logits), 1)
        if multi_label:
            return 1 - tf.reduce_max(tf.sigmoid(logits), 1)
        return (1 - tf.reduce_max(tf.nn.softmax(logits), 1)) / (1 - 1 / logits.shape[1])

    def features(self, batch: Any, training: bool = False) -> tf.Tensor:
        """Run the encoder on a dictionary of input tensors, and return [batch, size] features."""
        return self.encoder({name: batch[name] for name in self.encoder.input}, training=training)
