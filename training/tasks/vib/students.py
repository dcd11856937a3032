"""A classifier as a student: its defaults, and its examples from a teacher's answers."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from training.data.readers.labelled import Labelled, label_key
from zoo.family import ModelSpec, Result
from zoo.models.vib.config import ENGLISH_BASE, STUDENT_BASE, VibConfig
from zoo.models.vib.encoders import read_encoder_spec
from zoo.storage.pretrained import bases

LAYERS = 2
DEFAULTS = {
    "learning_rate": 2e-3,
    "batch_size": 64,
    "lora_rank": 32,
    "epochs": 5,
    "valid_share": 0.03,
    # The teacher's probabilities say where a text lies between the classes. These two would not.
    "margin": 0.0,
    "beta": 0.0,
}
LOWEST_IN_SCOPE = 0.2  # below this, a student would learn to answer what its teacher does not
TEMPERATURE = 1.5  # softens the teacher's probabilities (Hinton et al. 2015)
KEPT_CLASSES = 8  # of each answer, so that memory does not grow with the number of classes


class SoftLabelled(Labelled):
    """An example that also has a teacher's probabilities of the likeliest classes."""

    probabilities: dict[str, float]

    def __repr__(self) -> str:
        return f"{super().__repr__()} {self.probabilities}"


def student_defaults(teacher: ModelSpec[VibConfig]) -> dict[str, Any]:
    """Return the defaults of a student: the teacher's kind of task, on a few encoder blocks."""
    config, base, sizes = teacher.config, teacher.base, read_encoder_spec(teacher.assets).bert
    task = {name: getattr(config, name) for name in ("regression", "multi_label", "max_length")}
    if not (sizes and base) or base.name == ENGLISH_BASE:  # whose blocks are four times the work
        return {**DEFAULTS, **task, "base": STUDENT_BASE, "encoder_layers": LAYERS}
    name = str(bases.locate(base)) if base.is_local else base.name
    return {**DEFAULTS, **task, "base": name, "encoder_layers": min(LAYERS, sizes.layers)}


def examples_from_teacher(inputs: Sequence[Any], results: Sequence[Result]) -> Iterator[Labelled]:
    """Give each text the teacher's answer, unless it is clearly out of scope."""
    for item, result in zip(inputs, results, strict=True):
        text, pair = (item, None) if isinstance(item, str) else (item["text"], item["text_pair"])
        if "value" in result:
            yield Labelled(text, pair, repr(result["value"]))
        elif result["in_scope"] < LOWEST_IN_SCOPE:
            continue
        elif "labels" in result:
            yield Labelled(text, pair, tuple(result["labels"]))
        else:
            example, names = (
                SoftLabelled(text, pair, result["label"]),
                list(result["probabilities"]),
            )
            chances = np.array(list(result["probabilities"].values())) ** (1 / TEMPERATURE)
            chances = (chances / chances.sum()).round(4)
            likeliest = np.argsort(-chances)[:KEPT_CLASSES]
            example.probabilities = {names[i]: float(chances[i]) for i in likeliest}
            yield example


def soft_targets(examples: Sequence[Labelled], classes: Sequence[str]) -> dict[str, np.ndarray]:
    """Return each example's likeliest `classes` and their `chances`, or {} without a teacher's."""
    if not any(isinstance(example, SoftLabelled) for example in examples):
        return {}
    index = {label_key(name): number for number, name in enumerate(classes)}
    indices = np.zeros((len(examples), KEPT_CLASSES), np.int32)
    chances = np.zeros(indices.shape, np.float32)
    for row, example in enumerate(examples):
        given = example.probabilities if isinstance(example, SoftLabelled) else {example.label: 1}
        for column, (name, chance) in enumerate(given.items()):
            if (key := label_key(name)) in index:  # a class may never be the teacher's answer
                indices[row, column], chances[row, column] = index[key], chance
    return {"classes": indices, "chances": chances}
