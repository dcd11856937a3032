"""A classifier as a student: its defaults, and its examples from a teacher's answers."""

from collections.abc import Iterator, Mapping, Sequence
from heapq import nlargest
from typing import Any

import numpy as np

from training.data.readers.labelled import Labelled, label_key
from zoo.family import ModelSpec, Result
from zoo.models.vib.config import ENGLISH_BASE, STUDENT_BASE, VibConfig
from zoo.models.vib.encoders import read_encoder_spec
from zoo.storage.pretrained import bases

LAYERS, LORA_RATE = 2, 2e-3
DEFAULTS = {"batch_size": 64, "lora_rank": 32, "epochs": 5}
# A margin and a prior would push a text to one class, where the teacher puts it between several.
SOFT_DEFAULTS = {"margin": 0.0, "beta": 0.0}
INHERITED = ("regression", "multi_label", "max_length", "label_map")
LOWEST_IN_SCOPE = 0.2  # below this, a student would learn to answer what its teacher does not
TEMPERATURE = 1.5  # softens the teacher's probabilities (Hinton et al. 2015)
KEPT_CLASSES = 8  # of each answer, so that memory does not grow with the number of classes


class SoftLabelled(Labelled):
    """An example that also has a teacher's probabilities of the likeliest classes."""

    probabilities: dict[str, float]

    def __repr__(self) -> str:
        return f"{super().__repr__()} {self.probabilities}"


def student_defaults(teacher: ModelSpec[VibConfig], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the defaults of a student: the teacher's kind of task, on a few encoder blocks."""
    config, base, sizes = teacher.config, teacher.base, read_encoder_spec(teacher.assets).bert
    defaults = DEFAULTS | {name: getattr(config, name) for name in INHERITED}
    defaults |= {} if config.multi_label or config.regression else SOFT_DEFAULTS
    defaults |= {"learning_rate": LORA_RATE} if given.get("tuning", "lora") == "lora" else {}
    if "base" in given:
        return defaults
    if not (sizes and base) or base.name == ENGLISH_BASE:  # whose blocks are four times the work
        return {**defaults, "base": STUDENT_BASE, "encoder_layers": LAYERS}
    name = str(bases.locate(base)) if base.is_local else base.name
    return {**defaults, "base": name, "encoder_layers": min(LAYERS, sizes.layers)}


def condense(result: Result) -> Result:
    """Return a teacher's result with only the probabilities that a student learns, softened."""
    chances = result.get("probabilities", {}) if "label" in result else {}
    softened = {name: chance ** (1 / TEMPERATURE) for name, chance in chances.items()}
    total, likeliest = (
        sum(softened.values()),
        nlargest(KEPT_CLASSES, softened, softened.__getitem__),
    )
    return result | {
        "probabilities": {name: round(softened[name] / total, 4) for name in likeliest}
    }


def examples_from_teacher(inputs: Sequence[Any], results: Sequence[Result]) -> Iterator[Labelled]:
    """Give each text the teacher's answer, unless it is clearly out of scope."""
    for item, result in zip(inputs, results, strict=True):
        text, pair = (item, None) if isinstance(item, str) else (item["text"], item["text_pair"])
        if "value" in result:
            if result["value"] is not None:
                yield Labelled(text, pair, repr(result["value"]))
        elif result["in_scope"] < LOWEST_IN_SCOPE:
            continue
        elif "labels" in result:
            yield Labelled(text, pair, tuple(result["labels"]))
        else:
            example = SoftLabelled(text, pair, result["label"])
            example.probabilities = result["probabilities"]
            yield example


def rare_classes(examples: Sequence[Labelled]) -> list[Labelled]:
    """Return an empty example for each class that the teacher considered, but never chose."""
    chosen = {label for example in examples for label in example.labels}
    soft = (example for example in examples if isinstance(example, SoftLabelled))
    considered = {name for example in soft for name in example.probabilities}
    return [Labelled("", None, name) for name in sorted(considered - chosen)]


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
            indices[row, column], chances[row, column] = index[label_key(name)], chance
    return {"classes": indices, "chances": chances}
