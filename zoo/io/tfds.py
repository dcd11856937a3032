"""Data sets of tensorflow-datasets, named tfds:NAME[/CONFIG][:SPLIT]."""

import contextlib
import logging
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from zoo.errors import ZooError
from zoo.io.cells import to_python
from zoo.runtime.engine import require_tensorflow

log = logging.getLogger(__name__)

PREFIX = "tfds:"


def read_tfds(name: str, usual_splits: Sequence[str]) -> tuple[str, Iterator[dict[str, Any]]]:
    """Load a `tfds:` data set. Return its full name and its rows, with class labels as names.

    If `name` gives no split, the first of `usual_splits` that exists is read.
    """
    require_tensorflow(f"Reading {name}")
    import tensorflow_datasets as tfds

    dataset, _, split = name.removeprefix(PREFIX).partition(":")
    try:
        builder = tfds.builder(dataset)
        with contextlib.redirect_stdout(sys.stderr):  # its progress is no result
            builder.download_and_prepare()
    except Exception as error:  # a data set's own code runs here, and may raise anything
        reason = str(error).strip().partition("\n")[0]
        raise ZooError(f"Cannot get {name}: {type(error).__name__}: {reason}") from None
    splits = list(builder.info.splits)
    split = split or next((each for each in usual_splits if each in splits), "")
    try:
        rows = builder.as_dataset(split=split or "?", shuffle_files=False)
    except (ValueError, KeyError, AssertionError):
        raise ZooError(
            f"Name a split of {dataset}, as in {PREFIX}{dataset}:{splits[0]}. "
            f"It has: {', '.join(splits)}."
        ) from None
    names = {
        key: feature.names
        for key, feature in builder.info.features.items()
        if isinstance(feature, tfds.features.ClassLabel)
    }
    log.info("%s%s: reading the split %s.", PREFIX, dataset, split)
    return f"{PREFIX}{dataset}:{split}", (
        # An unlabelled example has the label -1.
        to_python(row) | {key: names[key][row[key]] if row[key] >= 0 else None for key in names}
        for row in rows.as_numpy_iterator()
    )
