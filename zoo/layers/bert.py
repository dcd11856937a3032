"""BERT's transformer: embeddings and post-norm blocks. RoBERTa and DistilBERT have the same."""

import functools
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from keras import layers

from zoo.export.cores import run_core
from zoo.layers.lora import LoRADense, normal_initializer
from zoo.storage.pretrained.bert import Architecture
from zoo.tokenizers.lookup import true_indices

# The count of a batch's tokens is rounded up to this, because each new size costs a new kernel.
ROUND_TO = 16


class EncoderBlock(layers.Layer):
    def __init__(
        self, shape: Architecture, dropout: float, tuned: dict[str, Any], **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.sizes = shape.hidden_dim, shape.inner_dim
        norm = {"epsilon": shape.epsilon, "trainable": not tuned["frozen"]}
        self.qkv = LoRADense(3 * shape.hidden_dim, name="qkv", **tuned)
        self.attention_output = LoRADense(shape.hidden_dim, name="attention_output", **tuned)
        self.attention_norm = layers.LayerNormalization(name="attention_norm", **norm)
        self.mlp_input = LoRADense(shape.inner_dim, name="mlp_input", **tuned)
        self.mlp_output = LoRADense(shape.hidden_dim, name="mlp_output", **tuned)
        self.mlp_norm = layers.LayerNormalization(name="mlp_norm", **norm)
        self.dropout = layers.Dropout(dropout, name="dropout")

    def build(self, input_shape: Any) -> None:
        for name in ("qkv", "attention_output", "attention_norm", "mlp_input", "mlp_norm"):
            getattr(self, name).build(input_shape)
        self.mlp_output.build((None, self.sizes[1]))

    def run(self, x: tf.Tensor, attend: Callable[[Any], tf.Tensor], training: bool) -> tf.Tensor:
        """[tokens, size] to the same."""
        read = attend(run_core(f"{self.name}_project", self.qkv, x))
        return run_core(
            f"{self.name}_mix", functools.partial(self._mix, training=training), x, read
        )

    def _mix(self, x: tf.Tensor, read: tf.Tensor, training: bool) -> tf.Tensor:
        x = self.attention_norm(x + self.dropout(self.attention_output(read), training=training))
        inner = tf.nn.gelu(self.mlp_input(x))
        return self.mlp_norm(x + self.dropout(self.mlp_output(inner), training=training))


@keras.saving.register_keras_serializable("zoo")
class BertEncoder(layers.Layer):
    """Tokens, segments and a mask, each [batch, steps], to [batch, steps, size].

    Only attention sees the rows apart. All else runs on the real tokens in one list, so a batch can
    mix short texts with longer ones.
    """

    def __init__(
        self, shape: Architecture, dropout: float, tuned: dict[str, Any], **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        shape = Architecture(*shape)  # a .keras file gives it back as a plain sequence
        self.heads, self.size = shape.heads, shape.hidden_dim
        self.rows = {
            "tokens": shape.vocabulary,
            "positions": shape.context_length,
            "segments": shape.segments,
        }
        self.first = {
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
            name: self.add_weight((rows, self.size), name=name, **self.first)
            for name, rows in self.rows.items()
            if rows
        }
        for layer in (self.norm, *self.blocks):
            layer.build((None, self.size))

    def call(self, inputs: list[Any], training: bool = False) -> Any:
        tokens, segments, mask = inputs
        rows, steps, width = tf.shape(mask)[0], tf.shape(mask)[1], self.size // self.heads
        real = tf.reshape(mask, [-1])
        places = true_indices(real)
        places = tf.pad(places, [[0, -tf.size(places) % ROUND_TO]])
        slots = tf.reshape(tf.maximum(tf.cumsum(tf.cast(real, tf.int32)) - 1, 0), [rows, steps])
        bias = tf.where(mask, 0.0, -1e9)[:, None, None]

        def attend(qkv: tf.Tensor) -> tf.Tensor:
            qkv = tf.reshape(tf.gather(qkv, slots), [rows, steps, 3, self.heads, width])
            queries, keys, values = tf.unstack(tf.transpose(qkv, [2, 0, 3, 1, 4]))
            scores = tf.matmul(queries * width**-0.5, keys, transpose_b=True) + bias
            read = tf.transpose(tf.matmul(tf.nn.softmax(scores), values), [0, 2, 1, 3])
            return tf.gather(tf.reshape(read, [-1, self.size]), places)

        ids = {
            "tokens": tf.gather(tf.reshape(tokens, [-1]), places),
            "positions": places % tf.maximum(steps, 1),
            "segments": tf.gather(tf.reshape(segments, [-1]), places)
            % max(self.rows["segments"], 1),
        }
        # A tensor: once gathered from, a variable is copied whole by every later read.
        x = tf.add_n([tf.gather(tf.identity(t.value), ids[k]) for k, t in self.tables.items()])
        x = self.dropout(self.norm(x), training=training)
        for block in self.blocks:
            x = block.run(x, attend, training)
        return tf.gather(x, slots)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return (*input_shape[0], self.size)
