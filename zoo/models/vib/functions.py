"""The classifier's arithmetic: from token ids to the bottleneck's mean and the prediction."""

import keras
import tensorflow as tf

from zoo.family import Assets
from zoo.models.vib.calibration import Calibrated
from zoo.models.vib.config import VibConfig
from zoo.models.vib.labels import read_labels
from zoo.models.vib.network import ClassifierLayers
from zoo.runtime.backend import Arrays, ArraySpec, Function


def build_functions(config: VibConfig, assets: Assets, network: keras.Model) -> dict[str, Function]:
    """Return `classify`, which takes the network's inputs."""
    classifier, labels = ClassifierLayers.of(network), read_labels(assets)

    def classify(inputs: Arrays) -> Arrays:
        """Give each row's embedding, with its classes' probabilities or a regressor's value."""
        embedding = classifier.embed(classifier.features(inputs))
        logits = classifier.logits(embedding)
        if not labels.classes:
            value = tf.cast(logits[:, 0], tf.float64) * labels.deviation + labels.mean
            return {"embedding": embedding, "value": value}
        calibration = classifier.calibration
        fitted = calibration.read() if calibration else Calibrated()
        distance = classifier.distance(logits, config.multi_label)
        outputs = {"embedding": embedding, "in_scope": fitted.in_scope(distance)}
        logits = calibration(logits) if calibration else logits
        if not config.multi_label:
            return {**outputs, "probabilities": tf.nn.softmax(logits)}
        chances = tf.sigmoid(logits)
        return {**outputs, "probabilities": chances, "chosen": chances >= fitted.threshold}

    specs = {name: ArraySpec(each.dtype, each.shape) for name, each in network.input.items()}
    return {"classify": Function(classify, specs)}
