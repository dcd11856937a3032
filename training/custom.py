"""Models and data sets for training with your own Keras code."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

import zoo
from training.data.sources import Data
from training.data.training_data import PathLike, TrainingData, card_text, choose_config
from training.tasks.base import get_training_task
from zoo.model import UnsavedModel


def create(
    family: str,
    data: Data,
    *,
    from_model: PathLike | None = None,
    config: PathLike | None = None,
    encoding: str = "utf-8",
    **settings: Any,
) -> zoo.Model:
    """Return an untrained model, with its vocabularies or labels learnt from `data`.

    The model answers from its network's present weights.

    Args:
        family: A family's name, such as "segmenter".
        data: A path, several paths, or examples in a list, a DataFrame or a tf.data.Dataset.
        from_model: A model or a pretrained checkpoint whose weights to start from.
        config: A TOML file of settings.
        encoding: The encoding of the data files.
        **settings: Settings of the family, which override those in `config`.

    Example:
        model = training.create("segmenter", "corpus.txt", architecture="stacked")
        model.network.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        model.network.fit(training.dataset(model, "corpus.txt"), epochs=5)
        model.save("runs/mine")
    """
    task, parsed, source = choose_config(family, from_model, config, settings, custom=True)
    examples, names = task.load(data, encoding, parsed)
    task.check(examples, examples, parsed, source.spec if source else None)
    training_data = TrainingData(task, parsed, source, examples, [], "", card_text(names, source))
    spec = training_data.create_spec()
    network, _ = training_data.create_network(spec)
    return UnsavedModel(spec, network, training_data.about)


def dataset(
    model: zoo.Model, data: Data, *, validation: bool = False, encoding: str = "utf-8"
) -> tf.data.Dataset:
    """Return one pass over `data` as batches of (inputs, targets, sample weights).

    These are the batches of the built-in training, in the model's `batch_size`. Each iteration has
    a new shuffled order, which follows from the model's `seed`.

    Args:
        model: The model whose vocabularies and settings encode the data.
        data: A path, several paths, or examples in a list, a DataFrame or a tf.data.Dataset.
        validation: Makes batches that are neither shuffled nor augmented.
        encoding: The encoding of the data files.

    Example:
        valid = training.dataset(model, "valid.txt", validation=True)
        model.network.fit(training.dataset(model, "corpus.txt"), validation_data=valid)
    """
    examples = load_examples(model, data, encoding, validation=validation)
    batches = get_training_task(model.spec.family).batches(examples, model.spec, not validation)
    return batches.in_order() if validation else batches.reshuffling()


def load_examples(
    model: zoo.Model, data: Data, encoding: str, *, validation: bool
) -> Sequence[Any]:
    """Read `data` as the model's own training data was read."""
    split = "validation" if validation else "train"
    return get_training_task(model.spec.family).load(data, encoding, model.spec.config, [split])[0]
