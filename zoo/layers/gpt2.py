"""GPT-2's transformer: embeddings, pre-norm blocks and a last norm. TurnGPT uses it too."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from keras import layers

from zoo.family import Assets
from zoo.layers.fusion import MICROSOFT, FusedOp, converting, fused
from zoo.layers.lora import LoRADense, normal_initializer
from zoo.layers.normalization import normalize
from zoo.layers.tied import TiedToEmbedding
from zoo.models.backbone import BackboneConfig
from zoo.storage.pretrained.gpt2 import Architecture, read_architecture

# One block's keys and values, each [rows, heads, steps, size / heads].
KeyValueCache = tuple[tf.Tensor, tf.Tensor]


def _layer_norm(name: str, frozen: bool) -> layers.Layer:
    return layers.LayerNormalization(epsilon=1e-5, trainable=not frozen, name=name)


def _gelu(x: tf.Tensor) -> tf.Tensor:
    """Compute GELU's tanh approximation as a sigmoid. tf.nn.gelu's power is slow on a CPU."""
    return x * tf.sigmoid(x * (1.5957691216 + 0.0713548163 * tf.square(x)))


@keras.saving.register_keras_serializable("zoo")
class TokenAndPositionEmbedding(layers.Layer):
    """Embeds [batch, steps] ids as token plus position vectors, [batch, steps, size].

    `tokens` and `positions` are the two tables' row counts, and `stddev` is their initial scale.
    """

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
        """Return the token embeddings, [vocabulary, size], as a tensor."""
        # Once it has been gathered from, a variable is copied whole by every later read.
        return tf.identity(self.tokens.value)

    def embed_tokens(self, tokens: tf.Tensor) -> tf.Tensor:
        """Look up the vectors of token ids, without adding positions."""
        return tf.gather(self.table, tokens)

    def embed_positions(self, positions: tf.Tensor) -> tf.Tensor:
        """Look up the vectors of position indices."""
        return tf.gather(self.positions.value, positions)

    def logits(self, hidden: tf.Tensor) -> tf.Tensor:
        """Project [..., size] hidden states onto the token table, giving [..., vocabulary]."""
        product = functools.partial(tf.matmul, transpose_b=True)
        if hidden.shape.rank != 2:
            return product(hidden, self.table)
        return fused(FusedOp("Gemm", {"transB": 1}), product, hidden, self.table)


@keras.saving.register_keras_serializable("zoo")
class TiedLogits(TiedToEmbedding):
    """Takes hidden states, [..., size], to each token's logit by the embedding's own table."""

    def call(self, hidden: Any) -> Any:
        return self.tied.logits(hidden)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return (*input_shape[:-1], self.tied.sizes[0])


@keras.saving.register_keras_serializable("zoo")
class DecoderBlock(layers.Layer):
    """A pre-norm transformer block: causal self-attention, then an MLP, each with a residual.

    `depth` is the number of blocks in the network, which scales the initial weights. `rank`,
    `frozen` and `stddev` are those of `LoRADense`.
    """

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
        dense_options: dict[str, Any] = {"rank": rank, "frozen": frozen}
        super().__init__(**kwargs)
        self.size, self.heads = size, heads
        # The sum of all the residual branches then keeps its scale.
        residual_stddev = stddev / (2 * depth) ** 0.5
        self.attention_norm = _layer_norm("attention_norm", frozen)
        self.qkv = LoRADense(3 * size, stddev=stddev, name="qkv", **dense_options)
        self.attention_output = LoRADense(
            size, stddev=residual_stddev, name="attention_output", **dense_options
        )
        self.mlp_norm = _layer_norm("mlp_norm", frozen)
        self.mlp_input = LoRADense(4 * size, stddev=stddev, name="mlp_input", **dense_options)
        self.mlp_output = LoRADense(
            size, stddev=residual_stddev, name="mlp_output", **dense_options
        )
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
        """Apply the block to [rows, steps, size], attending also to the cached steps in `past`.

        `bias` is added to the attention scores. With `last_only`, only the last step's output is
        computed. Returns the output, the key-value cache including these steps, and the attention
        weights, [rows, heads, steps, keys].
        """
        rows, head_dim = tf.shape(x)[0], self.size // self.heads
        qkv = self.qkv(normalize(self.attention_norm, _flatten_steps(x)))
        qkv = tf.reshape(qkv, [rows, tf.shape(x)[1], 3, self.heads, head_dim])
        queries, keys, values = tf.unstack(tf.transpose(qkv, [2, 0, 3, 1, 4]))
        if past is not None:
            keys, values = tf.concat([past[0], keys], 2), tf.concat([past[1], values], 2)
        if last_only:
            x, queries, bias = x[:, -1:], queries[:, :, -1:], bias[:, :, -1:]
        attend = _attend if past is None or converting() else _attend_without_onednn
        attended, attention = attend(queries * head_dim**-0.5, keys, values, bias)
        attended = tf.reshape(tf.transpose(attended, [0, 2, 1, 3]), [-1, self.size])
        output = self._residual_and_mlp(_flatten_steps(x), attended, training)
        return tf.reshape(output, [rows, tf.shape(x)[1], self.size]), (keys, values), attention

    def _residual_and_mlp(self, x: tf.Tensor, attended: tf.Tensor, training: bool) -> tf.Tensor:
        x += self.dropout(self.attention_output(attended), training=training)
        inner = self.mlp_input(normalize(self.mlp_norm, x))
        inner = fused(FusedOp("FastGelu", domain=MICROSOFT), _gelu, inner)
        return x + self.dropout(self.mlp_output(inner), training=training)


def _attend(queries: Any, keys: Any, values: Any, bias: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the dot-product attention's output and weights. The queries are already scaled."""
    attention = tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True) + bias)
    return tf.matmul(attention, values), attention


def _attend_without_onednn(queries: Any, keys: Any, values: Any, bias: Any) -> tuple[Any, Any]:
    """Compute `_attend` in ops that bypass oneDNN, which builds a kernel for each new length."""
    product = functools.partial(tf.raw_ops.BatchMatMulV3, Tout=tf.float32)
    attention = tf.exp(tf.nn.log_softmax(product(x=queries, y=keys, adj_y=True) + bias))
    return product(x=attention, y=values), attention


def _flatten_steps(x: tf.Tensor) -> tf.Tensor:
    return tf.reshape(x, [-1, x.shape[-1]])


def _causal_bias(steps: tf.Tensor, padding_mask: tf.Tensor | None = None) -> tf.Tensor:
    """Return the bias that hides later tokens and padding: [rows or 1, 1, steps, keys]."""
    keys = steps if padding_mask is None else tf.shape(padding_mask)[1]
    visible = (tf.range(keys) <= tf.range(keys - steps, keys)[:, None])[None, None]
    return tf.where(
        visible if padding_mask is None else visible & padding_mask[:, None, None], 0.0, -1e9
    )


class BackboneOutput(NamedTuple):
    """The hidden states, key-value caches and attention weights of one forward pass."""

    states: list[tf.Tensor]  # the embeddings, then each block's output, before the last norm
    caches: list[KeyValueCache]
    attention: list[tf.Tensor]  # each [rows, heads, steps, keys]


class Backbone:
    """Groups GPT-2's layers, which it finds by name among a network's, and runs them."""

    def __init__(self, network_layers: Iterable[layers.Layer]) -> None:
        named = {layer.name: layer for layer in network_layers}
        self.embedding: TokenAndPositionEmbedding = named["base_embedding"]
        self.dropout, self.norm = named["base_dropout"], named["base_norm"]
        self.blocks = [layer for layer in named.values() if isinstance(layer, DecoderBlock)]
        _, self.context_length, self.size = self.embedding.sizes

    @classmethod
    def create(
        cls, config: BackboneConfig, architecture: Architecture, *, blank: bool
    ) -> "Backbone":
        """Create the layers. `blank` leaves the base's weights zero, for a checkpoint to fill."""
        frozen, stddev = config.tuning != "full", 0.0 if blank else 0.02
        rank = config.lora_rank if config.tuning == "lora" else 0
        sizes = (architecture.vocabulary, architecture.context_length, architecture.hidden_dim)
        blocks = [
            DecoderBlock(
                architecture.hidden_dim,
                architecture.heads,
                dropout=config.dropout,
                stddev=stddev,
                depth=architecture.layers,
                rank=rank,
                frozen=frozen,
                name=f"base_block_{index}",
            )
            for index in range(architecture.layers)
        ]
        embedding = TokenAndPositionEmbedding(
            *sizes, stddev, trainable=not frozen, name="base_embedding"
        )
        dropout = layers.Dropout(config.dropout, name="base_dropout")
        return cls([embedding, dropout, *blocks, _layer_norm("base_norm", frozen)])

    @classmethod
    def from_assets(cls, config: BackboneConfig, assets: Assets) -> "Backbone":
        """Create the layers in the sizes that a model's assets record."""
        blank = bool(assets) and config.pretrained
        return cls.create(config, read_architecture(config, assets), blank=blank)

    def logits(self, hidden: tf.Tensor) -> tf.Tensor:
        """Apply the last norm to [n, size] hidden states, and return [n, vocabulary] logits."""
        return self.embedding.logits(normalize(self.norm, hidden))

    def connect(self, embedded: Any) -> Any:
        """Apply dropout and the blocks, but not the last norm, in a functional model.

        Input and output are [batch, steps, size]. Any padding must be on the right.
        """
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
        """Run the blocks on [rows, steps, size] embeddings, and return every block's outputs.

        Args:
            padding_mask: [rows, past and new steps], false for padding. Padding on the right needs
                no mask.
            past: Each block's key-value cache of the earlier steps.
            last_only: Makes the last block compute only the last step.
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
