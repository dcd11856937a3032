"""The language model's network."""

import keras

from zoo.family import Assets
from zoo.models.gpt2.backbone import Backbone, Logits
from zoo.models.gpt2.checkpoint import read_shape
from zoo.models.gpt2.config import BackboneConfig


def new_backbone(config: BackboneConfig, assets: Assets) -> Backbone:
    blank = bool(assets) and config.pretrained
    return Backbone.create(config, read_shape(config, assets), blank=blank)


def build_network(config: BackboneConfig, assets: Assets) -> keras.Model:
    """Token ids, [batch, steps], to each next token's logits, [batch, steps, vocabulary]."""
    backbone = new_backbone(config, assets)
    tokens = keras.Input((None,), dtype="int32", name="tokens")
    hidden = backbone.norm(backbone.wire(backbone.embedding(tokens)))
    return keras.Model(tokens, Logits(backbone.embedding, name="logits")(hidden), name="gpt2")
