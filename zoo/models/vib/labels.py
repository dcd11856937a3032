"""What a model predicts: one of its classes, or a number."""

from typing import NamedTuple

from zoo.family import Assets
from zoo.storage.assets import pack, unpack

LABELS = "labels.json.gz"


class Labels(NamedTuple):
    classes: list[str]  # none for regression
    # A regressor's network gives (value - mean) / deviation, so that one rate suits every scale.
    mean: float = 0.0
    deviation: float = 1.0

    @property
    def outputs(self) -> int:
        return len(self.classes) or 1

    def asset(self) -> Assets:
        return {LABELS: pack(self._asdict())}


def read_labels(assets: Assets) -> Labels:
    return Labels(**unpack(assets, LABELS))
