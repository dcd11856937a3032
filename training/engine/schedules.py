"""Learning-rate schedules, as a pure function of where the run stands."""

import math

from zoo.settings import Config


def learning_rate(config: Config, *, step: int, steps_per_epoch: int, plateaus: int) -> float:
    """Return the learning rate at `step`, counted from 0, after the given number of plateaus."""
    total = config.epochs * steps_per_epoch
    warmup = int(config.warmup * total)
    if step < warmup:
        return config.learning_rate * (step + 1) / warmup
    done = (step - warmup) / (total - warmup)
    match config.schedule:
        case "cosine":
            factor = (1 + math.cos(math.pi * done)) / 2
        case "linear":
            factor = 1 - done
        case "exponential":
            factor = config.decay ** ((step - warmup) / steps_per_epoch)
        case "plateau":
            factor = config.decay**plateaus
        case "constant":
            factor = 1.0
    return config.learning_rate * factor
