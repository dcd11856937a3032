"""What a run is to learn from: settings and data, read and checked before any model is fetched."""

import functools
import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from training.configure import configure, read_toml
from training.readers.sources import Data
from training.tasks import Curriculum, Examples, get_curriculum
from zoo.bases import is_checkpoint
from zoo.family import get_family
from zoo.folder import Folder, open_folder
from zoo.manifest import About, DataCredit
from zoo.settings import Config

Place = str | os.PathLike[str]


@dataclass(frozen=True)
class Lesson:
    curriculum: Curriculum
    config: Config
    source: Folder | None  # the model to start from
    examples: Examples
    held: Examples
    held_name: str
    about: About

    @functools.cached_property
    def digests(self) -> dict[str, str]:
        """Of what a run depends on, beyond the values of its settings."""
        found = {"training data": digest(self.examples), "validation data": digest(self.held)}
        # A checkpoint has the first model's weights, but the card takes its name and terms anew.
        found["--from model"] = digest([self.about.recipe, self.about.terms])
        for name, path in () if self.source else self.config:
            if isinstance(path, Path) and path.is_file():
                with path.open("rb") as file:
                    found[f"contents of {name}"] = hashlib.file_digest(file, "sha256").hexdigest()
        return found


def choose(
    family: str, from_model: Place | None, toml: Place | None, settings: Mapping[str, Any]
) -> tuple[Curriculum, Config, Folder | None]:
    declared = get_family(family)
    curriculum = get_curriculum(declared)
    if from_model and is_checkpoint(from_model):
        settings, from_model = {"base": str(from_model), **settings}, None
    source = open_folder(from_model) if from_model else None
    given = {**(read_toml(toml, declared.config) if toml else {}), **settings}
    return curriculum, configure(declared, given, source, curriculum), source


def read_lesson(
    curriculum: Curriculum,
    config: Config,
    source: Folder | None,
    *,
    train: Data,
    valid: Data | None,
    encoding: str,
) -> Lesson:
    examples, names = curriculum.load(train, encoding, config)
    if valid is None:
        examples, held = curriculum.split(examples, config)
        held_name = f"validation: {config.valid_share:.0%} of the training data, held out"
    else:
        held, held_names = curriculum.load(valid, encoding, config, ["validation"])
        held_name = f"validation: {', '.join(held_names)}"
    curriculum.check(examples, held, config, source.blueprint if source else None)
    return Lesson(curriculum, config, source, examples, held, held_name, _about(names, source))


def _about(names: list[str], source: Folder | None) -> About:
    credits = [DataCredit(name=name) for name in names]
    if source is None:
        return About(data=credits)
    # The terms of what the first model learnt from still bind this one.
    return About(
        data=[*credits, *source.manifest.data],
        terms=source.manifest.terms,
        recipe=f"Trained further from `{source.name}`.",
    )


def digest(values: Iterable[Any]) -> str:
    running = hashlib.sha256()
    for value in values:
        running.update(ascii(value).encode() + b"\n")
    return running.hexdigest()
