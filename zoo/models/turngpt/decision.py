"""What a voice agent asks at a pause: whether the turn is over, and how long to wait."""

from typing import Any

from zoo.runtime.backend import Array, Ops

FINISHED_FROM = 0.5  # the `finished_prob` from which a turn is called finished
MIN_WAIT, MAX_WAIT = 0.2, 3.0  # seconds
DEFAULT_WAIT_SCALE, DEFAULT_WAIT_POWER = 3.0, 1.0  # until timed dialogs have set them


def wait_seconds(ops: Ops, finished: Array, scale: Any, power: Any) -> Array:
    """Return the silence to wait for, which grows with the chance that the speaker goes on."""
    return ops.minimum(MIN_WAIT + scale * (1 - finished) ** power, MAX_WAIT)


def finished_from_shift(shift: Array, threshold: Array) -> Array:
    """Estimate `finished_prob` without a pause head: divide a shift's odds by the threshold's."""
    ends, goes_on = shift * (1 - threshold), (1 - shift) * threshold
    return ends / (ends + goes_on)
