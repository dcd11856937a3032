"""From the labels in the data to what a model predicts, and a split that keeps their shares."""

import logging
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from training.data.readers.labelled import Labelled, label_key, parse_number
from zoo.errors import ZooError
from zoo.io.columns import quote_names
from zoo.models.vib.config import VibConfig
from zoo.models.vib.labels import Labels

log = logging.getLogger(__name__)

MAX_CLASSES = 10_000


def is_regression(examples: Sequence[Labelled], config: VibConfig) -> bool:
    """Mostly numbers, and not all whole. A stray "n/a" is then an error, and not a class."""
    if config.regression is not None:
        return config.regression
    values = [value for example in examples if (value := parse_number(example.label)) is not None]
    return 2 * len(values) > len(examples) and not all(value.is_integer() for value in values)


def _values(examples: Sequence[Labelled]) -> np.ndarray:
    for example in examples:
        if parse_number(example.label) is None:
            raise ZooError(
                f"The label {example.label!r}, of {example.text[:40]!r}, is not a number. Correct "
                "it or, to learn the labels as classes, train with regression=false."
            )
    commas = [example.label for example in examples if "," in example.label]
    if commas and all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", label) for label in commas):
        raise ZooError(
            f"The comma in labels such as {commas[0]!r} may mark thousands or decimals. Save them "
            "without thousands separators, and with a decimal point."
        )
    return np.array([parse_number(example.label) for example in examples])


def learn_labels(examples: Sequence[Labelled], regression: bool, known: Labels | None) -> Labels:
    """`known` are those of the model to start from. Its classes stay if the data shares any."""
    if regression:
        values = _values(examples)
        if not values.std():
            raise ZooError(f"Every label is {examples[0].label}: there is nothing to learn.")
        log.info("The labels are numbers to predict. regression=false would make them classes.")
        if known and not known.classes:
            distance = np.sqrt(np.mean((values - known.mean) ** 2)) / known.deviation
            if 1 / 3 < distance < 3:  # the same scale
                return known
        return Labels([], float(values.mean()), float(values.std()))
    # A class is named by its commonest spelling.
    spellings = Counter(example.label for example in examples).most_common()
    names = {label_key(name): name for name, _ in reversed(spellings)}
    for name, _ in spellings:
        if name != names[label_key(name)]:
            log.info("The label %r counts as %r.", name, names[label_key(name)])
    old = {label_key(name): name for name in (known.classes if known else ())}
    if old and not names.keys() & old:
        log.info("The first model has none of these labels, so its last layer starts afresh.")
    classes = sorted((names | old if names.keys() & old else names).values())
    if len(classes) < 2:
        raise ZooError(f"Every label is {classes[0]!r}. A classifier needs two classes.")
    if len(classes) > MAX_CLASSES:
        raise ZooError(f"{len(classes):,} classes are over {MAX_CLASSES:,}. Check label_column.")
    return Labels(classes)


def targets(examples: Sequence[Labelled], labels: Labels) -> np.ndarray:
    """Each example's class by its index, or its value."""
    if not labels.classes:
        return _values(examples)
    index = {label_key(name): place for place, name in enumerate(labels.classes)}
    if unseen := sorted({e.label for e in examples if label_key(e.label) not in index}):
        raise ZooError(
            f"The model has never seen the labels {_some(unseen)}. It knows "
            f"{_some(labels.classes)}. To rename the data's, set label_map, such as "
            """'label_map={"0": "neg"}'."""
        )
    return np.array([index[label_key(example.label)] for example in examples], np.int32)


def _some(names: Sequence[str]) -> str:
    return quote_names(names[:10]) + (", …" if len(names) > 10 else "")


def stratified_split(
    examples: Sequence[Labelled], config: VibConfig
) -> tuple[list[Labelled], list[Labelled]]:
    """Every n-th text in order of label. Copies of a text stay together, and every class trains."""
    regression = is_regression(examples, config)
    keys = _values(examples).tolist() if regression else [label_key(e.label) for e in examples]
    groups: dict[tuple[str, str | None], list[float | str]] = {}
    for example, key in zip(examples, keys, strict=True):
        groups.setdefault(example[:2], []).append(key)
    random, texts = np.random.default_rng(config.seed), list(groups)
    order = sorted((texts[i] for i in random.permutation(len(texts))), key=lambda t: groups[t][0])
    left, validation = Counter(keys), set()
    # If one label alone has a fraction, training needs it to come to the same conclusion.
    fraction = next((e[:2] for e in examples if (parse_number(e.label) or 0) % 1), None)
    # A correlation needs two points.
    share, due = max(config.valid_share, (1 + regression) / len(order)), random.random()
    for text in order:
        due += share
        taken = Counter(groups[text])
        if regression:
            spare = text != fraction
        else:
            spare = all(left[key] > count for key, count in taken.items())
        if due >= 1 and spare:
            validation.add(text)
            left.subtract(taken)
            due -= 1
        due = min(due, 1)
    if not regression and len(left) == len(order):
        raise ZooError(
            "No label occurs twice, so no class can be learnt. Check label_column or, if the "
            "labels are amounts, set regression=true."
        )
    if not 0 < len(validation) < len(order):
        raise ZooError("The examples are too few to hold any out. Add more, or give --valid.")
    return [e for e in examples if e[:2] not in validation], [
        e for e in examples if e[:2] in validation
    ]
