"""The few numbers that turn a classifier's logits into probabilities and decisions."""

from typing import Any, NamedTuple

CALIBRATION = "calibration/values"  # the path of the weight that holds them


class Calibrated(NamedTuple):
    """What is fitted on validation data. The defaults change nothing."""

    scale: Any = 1.0  # of the logits: one over the temperature
    offset: Any = 0.0  # added to them, which matters to a multi-label model only
    threshold: Any = 0.5  # the probability from which a multi-label model gives a label
    radius: Any = 0.5  # the distance from the classes at which `in_scope` is one half

    def in_scope(self, distance: Any) -> Any:
        """Map distances to the range from 1, at none, to 0, far beyond the radius."""
        return 1 / (1 + (distance / self.radius) ** 4)
