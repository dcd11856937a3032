"""The segmenter's arithmetic: from the features of windows to votes on word boundaries."""

import keras
import tensorflow as tf

from zoo.family import Assets
from zoo.models.segmenter.config import SegmenterConfig
from zoo.runtime.backend import Arrays, ArraySpec, Function

# For each of the tags B, I, E and S: whether a boundary lies before it, and after it.
_BOUNDARIES = [[1.0, 0.0], [0.0, 0.0], [0.0, 1.0], [1.0, 1.0]]


def build_functions(
    config: SegmenterConfig, assets: Assets, network: keras.Model
) -> dict[str, Function]:
    """Return `tag`, which takes the network's inputs."""

    def tag(inputs: Arrays) -> Arrays:
        """Give [windows * steps, 2] probabilities of a boundary before and after a character."""
        logits = tf.reshape(network(inputs, training=False), [-1, len(_BOUNDARIES)])
        return {"votes": tf.nn.softmax(logits) @ tf.constant(_BOUNDARIES)}

    specs = {name: ArraySpec(each.dtype, each.shape) for name, each in network.input.items()}
    return {"tag": Function(tag, specs)}
