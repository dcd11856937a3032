"""Incremental decoding with a key-value cache, which holds only the tokens in use."""

import tensorflow as tf

from zoo.export.signatures import Tensors, graph_assert
from zoo.layers.gpt2 import Backbone


def pad_left(rows: tf.RaggedTensor) -> tf.Tensor:
    """Convert ragged ids to a dense [rows, steps] tensor, padded on the left with -1."""
    return rows[:, ::-1].to_tensor(-1)[:, ::-1]


def check_context_length(
    backbone: Backbone, padding_mask: tf.Tensor, options: Tensors
) -> tf.Operation:
    """Return an assertion that every prompt plus its `max_new_tokens` fits the context."""
    new_tokens = options["max_new_tokens"]
    lengths = tf.math.count_nonzero(padding_mask, 1, dtype=tf.int32)
    worst = tf.argmax(tf.pad(lengths + new_tokens, [[0, 1]]))
    numbers = [tf.strings.as_string(tf.pad(x, [[0, 1]])[worst]) for x in (lengths, new_tokens)]
    return graph_assert(
        lengths + new_tokens <= backbone.context_length,
        "A prompt of "
        + numbers[0]
        + " tokens and max_new_tokens="
        + numbers[1]
        + f" do not fit the context of {backbone.context_length} tokens. "
        "Shorten the prompt, or lower max_new_tokens.",
    )


def forward_with_cache(
    backbone: Backbone, embedded: tf.Tensor, padding_mask: tf.Tensor, state: Tensors | None = None
) -> tuple[tf.Tensor, Tensors]:
    """Run the backbone on new steps, and return the last hidden state and the extended cache.

    The hidden state is [rows, 1, size], before the last norm.

    Args:
        embedded: [rows, new steps, size] embeddings, without positions.
        padding_mask: [rows, new steps], false for padding on the left.
        state: The cache that the previous call returned, or None for a prompt.
    """
    steps, past = tf.shape(padding_mask)[1], None
    if state is not None:
        padding_mask = tf.concat([state["real"], padding_mask], 1)
        past = [(state[f"keys{i}"], state[f"values{i}"]) for i in range(len(backbone.blocks))]
    positions = tf.cumsum(tf.cast(padding_mask, tf.int32), axis=1, exclusive=True)[:, -steps:]
    # A finished row keeps stepping with its batch, perhaps past the context, and is ignored.
    positions = tf.minimum(positions, backbone.context_length - 1)
    embedded += backbone.embedding.embed_positions(positions)
    output = backbone.forward(embedded, padding_mask, past, last_only=True)
    cache = {"real": padding_mask}
    for index, (keys, values) in enumerate(output.caches):
        cache |= {f"keys{index}": keys, f"values{index}": values}
    return output.states[-1][:, -1:], cache
