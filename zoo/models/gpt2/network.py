"""The language model's network."""

import keras

from zoo.family import Assets
from zoo.layers.gpt2 import Backbone, TiedLogits
from zoo.models.backbone import BackboneConfig


def build_network(config: BackboneConfig, assets: Assets) -> keras.Model:
    """Build the network from token ids, [batch, steps], to logits, [batch, steps, vocabulary]."""
    backbone = Backbone.from_assets(config, assets)
    tokens = keras.Input((None,), dtype="int32", name="tokens")
    hidden = backbone.norm(backbone.connect(backbone.embedding(tokens)))
    return keras.Model(tokens, TiedLogits(backbone.embedding, name="logits")(hidden), name="gpt2")
