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
    """Return `tag` and, for a network with parts of speech, `tag_pos`. Both take its inputs."""
    specs = {name: ArraySpec(each.dtype, each.shape) for name, each in network.input.items()}
    has_pos = isinstance(network.output, dict)
    without_pos = keras.Model(network.input, network.output["tags"]) if has_pos else network

    def tag(inputs: Arrays) -> Arrays:
        """Give [windows * steps, 2] probabilities of a boundary before and after a character."""
        return {"votes": _votes(without_pos(inputs, training=False))}

    def tag_pos(inputs: Arrays) -> Arrays:
        """Give the same, and the [windows * steps, tags] probabilities of the parts of speech."""
        logits = network(inputs, training=False)
        return {"votes": _votes(logits["tags"]), "pos": _probabilities(logits["pos"])}

    return {run.__name__: Function(run, specs) for run in ((tag, tag_pos) if has_pos else (tag,))}


def _probabilities(logits: tf.Tensor) -> tf.Tensor:
    return tf.nn.softmax(tf.reshape(logits, [-1, logits.shape[-1]]))


def _votes(logits: tf.Tensor) -> tf.Tensor:
    return _probabilities(logits) @ tf.constant(_BOUNDARIES)
