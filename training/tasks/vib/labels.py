"""From the labels in the data to what a model predicts, and a split that keeps their shares."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from training.readers.labelled import Labelled, label_key, number
from zoo.errors import ZooError
from zoo.models.vib.config import VibConfig
from zoo.models.vib.labels import Labels

MAX_CLASSES = 10_000


def is_regression(examples: Sequence[Labelled], config: VibConfig) -> bool:
    """Mostly numbers, and not all whole. A stray "n/a" is then an error, and not a class."""
    if config.regression is not None:
        return config.regression
    values = [value for example in examples if (value := number(example.label)) is not None]
    return 2 * len(values) > len(examples) and not all(value.is_integer() for value in values)


def _values(examples: Sequence[Labelled]) -> np.ndarray:
    for example in examples:
        if number(example.label) is None:
            raise ZooError(
                f"The label {example.label!r}, of {example.text[:40]!r}, is not a number. Correct "
                "it or, to learn the labels as classes, train with regression=false."
            )
    return np.array([number(example.label) for example in examples])


def learn_labels(examples: Sequence[Labelled], regression: bool, known: Labels | None) -> Labels:
    """`known` are those of the model to start from. Its classes stay if the data shares any."""
    if regression:
        values = _values(examples)
        if not values.std():
            raise ZooError(f"Every label is {examples[0].label}: there is nothing to learn.")
        same = known and not known.classes
        return known if known and same else Labels([], float(values.mean()), float(values.std()))
    # A class is named by its commonest spelling.
    spellings = Counter(example.label for example in examples).most_common()
    names = {label_key(name): name for name, _ in reversed(spellings)}
    old = {label_key(name): name for name in (known.classes if known else ())}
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
    return ", ".join(repr(name[:40]) for name in names[:10]) + (", …" if len(names) > 10 else "")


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
    left, held = Counter(keys), set()
    # A correlation needs two points.
    share, due = max(config.valid_share, (1 + regression) / len(order)), random.random()
    for text in order:
        due += share
        taken = Counter(groups[text])
        spare = regression or all(left[key] > count for key, count in taken.items())
        if due >= 1 and spare:
            held.add(text)
            left.subtract(taken)
        due -= due >= 1 and (spare or bool(held))
    if not 0 < len(held) < len(order):
        raise ZooError("The examples are too few to hold any out. Add more, or give --valid.")
    return [e for e in examples if e[:2] not in held], [e for e in examples if e[:2] in held]
