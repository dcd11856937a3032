"""GPT-2's arithmetic: the next token's logits, log-probabilities and hidden states."""

import keras
import tensorflow as tf

from zoo.decoding.cache import cache_specs
from zoo.decoding.functions import decoder_functions
from zoo.decoding.logits import NEVER
from zoo.decoding.options import MAX_LOGPROBS
from zoo.family import Assets
from zoo.layers.gpt2 import Backbone
from zoo.layers.kv_cache import forward_with_cache
from zoo.models.gpt2.config import GPT2Config
from zoo.runtime.backend import IDS, Arrays, ArraySpec, Function
from zoo.storage.pretrained.gpt2 import read_architecture
from zoo.tokenizers.bpe_vocabulary import BytePairVocabulary


def build_functions(
    config: GPT2Config, assets: Assets, network: keras.Model
) -> dict[str, Function]:
    """Return the functions that the signatures call, by name."""
    backbone, vocabulary = Backbone(network.layers), BytePairVocabulary(assets)

    def forward(inputs: Arrays) -> Arrays:
        """Read [rows, steps] tokens, padded left with -1, after the cache. Score the next token."""
        tokens = inputs["tokens"]
        embedded = backbone.embedding.embed_tokens(tf.maximum(tokens, 0))
        hidden, cache = forward_with_cache(backbone, embedded, tokens >= 0, inputs)
        logits = backbone.logits(hidden[:, 0])
        if others := vocabulary.settings.other_ends:
            # The search knows one end token, so that one follows any other that was generated.
            ended = tf.reduce_any(tokens[:, -1:] == others, 1) & (tf.shape(inputs["real"])[1] > 0)
            only_end = tf.where(tf.range(len(vocabulary.tokens)) == vocabulary.end, 0.0, NEVER)
            logits = tf.where(ended[:, None], only_end, logits)
        return {"logits": logits, **cache}

    def hidden_states(tokens: tf.Tensor) -> list[tf.Tensor]:
        states = backbone.forward(backbone.embedding(tokens)).states
        return [tf.reshape(each, [-1, backbone.size]) for each in states]

    def score_positions(inputs: Arrays) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Return the [n, vocabulary] logits, their log-sums, and the targets' log-probabilities."""
        logits = backbone.logits(
            tf.gather(hidden_states(inputs["tokens"])[-1], inputs["positions"])
        )
        flat = tf.range(tf.shape(logits)[0]) * len(vocabulary.tokens) + inputs["targets"]
        total = tf.reduce_logsumexp(logits, 1)
        return logits, total, tf.gather(tf.reshape(logits, [-1]), flat) - total

    def score(inputs: Arrays) -> Arrays:
        """Give the log-probability of each target, at its flat position among the tokens."""
        return {"log_probs": score_positions(inputs)[2]}

    def top_tokens(inputs: Arrays) -> Arrays:
        """Score as `score` does, and also give the most probable tokens at each position."""
        logits, total, log_probs = score_positions(inputs)
        best, ids = tf.math.top_k(logits, MAX_LOGPROBS)
        return {"log_probs": log_probs, "top_ids": ids, "top_log_probs": best - total[:, None]}

    def embed(inputs: Arrays) -> Arrays:
        """Give each position's state in its layer. As in transformers, the last is normalised."""
        *earlier, last = hidden_states(inputs["tokens"])
        flat = inputs["layers"] * tf.shape(last)[0] + inputs["positions"]
        return {"vectors": tf.gather(tf.concat([*earlier, backbone.norm(last)], 0), flat)}

    windows = {"tokens": IDS, "positions": ArraySpec("int32")}
    return {
        **decoder_functions(),
        "forward": Function(
            forward, {"tokens": IDS, **cache_specs(read_architecture(config, assets))}
        ),
        "score": Function(score, {**windows, "targets": ArraySpec("int32")}),
        "top_tokens": Function(top_tokens, {**windows, "targets": ArraySpec("int32")}),
        "embed": Function(embed, {**windows, "layers": ArraySpec("int32")}),
    }
