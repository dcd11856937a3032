"""GPT-2's transformer: embeddings, pre-norm blocks and a last norm. TurnGPT stands on it too."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from keras import layers

from zoo.errors import ZooError
from zoo.export.cores import run_core
from zoo.family import Assets
from zoo.layers.lora import LoRADense, normal_initializer
from zoo.layers.tied import TiedToEmbedding
from zoo.models.backbone import BackboneConfig
from zoo.storage.pretrained.gpt2 import Architecture, read_architecture

KeyValueCache = tuple[
    tf.Tensor, tf.Tensor
]  # a block's keys and values, each [rows, heads, steps, size]


def _norm(name: str, frozen: bool) -> layers.Layer:
    return layers.LayerNormalization(epsilon=1e-5, trainable=not frozen, name=name)


def _gelu(x: tf.Tensor) -> tf.Tensor:
    """The tanh form, as a sigmoid: tf.nn.gelu takes a power, which is slow on a CPU."""
    return x * tf.sigmoid(x * (1.5957691216 + 0.0713548163 * tf.square(x)))


@keras.saving.register_keras_serializable("zoo")
class TokenAndPositionEmbedding(layers.Layer):
    """Token plus position. `logits` scores tokens by the same table."""

    def __init__(self, tokens: int, positions: int, size: int, stddev: float, **kwargs: Any):
        super().__init__(**kwargs)
        self.sizes, self.stddev = (tokens, positions, size), stddev

    def build(self, input_shape: Any) -> None:
        tokens, positions, size = self.sizes
        self.tokens = self.add_weight(
            (tokens, size), normal_initializer(self.stddev), name="tokens"
        )
        self.positions = self.add_weight(
            (positions, size), normal_initializer(self.stddev), name="positions"
        )

    def call(self, tokens: Any) -> Any:
        return self.embed_tokens(tokens) + self.embed_positions(tf.range(tf.shape(tokens)[1]))

    def compute_output_shape(self, input_shape: Any) -> Any:
        return (*input_shape, self.sizes[2])

    @property
    def table(self) -> tf.Tensor:
        # A tensor: once gathered from, a variable is copied whole by every later read.
        return tf.identity(self.tokens.value)

    def embed_tokens(self, tokens: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.table, tokens)

    def embed_positions(self, positions: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.positions.value, positions)

    def logits(self, hidden: tf.Tensor) -> tf.Tensor:
        return tf.matmul(hidden, self.table, transpose_b=True)


@keras.saving.register_keras_serializable("zoo")
class TiedLogits(TiedToEmbedding):
    """Takes hidden states, [..., size], to each token's logit by the embedding's own table."""

    def call(self, hidden: Any) -> Any:
        return self.tied.logits(hidden)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return (*input_shape[:-1], self.tied.sizes[0])


@keras.saving.register_keras_serializable("zoo")
class DecoderBlock(layers.Layer):
    """Causal self-attention, then an MLP, each added to what it read."""

    def __init__(
        self,
        size: int,
        heads: int,
        *,
        dropout: float,
        stddev: float,
        depth: int,
        rank: int,
        frozen: bool,
        **kwargs: Any,
    ) -> None:
        tuned: dict[str, Any] = {"rank": rank, "frozen": frozen}
        super().__init__(**kwargs)
        self.size, self.heads = size, heads
        residual = stddev / (2 * depth) ** 0.5  # so that the sum of all branches keeps its scale
        self.attention_norm = _norm("attention_norm", tuned["frozen"])
        self.qkv = LoRADense(3 * size, stddev=stddev, name="qkv", **tuned)
        self.attention_output = LoRADense(size, stddev=residual, name="attention_output", **tuned)
        self.mlp_norm = _norm("mlp_norm", tuned["frozen"])
        self.mlp_input = LoRADense(4 * size, stddev=stddev, name="mlp_input", **tuned)
        self.mlp_output = LoRADense(size, stddev=residual, name="mlp_output", **tuned)
        self.dropout = layers.Dropout(dropout, name="dropout")

    def build(self, input_shape: Any) -> None:
        for name in ("attention_norm", "qkv", "attention_output", "mlp_norm", "mlp_input"):
            getattr(self, name).build(input_shape)
        self.mlp_output.build((*input_shape[:-1], 4 * self.size))

    def call(self, x: Any, training: bool = False) -> Any:
        return self.run(x, _causal_bias(tf.shape(x)[1]), training=training)[0]

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

    def run(
        self,
        x: tf.Tensor,
        bias: tf.Tensor,
        past: KeyValueCache | None = None,
        *,
        last_only: bool = False,
        training: bool = False,
    ) -> tuple[tf.Tensor, KeyValueCache, tf.Tensor]:
        """[rows, steps, size] to the same, the memory with these steps, and the attention."""
        rows, width = tf.shape(x)[0], self.size // self.heads
        qkv = run_core(f"{self.name}_project", self._project, _flat(x))
        qkv = tf.reshape(qkv, [rows, tf.shape(x)[1], 3, self.heads, width])
        queries, keys, values = tf.unstack(tf.transpose(qkv, [2, 0, 3, 1, 4]))
        if past is not None:
            keys, values = tf.concat([past[0], keys], 2), tf.concat([past[1], values], 2)
        if last_only:
            x, queries, bias = x[:, -1:], queries[:, :, -1:], bias[:, :, -1:]
        attend = _attend if past is None else _attend_in_a_step
        read, attention = attend(queries * width**-0.5, keys, values, bias)
        read = tf.reshape(tf.transpose(read, [0, 2, 1, 3]), [-1, self.size])
        mix = functools.partial(self._mix, training=training)
        fused = functools.partial(mix, gelu=functools.partial(tf.nn.gelu, approximate=True))
        mixed = run_core(f"{self.name}_mix", mix, _flat(x), read, for_int8=fused)
        return tf.reshape(mixed, [rows, tf.shape(x)[1], self.size]), (keys, values), attention

    def _project(self, x: tf.Tensor) -> tf.Tensor:
        return self.qkv(self.attention_norm(x))

    def _mix(self, x: tf.Tensor, read: tf.Tensor, training: bool, gelu: Any = _gelu) -> tf.Tensor:
        x += self.dropout(self.attention_output(read), training=training)
        inner = gelu(self.mlp_input(self.mlp_norm(x)))
        return x + self.dropout(self.mlp_output(inner), training=training)


def _attend(queries: Any, keys: Any, values: Any, bias: Any) -> tuple[tf.Tensor, tf.Tensor]:
    attention = tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True) + bias)
    return tf.matmul(attention, values), attention


def _attend_in_a_step(queries: Any, keys: Any, values: Any, bias: Any) -> tuple[Any, Any]:
    """The same, in ops that oneDNN leaves alone: it would build a kernel for each new length."""
    product = functools.partial(tf.raw_ops.BatchMatMulV3, Tout=tf.float32)
    attention = tf.exp(tf.nn.log_softmax(product(x=queries, y=keys, adj_y=True) + bias))
    return product(x=attention, y=values), attention


def _flat(x: tf.Tensor) -> tf.Tensor:
    return tf.reshape(x, [-1, x.shape[-1]])


def _causal_bias(steps: tf.Tensor, padding_mask: tf.Tensor | None = None) -> tf.Tensor:
    """[rows or 1, 1, steps, keys]: what hides later tokens, and padding, from each new step."""
    keys = steps if padding_mask is None else tf.shape(padding_mask)[1]
    seen = (tf.range(keys) <= tf.range(keys - steps, keys)[:, None])[None, None]
    return tf.where(seen if padding_mask is None else seen & padding_mask[:, None, None], 0.0, -1e9)


class BackboneOutput(NamedTuple):
    states: list[tf.Tensor]  # the embeddings, then each block's output, before the last norm
    caches: list[KeyValueCache]
    attention: list[tf.Tensor]  # each [rows, heads, steps, keys]


class Backbone:
    """The transformer's layers, found by their names among a network's."""

    def __init__(self, found: Iterable[layers.Layer]) -> None:
        named = {layer.name: layer for layer in found}
        self.embedding: TokenAndPositionEmbedding = named["base_embedding"]
        self.dropout, self.norm = named["base_dropout"], named["base_norm"]
        self.blocks = [layer for layer in named.values() if isinstance(layer, DecoderBlock)]
        _, self.context_length, self.size = self.embedding.sizes

    @classmethod
    def create(cls, config: BackboneConfig, shape: Architecture, *, blank: bool) -> "Backbone":
        """`blank` leaves the base's weights at zero, for a checkpoint to fill."""
        frozen, stddev = config.tuning != "full", 0.0 if blank else 0.02
        rank = config.lora_rank if config.tuning == "lora" else 0
        sizes = (shape.vocabulary, shape.context_length, shape.hidden_dim)
        blocks = [
            DecoderBlock(
                shape.hidden_dim,
                shape.heads,
                dropout=config.dropout,
                stddev=stddev,
                depth=shape.layers,
                rank=rank,
                frozen=frozen,
                name=f"base_block_{index}",
            )
            for index in range(shape.layers)
        ]
        embedding = TokenAndPositionEmbedding(
            *sizes, stddev, trainable=not frozen, name="base_embedding"
        )
        dropout = layers.Dropout(config.dropout, name="base_dropout")
        return cls([embedding, dropout, *blocks, _norm("base_norm", frozen)])

    @classmethod
    def from_assets(cls, config: BackboneConfig, assets: Assets) -> "Backbone":
        """Create the layers in the sizes that a model's assets record."""
        blank = bool(assets) and config.pretrained
        return cls.create(config, read_architecture(config, assets), blank=blank)

    def logits(self, hidden: tf.Tensor) -> tf.Tensor:
        """[n, size] states, before the last norm, to each token's score."""
        return run_core(
            "logits", lambda x: self.embedding.logits(self.norm(x)), hidden, for_int8=self._folded
        )

    def _folded(self, hidden: tf.Tensor) -> tf.Tensor:
        """With the norm's gains in the table, and what all its rows share kept out of it.

        The gains make a few units a hundred times the others, and the shared part is large in the
        same units. Either would take up most of int8's range.
        """
        with tf.init_scope():
            table = self.embedding.table
            scaled, bias = table * self.norm.gamma, tf.linalg.matvec(table, self.norm.beta)
            scaled, bias = scaled.numpy(), bias.numpy()
        shared = scaled.mean(0)
        mean, variance = tf.nn.moments(hidden, 1, keepdims=True)
        plain = (hidden - mean) * tf.math.rsqrt(variance + self.norm.epsilon)
        own = tf.matmul(plain, scaled - shared, transpose_b=True) + bias
        return own + tf.reduce_sum(plain * shared, 1, keepdims=True)

    def connect(self, embedded: Any) -> Any:
        """The blocks in a functional model. Any padding must be on the right."""
        x = self.dropout(embedded)
        for block in self.blocks:
            x = block(x)
        return x

    def forward(
        self,
        embedded: tf.Tensor,
        padding_mask: tf.Tensor | None = None,
        past: Sequence[KeyValueCache] | None = None,
        *,
        last_only: bool = False,
        training: bool = False,
    ) -> BackboneOutput:
        """Run the blocks on [rows, steps, size], after `past` if there is one.

        real: [rows, past and new steps], false for padding. Padding on the right needs none.
        last_only: the last block computes the last step alone.
        """
        bias = _causal_bias(tf.shape(embedded)[1], padding_mask)
        output = BackboneOutput([self.dropout(embedded, training=training)], [], [])
        for index, block in enumerate(self.blocks):
            outputs = block.run(
                output.states[-1],
                bias,
                past[index] if past else None,
                last_only=last_only and block is self.blocks[-1],
                training=training,
            )
            for collected, value in zip(output, outputs, strict=True):
                collected.append(value)
        return output


def check_fits(ids: tf.Tensor, context_length: int) -> tf.Tensor:
    """Return [rows, steps] token ids, unless they are more than the network has positions for."""
    if ids.shape[1] > context_length:
        raise ZooError(
            f"An input has {ids.shape[1]} tokens, and the context holds {context_length}."
        )
    return ids
