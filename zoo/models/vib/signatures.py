"""The classifier's exported signatures, which take strings to labels, numbers and embeddings."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from zoo.export.signatures import Tensors, named_signature
from zoo.family import Assets, Graph
from zoo.models.vib.config import VibConfig
from zoo.models.vib.labels import read_labels
from zoo.models.vib.network import ClassifierLayers, input_names
from zoo.models.vib.preprocessor import Preprocessor


def build_graph(config: VibConfig, assets: Assets, network: keras.Model) -> Graph:
    """Build the signatures `serving_default`, which classifies or regresses, and `embed`."""
    preprocessor, classifier, labels = (
        Preprocessor(assets, config.max_length),
        ClassifierLayers.of(network),
        read_labels(assets),
    )

    @tf.function(autograph=False)
    def embed(inputs: Tensors) -> Tensors:
        encoded = preprocessor(**inputs)
        x = classifier.embed(classifier.features(encoded))
        return {"embedding": x, "tokens_cut": encoded["tokens_cut"]}

    def classify(inputs: Tensors) -> Tensors:
        embedded = embed(inputs)
        logits, truncation = (
            classifier.output(embedded["embedding"]),
            {"tokens_cut": embedded["tokens_cut"]},
        )
        if not labels.classes:
            value = tf.cast(logits[:, 0], tf.float64) * labels.deviation + labels.mean
            return {"value": value, **truncation}
        return {
            "label": tf.gather(labels.classes, tf.argmax(logits, 1)),
            "labels": tf.tile([labels.classes], [tf.shape(logits)[0], 1]),
            "probabilities": tf.nn.softmax(logits),
            **truncation,
        }

    names = ["text", "text_pair"] if config.pairs else ["text"]
    specs = {name: tf.TensorSpec([None], tf.string, name) for name in names}
    signatures = {"serving_default": classify, "embed": embed}
    return Graph({name: named_signature(f, specs) for name, f in signatures.items()}, preprocessor)


def build_preprocessor(config: VibConfig, assets: Assets) -> Callable[[list[Any]], Any]:
    """Return a function from texts or pairs to the encoder's inputs, cut to `max_length`."""
    preprocessor = Preprocessor(assets, config.max_length)

    def preprocess(inputs: list[Any]) -> Tensors:
        columns = (
            [[pair[key] for pair in inputs] for key in ("text", "text_pair")]
            if config.pairs
            else [inputs]
        )
        encoded = preprocessor(*map(tf.constant, columns))
        return {name: encoded[name] for name in input_names(assets)}

    return preprocess
