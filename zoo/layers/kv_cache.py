"""Incremental decoding with a key-value cache, which holds only the tokens in use."""

import tensorflow as tf

from zoo.layers.gpt2 import Backbone
from zoo.runtime.backend import Arrays


def forward_with_cache(
    backbone: Backbone, embedded: tf.Tensor, padding_mask: tf.Tensor, cache: Arrays
) -> tuple[tf.Tensor, Arrays]:
    """Run the backbone on new steps, and return the last hidden state and the extended cache.

    The hidden state is [rows, 1, size], before the last norm.

    Args:
        embedded: [rows, new steps, size] embeddings, without positions.
        padding_mask: [rows, new steps], false for padding on the left.
        cache: The arrays of `zoo.decoding.cache.cache_specs`. Before a prompt, they have no steps.
    """
    steps, past = tf.shape(padding_mask)[1], None
    if cache["real"].shape[1] != 0:  # TensorFlow reads a prompt faster if it knows of no cache
        padding_mask = tf.concat([cache["real"], padding_mask], 1)
        past = [(cache[f"keys{i}"], cache[f"values{i}"]) for i in range(len(backbone.blocks))]
    positions = tf.cumsum(tf.cast(padding_mask, tf.int32), axis=1, exclusive=True)[:, -steps:]
    # A finished row keeps stepping with its batch, perhaps past the context, and is ignored.
    positions = tf.minimum(positions, backbone.context_length - 1)
    embedded += backbone.embedding.embed_positions(positions)
    output = backbone.forward(embedded, padding_mask, past, last_only=True)
    extended = {"real": padding_mask}
    for index, (keys, values) in enumerate(output.caches):
        extended |= {f"keys{index}": keys, f"values{index}": values}
    return output.states[-1][:, -1:], extended
