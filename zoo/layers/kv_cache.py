"""Reading a token at a time. The key-value cache holds only the tokens in use."""

import tensorflow as tf

from zoo.export.signatures import Tensors, graph_assert
from zoo.layers.gpt2 import Backbone


def pad_left(rows: tf.RaggedTensor) -> tf.Tensor:
    return rows[:, ::-1].to_tensor(-1)[:, ::-1]


def check_context_length(
    backbone: Backbone, padding_mask: tf.Tensor, options: Tensors
) -> tf.Operation:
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
    """The last step's hidden state, before the last norm, and the cache with the new steps in it.

    embedded: [rows, new steps, size], without positions. real: false for padding on the left.
    """
    steps, past = tf.shape(padding_mask)[1], None
    if state is not None:
        padding_mask = tf.concat([state["real"], padding_mask], 1)
        past = [(state[f"keys{i}"], state[f"values{i}"]) for i in range(len(backbone.blocks))]
    positions = tf.cumsum(tf.cast(padding_mask, tf.int32), axis=1, exclusive=True)[:, -steps:]
    # A finished row steps on beside its neighbours, perhaps past the context, and is ignored.
    positions = tf.minimum(positions, backbone.context_length - 1)
    embedded += backbone.embedding.embed_positions(positions)
    output = backbone.forward(embedded, padding_mask, past, last_only=True)
    cache = {"real": padding_mask}
    for index, (keys, values) in enumerate(output.caches):
        cache |= {f"keys{index}": keys, f"values{index}": values}
    return output.states[-1][:, -1:], cache
