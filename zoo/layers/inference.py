"""Making a trained network ready to be exported."""

import keras

from zoo.layers.lora import merge_adapters
from zoo.layers.traversal import sublayers


def prepare_for_inference(network: keras.Model) -> list[keras.Variable]:
    """Merge the network's adapters, turn off what only training needs, and return its weights."""
    for layer in sublayers(network):
        if hasattr(layer, "use_cudnn"):  # traced on a GPU machine, it would not run on a CPU
            layer.use_cudnn = False
        if isinstance(layer, keras.layers.LSTMCell):  # it would draw its masks, only to ignore them
            layer.recurrent_dropout = 0.0
    return merge_adapters(network)
