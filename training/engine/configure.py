"""Merging a run's settings from defaults, the model it starts from, TOML and explicit values."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from training.tasks.base import TrainingTask
from zoo.errors import ZooError
from zoo.family import Family
from zoo.io.files import read_lines
from zoo.settings import Config
from zoo.storage.folder import ModelFolder


def read_toml(path: str | os.PathLike[str], config: type[Config]) -> dict[str, Any]:
    """Read a TOML file of `config`'s settings. For an optional one, "none" means None."""
    try:
        values = tomllib.loads("\n".join(read_lines(Path(path))))
    except tomllib.TOMLDecodeError as error:
        raise ZooError(f"{path} is not valid TOML: {error}.") from None
    return {name: config.read_none(name, value) for name, value in values.items()}


def configure(
    family: Family,
    given: Mapping[str, Any],
    source: ModelFolder | None,
    task: TrainingTask,
    defaults: Mapping[str, Any] = {},
) -> Config:
    """Build a run's config from the `given` settings and `defaults`, over the family's own.

    When fine-tuning `source`, the task's fine-tuning defaults and inherited settings apply too, and
    the source's structural settings cannot be changed.
    """
    if source is None:
        return family.config.parse({**defaults, **given})
    if source.spec.family is not family:
        raise ZooError(
            f"--from {source.name} is a {source.manifest.family} model, not a {family.name} one."
        )
    kept = {name: getattr(source.spec.config, name) for name in family.config.structural()}
    inherited = task.inherited_settings(source.spec.config)
    defaults = {**defaults, **task.fine_tuning_defaults, **inherited}
    config = family.config.parse({**defaults, **kept, **given})
    requested, before = (each.model_dump(mode="json") for each in (config, source.spec.config))
    for name in kept:
        if requested[name] != before[name]:
            raise ZooError(
                f"{source.name} was built with {name}={before[name]}, which --from cannot change. "
                "Leave the setting out, or train without --from."
            )
    return config
