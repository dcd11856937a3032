"""GPT-2's exported signatures, which take strings to continuations, scores and embeddings."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from zoo.decoding.graph import generator_signatures
from zoo.decoding.logits import NEVER
from zoo.decoding.options import GenerateOptions
from zoo.errors import ZooError
from zoo.export.signatures import Tensors, graph_assert, task_signature
from zoo.family import Assets, Graph
from zoo.layers.gpt2 import Backbone, check_fits
from zoo.layers.kv_cache import check_context_length, forward_with_cache, pad_left
from zoo.layers.sliding_window import map_windows
from zoo.models.gpt2.config import GPT2Config
from zoo.models.gpt2.tasks import SEQUENCES_PER_CALL, EmbedOptions, WindowOptions
from zoo.storage.pretrained.gpt2 import read_architecture
from zoo.tokenizers.bpe import BytePairTokenizer
from zoo.tokenizers.settings import read_settings


def prompt_ids(
    tokenizer: BytePairTokenizer, text: tf.Tensor, add_bos_token: bool
) -> tf.RaggedTensor:
    """Tokenise prompts. As in transformers, only an empty one gets a start token by default."""
    ids = tokenizer.ids(text)
    counts = tf.cast((ids.row_lengths() == 0) | add_bos_token, tf.int32)
    starts = tf.fill([tf.reduce_sum(counts)], tokenizer.start)
    return tf.concat([tf.RaggedTensor.from_row_lengths(starts, counts), ids], 1)


class LanguageModel:
    """GPT-2 in graph operations: the `Generator` protocol, with scoring and embedding."""

    def __init__(self, config: GPT2Config, assets: Assets, network: keras.Model) -> None:
        self.backbone = Backbone(network.layers)
        self.tokenizer = BytePairTokenizer(assets)
        self.start, self.end = self.tokenizer.start, self.tokenizer.end
        settings = read_settings(assets)
        self.add_bos_token, self.other_ends = settings.add_bos_token, settings.other_ends
        # Only a bare checkpoint is frozen. A trained model has its own defaults.
        unknown = sorted(settings.generation.keys() - config.generation.keys())
        if unknown and config.tuning == "frozen":
            raise ZooError(
                f"The generation config of {config.base} sets {', '.join(unknown)}, which is not "
                "supported. Remove that from a copy of the checkpoint, and give its folder."
            )
        unwanted = [text.encode() for text in config.never_write]
        self.banned = [
            index
            for index, token_bytes in enumerate(self.tokenizer.token_bytes.numpy())
            if index not in (self.end, *self.other_ends)
            and (not token_bytes or any(text in token_bytes for text in unwanted))
        ]

    def encode(self, text: tf.Tensor) -> Tensors:
        return {"history": pad_left(prompt_ids(self.tokenizer, text, self.add_bos_token))}

    def prefill(self, prompt: Tensors, options: Tensors) -> tuple[tf.Tensor, Tensors]:
        history = prompt["history"]
        with tf.control_dependencies([check_context_length(self.backbone, history >= 0, options)]):
            return self._next_token_logits(tf.maximum(history, 0), history >= 0, None)

    def step(self, tokens: tf.Tensor, state: Tensors) -> tuple[tf.Tensor, Tensors]:
        logits, state = self._next_token_logits(
            tokens[:, None], tf.ones_like(tokens[:, None], tf.bool), state
        )
        if self.other_ends:  # the search knows one end token, so force it after any other
            ended = tf.reduce_any(tokens[:, None] == self.other_ends, 1, keepdims=True)
            logits = tf.where(ended, tf.one_hot(self.end, self.tokenizer.size, 0.0, NEVER), logits)
        return logits, state

    def _next_token_logits(
        self, tokens: tf.Tensor, padding_mask: tf.Tensor, state: Tensors | None
    ) -> tuple[tf.Tensor, Tensors]:
        embedded = self.backbone.embedding.embed_tokens(tokens)
        hidden, state = forward_with_cache(self.backbone, embedded, padding_mask, state)
        return self.backbone.logits(hidden[:, 0]), state

    def decode(self, prompt: Tensors, tokens: tf.Tensor) -> tf.Tensor:
        return self.tokenizer.detokenize(tokens)

    def score(self, inputs: Tensors) -> Tensors:
        """Return each text's tokens and their log-probabilities, [rows, steps], and their count.

        The first token is scored after the start token. Long texts go through a sliding window.
        """
        ids, tokens = self.tokenizer.tokenize(inputs["text"])
        first = tf.range(tf.size(ids.values)) == tf.gather(ids.row_starts(), ids.value_rowids())
        previous = tf.where(first, self.start, tf.pad(ids.values, [[1, 0]])[:-1])

        def forward(token_indices: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
            output = self.backbone.forward(
                self.backbone.embedding(tf.gather(previous, token_indices))
            )
            logits = self.backbone.logits(tf.gather_nd(output.states[-1], positions))
            targets = tf.gather(ids.values, tf.gather_nd(token_indices, positions))
            target_logits = tf.gather(logits, targets, batch_dims=1)
            return (target_logits - tf.reduce_logsumexp(logits, 1))[:, None]

        log_probs = map_windows(ids, *self._window_and_stride(inputs), forward, 1)[:, 0]
        return {
            "tokens": tokens.to_tensor(""),
            "log_probs": ids.with_values(log_probs).to_tensor(),
            "count": ids.row_lengths(),
        }

    def embed(self, inputs: Tensors) -> Tensors:
        """Return each text's mean hidden state at the chosen layer, [rows, size], and its tokens.

        Rows whose `pooling` is "none" also get "token_embeddings", [rows, steps, size].
        """
        ids, tokens = self.tokenizer.tokenize(inputs["text"])
        count, row = len(self.backbone.blocks) + 1, ids.value_rowids()
        input_ids = ids
        if self.add_bos_token:
            input_ids = tf.concat([tf.fill([ids.nrows(), 1], self.start), ids], 1)
        graph_assert(
            (inputs["layer"] >= -count) & (inputs["layer"] < count),
            f"This model's layer is from {-count} to {count - 1}.",
        )
        layers = tf.gather(inputs["layer"] % count, input_ids.value_rowids())

        def forward(token_indices: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
            states = tf.stack(self._hidden_states(tf.gather(input_ids.values, token_indices)))
            layer = tf.cast(tf.gather(layers, tf.gather_nd(token_indices, positions)), tf.int64)
            return tf.gather_nd(states, tf.concat([layer[:, None], positions], 1))

        vectors = map_windows(
            input_ids, *self._window_and_stride(inputs), forward, self.backbone.size
        )
        if self.add_bos_token:  # the start token is read, but is not one of the text's tokens
            vectors = tf.gather(vectors, tf.range(tf.size(row)) + row + 1)
        unpooled = tf.gather(inputs["pooling"] == "none", row)
        return {
            "embedding": tf.math.unsorted_segment_mean(vectors, row, ids.nrows()),
            "tokens": tokens.to_tensor(""),
            "token_embeddings": tf.ragged.boolean_mask(
                ids.with_values(vectors), ids.with_values(unpooled)
            ).to_tensor(),
            "count": ids.row_lengths(),
        }

    def _hidden_states(self, tokens: tf.Tensor) -> list[tf.Tensor]:
        """Return each layer's states. As in Hugging Face, the last is after the last norm."""
        *earlier, last = self.backbone.forward(self.backbone.embedding(tokens)).states
        return [*earlier, self.backbone.norm(last)]

    def _window_and_stride(self, options: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        """Return each row's checked window and stride. An option of 0 takes its default."""
        context_length = self.backbone.context_length
        window = tf.where(options["window"] > 0, options["window"], context_length)
        stride = tf.where(options["stride"] > 0, options["stride"], tf.maximum(window // 2, 1))
        checks = [
            graph_assert(
                window <= context_length, f"This model's window is at most {context_length} tokens."
            ),
            graph_assert(stride <= window, "A stride over the window would skip tokens. Lower it."),
        ]
        with tf.control_dependencies(checks):
            return tf.identity(window), tf.identity(stride)


def build_graph(config: GPT2Config, assets: Assets, network: keras.Model) -> Graph:
    """Build the signatures for generation, `score` and `embed`."""
    model = LanguageModel(config, assets, network)
    options = GenerateOptions.with_defaults(config.task_defaults("generate"))
    signatures = {
        **generator_signatures(model, options, SEQUENCES_PER_CALL),
        "score": task_signature(model.score, WindowOptions),
        "embed": task_signature(model.embed, EmbedOptions),
    }
    return Graph(signatures, model.tokenizer)


def build_preprocessor(config: GPT2Config, assets: Assets) -> Callable[[list[str]], Any]:
    """Return a function from prompts to token ids, padded on the right with the end token."""
    tokenizer, add_bos = BytePairTokenizer(assets), read_settings(assets).add_bos_token

    def preprocess(texts: list[str]) -> tf.Tensor:
        ids = prompt_ids(tokenizer, tf.constant(texts), add_bos).to_tensor(tokenizer.end)
        return check_fits(ids, read_architecture(config, assets).context_length)

    return preprocess
