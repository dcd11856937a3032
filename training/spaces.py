"""The values that a search tries, and the order in which keras-tuner proposes them."""

import logging
import math
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from zoo.errors import ZooError, unknown
from zoo.settings import Config

log = logging.getLogger(__name__)

MAX_TRIALS = 1000
DEFAULT_TRIALS = 10

_RANGE = re.compile(r"([-+]?[\d.]*\d(?:e[-+]?\d+)?)\.\.([-+]?[\d.]*\d(?:e[-+]?\d+)?)", re.I)


class Range(NamedTuple):
    """Drawn on a log scale if `high` is ten times a positive `low` or more, or else evenly."""

    low: float
    high: float


Space = Mapping[str, Sequence[Any] | Range]


def read_space(config: type[Config], assignments: Iterable[str]) -> Space:
    """From `--try KEY=A,B,C` and `--try KEY=LOW..HIGH`. A repeated key adds values."""
    space: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise ZooError(f"--try takes KEY=A,B,C or KEY=LOW..HIGH, but got {assignment!r}.")
        if name not in config.model_fields:
            raise unknown("setting", name, config.model_fields)
        ends = _RANGE.fullmatch(text.strip())
        if isinstance(space.get(name), Range) or (ends and name in space):
            raise ZooError(f"--try {name} takes either values or one range.")
        if ends:
            try:
                space[name] = Range(*map(float, ends.groups()))
            except ValueError:
                raise ZooError(f"--try {assignment} is not a range of two numbers.") from None
            continue
        is_json = config.accepts(name, list) or config.accepts(name, dict)
        for each in [text] if is_json else text.split(","):
            value = config.read_assignments([f"{name}={each.strip()}"])[name]
            space.setdefault(name, []).append(value)
    return space


def plan(config: type[Config], space: Space, trials: int | None, seed: int) -> list[dict[str, Any]]:
    """Each trial's settings: a whole grid or, with `trials` or a range, a seeded random draw.

    Neither depends on results, so all can be checked before the first is trained. More `trials`
    give the same ones first.
    """
    import keras_tuner

    declared = keras_tuner.HyperParameters()
    for name, values in space.items():
        _declare(declared, config, name, values)
    if not space:
        raise ZooError("Give a setting to search, such as --try learning_rate=0.001,0.005.")
    at_random = trials is not None or any(isinstance(values, Range) for values in space.values())
    count = math.prod(map(len, space.values())) if not at_random else trials
    if not 0 < (count := DEFAULT_TRIALS if count is None else count) <= MAX_TRIALS:
        raise ZooError(f"A search has 1 to {MAX_TRIALS:,} trials, not {count:,}. Set --trials.")
    proposed: list[dict[str, Any]] = []

    kind: Any = keras_tuner.RandomSearch if at_random else keras_tuner.GridSearch

    class Planner(kind):
        def run_trial(self, trial: Any, **_: Any) -> float:
            drawn = trial.hyperparameters.values
            proposed.append({name: _value(values, drawn[name]) for name, values in space.items()})
            return 0.0

    with tempfile.TemporaryDirectory() as scratch:
        # It takes a seed of 0 for none.
        tuner = Planner(
            max_trials=count, seed=seed + 1, hyperparameters=declared, directory=scratch
        )
        tuner.search(verbose=0)
    if len(proposed) < count:
        log.info("The draws began to repeat, so there are %d trials.", len(proposed))
    return proposed


def _declare(declared: Any, config: type[Config], name: str, values: Sequence[Any]) -> None:
    if name not in config.model_fields:
        raise unknown("setting", name, config.model_fields)
    if not isinstance(values, Range):
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise ZooError(f"Give a list of values for {name}, or a Range.")
        declared.Choice(name, list(range(len(values))))  # by place: a value may be of any type
        return
    low, high = values
    whole = config.accepts(name, int) and not config.accepts(name, float)
    if not (whole or config.accepts(name, float)) or not low < high:
        raise ZooError(f"A range is of a number, from low to high, but got {name}={low}..{high}.")
    if whole and math.ceil(low) >= math.floor(high):
        raise ZooError(f"{name} is a whole number, and {low}..{high} holds fewer than two.")
    sampling = "log" if 0 < 10 * low <= high else "linear"
    if whole:
        declared.Int(name, math.ceil(low), math.floor(high), sampling=sampling)
    else:
        declared.Float(name, low, high, sampling=sampling)


def _value(values: Sequence[Any], drawn: Any) -> Any:
    if not isinstance(values, Range):
        return values[drawn]
    return (
        drawn if isinstance(drawn, int) else min(max(float(f"{drawn:.3g}"), values[0]), values[1])
    )
