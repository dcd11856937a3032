"""Time LoRA training steps of keras-nlp's GPT2Backbone against Text Zoo's, on distilgpt2.

    python -m benchmarks.gpt2_backbone [--rounds N]

Both sides get the same batch, rank, optimiser and sampled softmax, with no dropout, and adapt every
matrix of every block. keras-nlp has separate adapters for the query, the key and the value.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import keras
import keras_nlp
import numpy as np
import tensorflow as tf

from training.engine import softmax
from zoo.layers.gpt2 import Backbone
from zoo.layers.precision import best_for_cpu, matmul_precision
from zoo.models.gpt2 import FAMILY
from zoo.storage.pretrained import bases
from zoo.storage.pretrained.gpt2 import Architecture, spec_from_base

CONFIG = FAMILY.config()
SIDES = ("Text Zoo", "keras-nlp")
ADAPTED = [
    *("query", "key", "value", "attention_output"),
    *("feedforward_intermediate_dense", "feedforward_output_dense"),
]
SECONDS = 150  # no round starts after this long, counted from before the models are loaded

Step = Callable[[], tf.Tensor]


def training_step(model: keras.Model, hidden_states: Callable[[Any], Any], table: Any) -> Step:
    """Return a function that takes one optimiser step on a fixed batch, and gives its loss."""
    size, shape = Architecture().vocabulary, (CONFIG.batch_size, CONFIG.block_size + 1)
    ids = np.random.default_rng(0).integers(size, size=shape, dtype=np.int32)
    inclusion_probs = softmax.inclusion_probabilities(
        softmax.count_tokens(ids.ravel(), size), CONFIG.softmax_samples
    )
    optimizer, weights = keras.optimizers.Adam(1e-4), model.trainable_weights
    optimizer.build(weights)

    @tf.function
    def step(previous: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            hidden = tf.reshape(tf.cast(hidden_states(previous), tf.float32), [-1, table.shape[1]])
            losses = softmax.sampled_losses(
                hidden,
                targets,
                tf.identity(table),
                tf.zeros(size),
                inclusion_probs,
                0.5,
                with_batch=True,
            )
            loss = tf.reduce_mean(losses)
        optimizer.apply(tape.gradient(loss, weights), weights)
        return loss

    print(f"  {sum(np.prod(weight.shape) for weight in weights):,} trainable weights")
    return lambda: step(ids[:, :-1], ids[:, 1:].ravel())


def text_zoo_step(precision: str) -> Step:
    """Return a training step of Text Zoo's backbone."""
    network = spec_from_base(FAMILY, CONFIG).network()
    backbone = Backbone(network.layers)

    def hidden_states(ids: tf.Tensor) -> tf.Tensor:
        with matmul_precision(precision):
            output = backbone.forward(backbone.embedding(ids), training=True)
            return backbone.norm(output.states[-1])

    return training_step(network, hidden_states, backbone.embedding.tokens.value)


def keras_nlp_step(precision: str) -> Step:
    """Return a training step of keras-nlp's backbone, with keras-nlp's own LoRA."""
    backbone = keras_nlp.models.GPT2Backbone.from_preset(
        str(bases.fetch(CONFIG.base)),
        dropout=0.0,
        dtype=precision if precision == "float32" else f"mixed_{precision}",
    )
    backbone.enable_lora(CONFIG.lora_rank, ADAPTED)

    def hidden_states(ids: tf.Tensor) -> tf.Tensor:
        return backbone({"token_ids": ids, "padding_mask": tf.ones_like(ids)}, training=True)

    return training_step(backbone, hidden_states, backbone.token_embedding.embeddings.value)


def main() -> None:
    """Print the median time of a step for each side and precision, and their ratios."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    rounds, deadline = parser.parse_args().rounds, time.monotonic() + SECONDS
    precisions = list(dict.fromkeys(["float32", best_for_cpu()]))
    steps = {}
    for precision in precisions:
        for side, make in zip(SIDES, (text_zoo_step, keras_nlp_step), strict=True):
            print(f"{side}, {precision}")
            steps[side, precision] = make(precision)
            print(f"  first loss {float(steps[side, precision]()):.4f}")  # this call also traces
    times: dict[tuple[str, str], list[float]] = {key: [] for key in steps}
    for index in range(rounds):
        for key in reversed(steps) if index % 2 else steps:
            began = time.perf_counter()
            float(steps[key]())
            times[key].append(time.perf_counter() - began)
        if time.monotonic() > deadline:
            break
    for (side, precision), each in times.items():
        spread = f"{min(each):.2f} to {max(each):.2f} in {len(each)} rounds"
        print(f"{side}, {precision}: {statistics.median(each):.2f} s a step ({spread})")
    for label, among in (("float32", ["float32"]), ("each side's best precision", precisions)):
        ours, theirs = (min(statistics.median(times[side, p]) for p in among) for side in SIDES)
        print(f"keras-nlp takes {theirs / ours:.2f} times as long in {label}.")


if __name__ == "__main__":
    main()
