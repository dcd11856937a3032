"""BERT's transformer: embeddings and post-norm blocks. RoBERTa and DistilBERT have the same.

MPNet adds a bias to the attention scores, which depends on the distance between two tokens.
"""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from zoo.layers.fusion import MICROSOFT, FusedOp, converting, fused
from zoo.layers.lora import LoRADense, normal_initializer
from zoo.layers.normalization import normalize
from zoo.runtime.tensorflow_ops import true_indices
from zoo.storage.pretrained.bert import Architecture

# The count of a batch's tokens is rounded up to this, because each new size costs a new kernel.
ROUND_TO = 16
FARTHEST_BUCKET = 128  # MPNet gives all longer distances the same bias


def tuning_options(tuning: str, rank: int, *, pretrained: bool) -> dict[str, Any]:
    """Return the options of the encoder's dense layers for "lora", "full" or "frozen" tuning."""
    return {
        "rank": rank if tuning == "lora" else 0,
        "frozen": tuning != "full",
        "stddev": 0.0 if pretrained else 0.02,
    }


class EncoderBlock(layers.Layer):
    """A post-norm transformer block: self-attention, then an MLP, each with a residual.

    `dense_options` are the `rank`, `frozen` and `stddev` of every `LoRADense`.
    """

    def __init__(
        self,
        architecture: Architecture,
        dropout: float,
        dense_options: dict[str, Any],
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.sizes = architecture.hidden_dim, architecture.inner_dim
        norm_options = {"epsilon": architecture.epsilon, "trainable": not dense_options["frozen"]}
        self.qkv = LoRADense(3 * architecture.hidden_dim, name="qkv", **dense_options)
        self.attention_output = LoRADense(
            architecture.hidden_dim, name="attention_output", **dense_options
        )
        self.attention_norm = layers.LayerNormalization(name="attention_norm", **norm_options)
        self.mlp_input = LoRADense(architecture.inner_dim, name="mlp_input", **dense_options)
        self.mlp_output = LoRADense(architecture.hidden_dim, name="mlp_output", **dense_options)
        self.mlp_norm = layers.LayerNormalization(name="mlp_norm", **norm_options)
        self.dropout = layers.Dropout(dropout, name="dropout")

    def build(self, input_shape: Any) -> None:
        for name in ("qkv", "attention_output", "attention_norm", "mlp_input", "mlp_norm"):
            getattr(self, name).build(input_shape)
        self.mlp_output.build((None, self.sizes[1]))

    def run(self, x: tf.Tensor, attend: Callable[[Any], tf.Tensor], training: bool) -> tf.Tensor:
        """Apply the block to a batch's packed tokens, [tokens, size], and return the same shape.

        `attend` maps their queries, keys and values, [tokens, 3 * size], to the attention output.
        """
        attended = attend(self.qkv(x))
        attended = self.dropout(self.attention_output(attended), training=training)
        x = normalize(self.attention_norm, x + attended)
        inner = fused(FusedOp("Gelu", domain=MICROSOFT), tf.nn.gelu, self.mlp_input(x))
        return normalize(self.mlp_norm, x + self.dropout(self.mlp_output(inner), training=training))


@keras.saving.register_keras_serializable("zoo")
class BertEncoder(layers.Layer):
    """Encodes tokens, segments and a mask, each [batch, steps], as [batch, steps, size].

    Only attention works on padded rows. Everything else runs on the unpadded tokens, packed into
    one list, so a batch can mix short texts with longer ones at little cost.

    Args:
        shape: The sizes of the architecture.
        dropout: The dropout rate.
        tuned: The `rank`, `frozen` and `stddev` of every `LoRADense`. The embeddings and norms
            follow them too.
    """

    def __init__(
        self, shape: Architecture, dropout: float, tuned: dict[str, Any], **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        shape = Architecture(*shape)  # a .keras file gives it back as a plain sequence
        self.heads, self.size, self.buckets = shape.heads, shape.hidden_dim, shape.relative_buckets
        self.rows = {
            "tokens": shape.vocabulary,
            "positions": shape.context_length,
            "segments": shape.segments,
        }
        self.table_options = {
            "initializer": normal_initializer(tuned["stddev"]),
            "trainable": not tuned["frozen"],
        }
        self.norm = layers.LayerNormalization(
            epsilon=shape.epsilon, trainable=not tuned["frozen"], name="norm"
        )
        self.dropout = layers.Dropout(dropout, name="dropout")
        self.blocks = [
            EncoderBlock(shape, dropout, tuned, name=f"block_{i}") for i in range(shape.layers)
        ]

    def build(self, input_shape: Any) -> None:
        self.tables = {
            name: self.add_weight((rows, self.size), name=name, **self.table_options)
            for name, rows in self.rows.items()
            if rows
        }
        if self.buckets and self.blocks:
            self.relative_bias = self.add_weight(
                (self.buckets, self.heads), name="relative_bias", **self.table_options
            )
        for layer in (self.norm, *self.blocks):
            layer.build((None, self.size))

    def call(self, inputs: list[Any], training: bool = False) -> Any:
        tokens, segments, mask = inputs
        rows, steps = tf.shape(mask)[0], tf.shape(mask)[1]
        flat_mask = tf.reshape(mask, [-1])
        token_indices = true_indices(flat_mask)
        if not converting():  # oneDNN builds a kernel for each new size
            token_indices = tf.pad(token_indices, [[0, -tf.size(token_indices) % ROUND_TO]])
        packed_indices = tf.reshape(
            tf.maximum(tf.cumsum(tf.cast(flat_mask, tf.int32)) - 1, 0), [rows, steps]
        )
        biases = [self._relative_bias(steps)] if self.buckets and self.blocks else []

        def attend(qkv: tf.Tensor) -> tf.Tensor:
            if converting():
                attended = _attend_as_onnx_operator(qkv, packed_indices, mask, self.heads, *biases)
            else:
                attended = _attend(tf.gather(qkv, packed_indices), mask, self.heads, *biases)
            return tf.gather(tf.reshape(attended, [-1, self.size]), token_indices)

        ids = {
            "tokens": tf.gather(tf.reshape(tokens, [-1]), token_indices),
            "positions": token_indices % tf.maximum(steps, 1),
            "segments": tf.gather(tf.reshape(segments, [-1]), token_indices)
            % max(self.rows["segments"], 1),
        }
        # Gather from a tensor: once gathered from, a variable is copied by every later read.
        x = tf.add_n([tf.gather(tf.identity(t.value), ids[k]) for k, t in self.tables.items()])
        x = self.dropout(normalize(self.norm, x), training=training)
        for block in self.blocks:
            x = block.run(x, attend, training)
        return tf.gather(x, packed_indices)

    def _relative_bias(self, steps: tf.Tensor) -> tf.Tensor:
        """Return what is added to the score of each query and key: [1, heads, steps, steps]."""
        longest, positions = self.rows["positions"], tf.range(steps)
        buckets = _distance_buckets(np.arange(-longest, longest), self.buckets)
        by_distance = tf.gather(tf.transpose(self.relative_bias), buckets, axis=1)
        return tf.gather(by_distance, positions[None] - positions[:, None] + longest, axis=1)[None]

    def compute_output_shape(self, input_shape: Any) -> Any:
        return (*input_shape[0], self.size)


def _distance_buckets(distances: np.ndarray, count: int) -> np.ndarray:
    """Give each signed distance from a query to a key one of `count` buckets, as T5 does.

    Each direction has half of them. Near distances have one each, and far ones share by logarithm.
    """
    exact, size = count // 4, np.abs(distances)
    far = np.log2(np.maximum(size, 1) / exact) / np.log2(FARTHEST_BUCKET / exact)
    shared = np.minimum(exact + (far * exact).astype(int), 2 * exact - 1)
    return (np.where(size < exact, size, shared) + 2 * exact * (distances > 0)).astype(np.int32)


def _attend(qkv: tf.Tensor, mask: tf.Tensor, heads: int, *biases: tf.Tensor) -> tf.Tensor:
    """Take [rows, steps, 3 * size] queries, keys and values to the [rows, steps, size] output."""
    rows, steps, size = tf.shape(mask)[0], tf.shape(mask)[1], qkv.shape[-1] // 3
    qkv = tf.reshape(qkv, [rows, steps, 3, heads, size // heads])
    queries, keys, values = tf.unstack(tf.transpose(qkv, [2, 0, 3, 1, 4]))
    scores = tf.matmul(queries * (size // heads) ** -0.5, keys, transpose_b=True)
    weights = tf.nn.softmax(sum(biases, scores + tf.where(mask, 0.0, -1e9)[:, None, None]))
    return tf.reshape(tf.transpose(tf.matmul(weights, values), [0, 2, 1, 3]), [rows, steps, size])


def _attend_as_onnx_operator(
    qkv: tf.Tensor, indices: tf.Tensor, mask: tf.Tensor, heads: int, *biases: tf.Tensor
) -> tf.Tensor:
    """Compute `_attend` on the packed tokens at `indices`, with the inputs of ONNX's operator."""

    def attention(queries: Any, keys: Any, values: Any, bias: Any, mask: Any, *rest: Any) -> Any:
        return _attend(tf.concat([queries, keys, values], 2) + bias, mask > 0, heads, *rest)

    parts = [tf.gather(part, indices) for part in tf.split(qkv, 3, 1)]
    operator = FusedOp("MultiHeadAttention", {"num_heads": heads}, MICROSOFT)
    no_bias = tf.zeros(qkv.shape[-1])
    return fused(operator, attention, *parts, no_bias, tf.cast(mask, tf.int32), *biases)
