"""Resuming a run that an earlier release began, although defaults and shipped models change."""

import logging
from collections.abc import Container, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from training.data.training_data import TrainingData
from training.engine import run_directory
from zoo.settings import Config

log = logging.getLogger(__name__)


def read_start(path: Path) -> dict[str, Any] | None:
    """Return the record of how the run in `path` began, or None if it has no checkpoint."""
    if not (path / run_directory.LATEST).exists():
        return None
    return run_directory.read_record(path / run_directory.IDENTITY, "settings", "digests")


def config_as_started(config: Config, recorded: Mapping[str, Any], given: Container[str]) -> Config:
    """Give the settings that are not `given` the values that the run's release had for them."""
    today = {name: field.default for name, field in type(config).model_fields.items()}
    changed = {}
    for name, value in (today | dict(config.earlier_defaults)).items():
        if name in given or getattr(config, name) == value:
            continue
        if name not in recorded:
            log.info(
                "The run began before the setting %s existed, and goes on with %s.", name, value
            )
            changed[name] = value
        elif recorded[name] == value and getattr(config, name) == today[name]:
            changed[name] = value  # the default has changed since
    return config.model_copy(update=changed)


def data_as_started(data: TrainingData, digests: dict[str, str]) -> TrainingData:
    """Keep the credits and terms of a --from model that has been replaced since the run began."""
    if not (data.source and (earlier := data.task.replaced_models.get(data.source.name))):
        return data
    own_credits = data.about.data[: len(data.about.data) - len(data.source.manifest.data)]
    about = {"terms": earlier.terms, "data": [*own_credits, *earlier.data]}
    candidate = replace(data, about=data.about.model_copy(update=about))
    return data if run_directory.changed_digests(digests, candidate.digests) else candidate
