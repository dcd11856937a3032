"""Deriving a model's classes or numeric scale from the labels, and a stratified split."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import regex

from training.data.readers.labelled import Labelled, label_key, parse_number
from zoo.errors import ZooError
from zoo.io.columns import quote_names
from zoo.models.vib.config import VibConfig
from zoo.models.vib.labels import Labels

log = logging.getLogger(__name__)

MAX_CLASSES = 10_000


def is_multi_label(examples: Sequence[Labelled]) -> bool:
    """Tell whether the examples were read as having any number of labels."""
    return any(isinstance(example.label, tuple) for example in examples)


def is_regression(examples: Sequence[Labelled], config: VibConfig) -> bool:
    """Return the `regression` setting if it is given, and otherwise infer it from the labels.

    It is true if most labels are numbers and not all of those are whole. A stray "n/a" then causes
    an error, and does not turn the numbers into classes.
    """
    if config.regression is not None:
        return config.regression
    if is_multi_label(examples):
        return False
    values = [value for example in examples if (value := parse_number(example.label)) is not None]
    return 2 * len(values) > len(examples) and not all(value.is_integer() for value in values)


def _numeric_labels(examples: Sequence[Labelled]) -> np.ndarray:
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
    """Return the sorted classes or, for `regression`, the labels' mean and standard deviation.

    `known` are the labels of the --from model. Its classes are kept if the data shares any of them,
    and its mean and deviation are kept if the data has a similar scale.
    """
    if regression:
        values = _numeric_labels(examples)
        if not values.std():
            raise ZooError(f"Every label is {examples[0].label}: there is nothing to learn.")
        log.info("The labels are numbers to predict. regression=false would make them classes.")
        if known and not known.classes:
            distance = np.sqrt(np.mean((values - known.mean) ** 2)) / known.deviation
            if 1 / 3 < distance < 3:  # the same scale
                return known
        return Labels([], float(values.mean()), float(values.std()))
    # A class is named by its commonest spelling.
    spellings = Counter(label for example in examples for label in example.labels).most_common()
    names = {label_key(name): name for name, _ in reversed(spellings)}
    for name, _ in spellings:
        if name != names[label_key(name)]:
            log.info("The label %r counts as %r.", name, names[label_key(name)])
    old = {label_key(name): name for name in (known.classes if known else ())}
    if old and not names.keys() & old:
        log.info("The first model has none of these labels, so its last layer starts afresh.")
    classes = sorted((names | old if names.keys() & old else names).values())
    if not classes:
        raise ZooError("No text has a label. Check label_column.")
    if len(classes) < 2:
        raise ZooError(f"Every label is {classes[0]!r}. A classifier needs two classes.")
    if len(classes) > MAX_CLASSES:
        raise ZooError(f"{len(classes):,} classes are over {MAX_CLASSES:,}. Check label_column.")
    return Labels(classes)


def name_words(label: str) -> str:
    """Return a label as the words that it is made of: "lostOr_stolen" gives "lost or stolen"."""
    spaced = regex.sub(r"(?<=\p{Ll})(?=\p{Lu})", " ", label)
    return " ".join(regex.findall(r"[\p{L}\p{M}\p{N}]+", spaced)).lower()


def name_examples(classes: Sequence[str]) -> list[Labelled]:
    """Return an example for each class whose name says something, unlike "3", "B" or "class_7"."""
    texts = [regex.sub(r"\b(\d+|[a-z]\d*)\b", "", name_words(name)).split() for name in classes]
    uses = Counter(map(tuple, texts))
    return [
        Labelled(name_words(name), None, name)
        for name, words in zip(classes, texts, strict=True)
        if words and uses[tuple(words)] == 1
    ]


def targets(
    examples: Sequence[Labelled], labels: Labels, multi_label: bool | None = False
) -> np.ndarray:
    """Return each example's class index, its unscaled value, or a 0 or 1 for each class."""
    if not labels.classes:
        return _numeric_labels(examples)
    index = {label_key(name): i for i, name in enumerate(labels.classes)}
    used = {label for example in examples for label in example.labels}
    if unseen := sorted(label for label in used if label_key(label) not in index):
        raise ZooError(
            f"The model has never seen the labels {_quote_first_ten(unseen)}. It knows "
            f"{_quote_first_ten(labels.classes)}. To rename the data's, set label_map, such as "
            """'label_map={"0": "neg"}'."""
        )
    if not multi_label:
        return np.array([index[label_key(example.label)] for example in examples], np.int32)
    marks = np.zeros((len(examples), len(index)), np.float32)
    for row, example in zip(marks, examples, strict=True):
        row[[index[label_key(label)] for label in example.labels]] = 1
    return marks


def as_matrix(values: np.ndarray, outputs: int) -> np.ndarray:
    """Return `targets` as [examples, outputs], in which a class index becomes a row with one 1."""
    if values.dtype.kind == "f":
        return values.reshape(-1, outputs)
    return (values[:, None] == np.arange(outputs)).astype(np.float32)


def _quote_first_ten(names: Sequence[str]) -> str:
    return quote_names(names[:10]) + (", …" if len(names) > 10 else "")


def stratified_split(
    examples: Sequence[Labelled], config: VibConfig
) -> tuple[list[Labelled], list[Labelled]]:
    """Return training and validation examples, holding out every n-th text in order of label.

    Duplicates of a text all go to the same split, and every class keeps a training example.
    """
    regression = is_regression(examples, config)
    keys: list[list[Any]] = (
        _numeric_labels(examples)[:, None].tolist()
        if regression
        else [list(map(label_key, example.labels)) for example in examples]
    )
    groups: dict[tuple[str, str | None], list[float | str]] = {}
    for example, own_keys in zip(examples, keys, strict=True):
        groups.setdefault(example[:2], []).extend(own_keys)
    rng, texts = np.random.default_rng(config.seed), list(groups)
    order = sorted((texts[i] for i in rng.permutation(len(texts))), key=lambda t: groups[t][:1])
    remaining, validation = Counter(key for each in keys for key in each), set()
    # If one label alone has a fraction, training needs it to come to the same conclusion.
    pairs = zip(examples, keys, strict=True) if regression else ()
    fractional_text = next((example[:2] for example, (value,) in pairs if value % 1), None)
    # A correlation needs two points.
    share, due = max(config.valid_share, (1 + regression) / len(order)), rng.random()
    for text in order:
        due += share
        taken = Counter(groups[text])
        if regression:
            can_hold_out = text != fractional_text
        else:
            can_hold_out = all(remaining[key] > count for key, count in taken.items())
        if due >= 1 and can_hold_out:
            validation.add(text)
            remaining.subtract(taken)
            due -= 1
        due = min(due, 1)
    if not (regression or is_multi_label(examples)) and len(remaining) == len(order):
        raise ZooError(
            "No label occurs twice, so no class can be learnt. Check label_column or, if the "
            "labels are amounts, set regression=true."
        )
    if not 0 < len(validation) < len(order):
        raise ZooError("The examples are too few to hold any out. Add more, or give --valid.")
    return [e for e in examples if e[:2] not in validation], [
        e for e in examples if e[:2] in validation
    ]
