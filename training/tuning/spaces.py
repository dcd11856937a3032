"""The values that a search tries, and the order in which it tries them."""

import logging
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from zoo.errors import ZooError, unknown_name
from zoo.settings import Config

log = logging.getLogger(__name__)

MAX_TRIALS = 1000
DEFAULT_TRIALS = 10
DRAWS_PER_TRIAL = 20  # repeated draws are skipped, so a small space needs spare ones

_RANGE = re.compile(r"([-+]?[\d.]*\d(?:e[-+]?\d+)?)\.\.([-+]?[\d.]*\d(?:e[-+]?\d+)?)", re.I)


class Range(NamedTuple):
    """An interval from which `tune` draws a numeric setting at random.

    The draw is log-uniform if `low` is positive and `high` is at least ten times as large, and
    otherwise uniform. An integer setting gets whole numbers.

    Args:
        low: The smallest value.
        high: The largest value.

    Example:
        space = {"learning_rate": Range(1e-4, 1e-2), "dropout": Range(0.1, 0.5)}
    """

    low: float
    high: float


Space = Mapping[str, Sequence[Any] | Range]


def read_space(config: type[Config], assignments: Iterable[str]) -> Space:
    """Parse `--try KEY=A,B,C` and `--try KEY=LOW..HIGH` values. A repeated key adds values."""
    space: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise ZooError(f"--try takes KEY=A,B,C or KEY=LOW..HIGH, but got {assignment!r}.")
        if name not in config.model_fields:
            raise unknown_name("setting", name, config.model_fields)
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
    """Return each trial's settings: the whole grid or, with `trials` or a range, a seeded draw.

    The plan does not depend on results, so every trial can be checked before the first is trained.
    Raising `trials` keeps the earlier trials and adds new ones after them.
    """
    from sklearn.model_selection import ParameterGrid, ParameterSampler

    for name, values in space.items():
        _check_values(config, name, values)
    if not space:
        raise ZooError("Give a setting to search, such as --try learning_rate=0.001,0.005.")
    at_random = trials is not None or any(isinstance(values, Range) for values in space.values())
    count = math.prod(map(len, space.values())) if not at_random else trials
    if not 0 < (count := DEFAULT_TRIALS if count is None else count) <= MAX_TRIALS:
        raise ZooError(f"A search has 1 to {MAX_TRIALS:,} trials, not {count:,}. Set --trials.")
    if not at_random:
        return list(ParameterGrid(dict(space)))

    # Lists become distributions too. Given only lists, the sampler's order depends on the count.
    distributions = {name: _distribution(config, name, values) for name, values in space.items()}
    proposed: list[dict[str, Any]] = []
    for draw in ParameterSampler(distributions, DRAWS_PER_TRIAL * count, random_state=seed):
        trial = {
            name: _value_from_draw(config, name, values, draw[name])
            for name, values in space.items()
        }
        if trial not in proposed:
            proposed.append(trial)
        if len(proposed) == count:
            return proposed
    log.info("The draws began to repeat, so there are %d trials.", len(proposed))
    return proposed


def resume_plan(
    config: type[Config],
    space: Space,
    planned: Sequence[dict[str, Any]],
    recorded: Sequence[Mapping[str, Any]],
) -> list[dict[str, Any]]:
    """Put the recorded trials first, and fill up to the planned count with new ones.

    A recorded value that `space` lacks is replaced with one that it has, so the caller finds the
    contradiction when it compares the trial with the record.
    """
    # Planned trials are matched first, because a record cannot tell two files of one name apart.
    unused = list(planned)
    forms = [{name: _json_value(config, name, each[name]) for name in space} for each in planned]
    kept = []
    for settings in recorded:
        if (form := {name: settings[name] for name in space}) in forms:
            kept.append(unused.pop(forms.index(form)))
            forms.remove(form)
        else:
            kept.append(
                {name: _fit_to_space(config, name, space[name], form[name]) for name in space}
            )
    return [*kept, *unused][: len(planned)]


def _json_value(config: type[Config], name: str, value: Any) -> Any:
    """Return a setting's value in the form in which JSON records it."""
    parsed = config.model_construct(**{name: config.read(name, {name: value})})
    return parsed.model_dump(mode="json", include={name})[name]


def _fit_to_space(config: type[Config], name: str, values: Sequence[Any], recorded: Any) -> Any:
    """Clip `recorded` to a range, or return the listed value that matches it, or else the first."""
    if not isinstance(values, Range):
        return next(
            (each for each in values if _json_value(config, name, each) == recorded), values[0]
        )
    low, high = _bounds(config, name, values)
    return low if recorded is None else min(max(recorded, low), high)


def _check_values(config: type[Config], name: str, values: Sequence[Any]) -> None:
    """Raise `ZooError` unless `name` is a setting and `values` is a usable list or range for it."""
    if name not in config.model_fields:
        raise unknown_name("setting", name, config.model_fields)
    if not isinstance(values, Range):
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise ZooError(f"Give a list of values for {name}, or a Range.")
        return
    low, high = values
    if not (config.accepts(name, int) or config.accepts(name, float)) or not low < high:
        raise ZooError(f"A range is of a number, from low to high, but got {name}={low}..{high}.")
    if not config.accepts(name, float) and math.ceil(low) >= math.floor(high):
        raise ZooError(f"{name} is a whole number, and {low}..{high} holds fewer than two.")


def _bounds(config: type[Config], name: str, values: Range) -> tuple[float, float]:
    """Return a range's ends, rounded inwards if the setting is an integer."""
    if config.accepts(name, float):
        return values
    return math.ceil(values.low), math.floor(values.high)


def _distribution(config: type[Config], name: str, values: Sequence[Any]) -> Any:
    """Return the SciPy distribution to draw from: over a range's values or a list's indices."""
    from scipy import stats

    if not isinstance(values, Range):
        return stats.randint(0, len(values))
    low, high = _bounds(config, name, values)
    if not config.accepts(name, float):
        high += 1  # the draw is rounded down
    if 0 < 10 * values.low <= values.high:
        return stats.loguniform(low, high)
    return stats.uniform(low, high - low)


def _value_from_draw(config: type[Config], name: str, values: Sequence[Any], drawn: Any) -> Any:
    """Convert a draw to the setting's value: a list's item, or a rounded number in the range."""
    if not isinstance(values, Range):
        return values[drawn]
    rounded = float(f"{drawn:.3g}") if config.accepts(name, float) else math.floor(drawn)
    return _fit_to_space(config, name, values, rounded)
