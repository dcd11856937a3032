"""What a model predicts: one of its classes, or a number."""

from typing import NamedTuple

from zoo.family import Assets
from zoo.storage.assets import pack, unpack

LABELS = "labels.json.gz"


class Labels(NamedTuple):
    """A classifier's class names, or the mean and deviation of a regressor's targets."""

    classes: list[str]  # none for regression
    # A regressor's network gives (value - mean) / deviation, so that one rate suits every scale.
    mean: float = 0.0
    deviation: float = 1.0

    @property
    def outputs(self) -> int:
        """Return the number of network outputs: one per class, or 1 for regression."""
        return len(self.classes) or 1

    def asset(self) -> Assets:
        """Return the labels as an asset, keyed by its file name."""
        return {LABELS: pack(self._asdict())}


def read_labels(assets: Assets) -> Labels:
    """Load the labels from a model's assets."""
    return Labels(**unpack(assets, LABELS))
