"""Resuming a run that an earlier release began, although defaults and shipped models change."""

import logging
from collections.abc import Container, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from training.data.training_data import TrainingData
from training.engine import run_directory
from training.engine.cluster import Cluster
from zoo.family import ModelSpec
from zoo.settings import Config
from zoo.storage.folder import MANIFEST, open_folder
from zoo.storage.manifest import Base, CardText

log = logging.getLogger(__name__)


def read_start(path: Path) -> dict[str, Any] | None:
    """Return the record of how the run in `path` began, or None if it has no checkpoint.

    Its "card" is the text of the run's model card, or None if no model has been saved yet.
    """
    if not (path / run_directory.LATEST).exists():
        return None
    record = run_directory.read_record(path / run_directory.IDENTITY, "settings", "digests")
    manifest = open_folder(path).manifest if (path / MANIFEST).exists() else None
    return record | {"card": manifest and manifest.model_dump(include=set(CardText.model_fields))}


def _structure_as_started(config: Config, recorded: Mapping[str, Any]) -> Config:
    """Restore the settings that the --from model decided, since a release may have replaced it."""
    now = config.model_dump(mode="json")
    changed = {
        name: recorded[name]
        for name in config.structural()
        if recorded.get(name, now[name]) != now[name]
    }
    started = type(config).from_saved(now | changed)
    return config.model_copy(update={name: getattr(started, name) for name in changed})


def config_as_started(
    config: Config, recorded: Mapping[str, Any], given: Container[str], *, has_source: bool
) -> Config:
    """Give the settings that are not `given` the values that the run's release had for them."""
    if has_source:
        config = _structure_as_started(config, recorded)
    today = {name: field.default for name, field in type(config).model_fields.items()}
    earliest, changed = today | dict(config.earlier_defaults), {}
    for name, value in earliest.items():
        if name in given or getattr(config, name) == value:
            continue
        if name not in recorded:
            log.info(
                "The run began before the setting %s existed, and goes on with %s.", name, value
            )
            changed[name] = value
        elif recorded[name] == value and getattr(config, name) == today[name]:
            changed[name] = value  # the default has changed since
    for name, (earlier, present) in config.changed_dependent_defaults.items():
        is_default = name not in given and getattr(config, name) in (today[name], present)
        if is_default and recorded.get(name, earliest[name]) == earlier:
            changed[name] = earlier
    return config.model_copy(update=changed)


def data_as_started(data: TrainingData, start: Mapping[str, Any]) -> TrainingData:
    """Keep the credits and terms of a --from model that has been replaced since the run began."""
    if not data.source:
        return data
    if start["card"]:
        earlier = CardText(**start["card"])
        credits = earlier.data
    elif replaced := data.task.replaced_models.get(data.source.name):
        own_credits = data.about.data[: len(data.about.data) - len(data.source.manifest.data)]
        earlier, credits = replaced, [*own_credits, *replaced.data]
    else:
        return data
    about = data.about.model_copy(update={"terms": earlier.terms, "data": credits})
    candidate = replace(data, about=about)
    return data if run_directory.changed_digests(start["digests"], candidate.digests) else candidate


def spec_as_saved(spec: ModelSpec, path: Path, cluster: Cluster) -> ModelSpec | None:
    """Return `spec` with the assets and base of the model in `path`, or None if there is none."""

    def read() -> dict[str, Any] | None:
        if not (path / MANIFEST).exists():
            return None
        saved = open_folder(path).spec
        # A Hub name may now stand for a newer revision. A folder is checked against the record.
        base = saved.base.model_dump() if saved.base and not saved.base.is_local else None
        # Workers exchange JSON, and Latin-1 maps each byte to one character.
        return {"assets": {k: v.decode("latin-1") for k, v in saved.assets.items()}, "base": base}

    if not (found := cluster.run_on_chief(read)):
        return None
    assets = {name: text.encode("latin-1") for name, text in found["assets"].items()}
    return replace(spec, assets=assets, base=Base(**found["base"]) if found["base"] else spec.base)
