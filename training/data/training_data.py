"""A run's settings and data, which are read and checked before any model is fetched."""

import functools
import hashlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras

from training.data.pipelines import Batches
from training.data.sources import Data
from training.data.teacher import Teacher
from training.engine.configure import configure, read_toml
from training.engine.seeding import seeded
from training.tasks.base import TrainingTask, get_training_task
from zoo.family import ModelSpec, get_family
from zoo.settings import Config
from zoo.storage.folder import ModelFolder, open_folder
from zoo.storage.manifest import CardText, DataCredit
from zoo.storage.pretrained.bases import is_checkpoint
from zoo.storage.pretrained.keras_presets import is_preset_name, store_if_object

PathLike = str | os.PathLike[str]

TEACHER_VALIDATION = 450  # the most of a teacher's labels that are held out, since it has many


@dataclass(frozen=True)
class TrainingData:
    """A run's task and settings, its training and validation examples, and its card's text."""

    task: TrainingTask
    config: Config
    source: ModelFolder | None  # the model to start from
    examples: Sequence[Any]
    validation: Sequence[Any]
    validation_name: str
    about: CardText
    held_out: bool = False  # whether the validation examples were taken from the training data

    def create_spec(self) -> ModelSpec:
        """Learn the model's vocabularies, or take those of the --from model."""
        if self.source:
            return self.task.extend_spec(self.examples, self.config, self.source.spec)
        return self.task.create_spec(self.examples, self.config)

    def create_network(
        self, spec: ModelSpec, scope: Callable[[], Any] = nullcontext, *, resumed: bool = False
    ) -> tuple[keras.Model, Batches]:
        """Build the network with its initial weights, and the training batches for it.

        The network of a `resumed` run gets no initial weights, because a checkpoint will fill it.
        `scope` gives the context, such as a strategy's, in which variables are created.
        """
        task, source, weights = self.task, self.source, None
        if source and not resumed:
            weights = task.transfer_weights(source.weights(), source.spec, spec)
        with scope(), seeded(spec.config.seed):
            network = spec.network(weights)
        batches = task.precompute(network, spec.config, task.batches(self.examples, spec, True))
        if not (source or resumed):
            task.initialize(network, spec, self.examples, batches)
        elif not resumed:
            task.initialize_additions(network, spec, batches)
        return network, batches

    @functools.cached_property
    def digests(self) -> dict[str, str]:
        """Return hashes of the run's inputs by name: its data, --from model and settings' files."""
        digests = {
            "training data": digest(self.examples),
            "validation data": digest(self.validation),
        }
        # A checkpoint has the --from model's weights, but the card takes its name and terms anew.
        digests["--from model"] = digest([self.about.recipe, self.about.terms])
        for name, path in () if self.source else self.config:
            if isinstance(path, Path) and path.is_file():
                with path.open("rb") as file:
                    digests[f"contents of {name}"] = hashlib.file_digest(file, "sha256").hexdigest()
        return digests


def choose_config(
    family: str,
    from_model: PathLike | None,
    toml: PathLike | None,
    settings: Mapping[str, Any],
    teacher: Teacher | None = None,
    *,
    custom: bool = False,
) -> tuple[TrainingTask, Config, ModelFolder | None]:
    """Return the family's training task, the run's config, and the model to start from, if any.

    `settings` override the `toml` file. A student has defaults of its own, and so has a model for
    `custom` training code. A bare checkpoint as `from_model` becomes the `base` setting.
    """
    model_family = get_family(family)
    task = get_training_task(model_family)
    from_model = store_if_object(from_model)
    if "base" in settings:
        settings = {**settings, "base": store_if_object(settings["base"])}
    if from_model and (is_checkpoint(from_model) or is_preset_name(from_model)):
        settings, from_model = {"base": str(from_model), **settings}, None
    source = open_folder(from_model) if from_model else None
    given = {**(read_toml(toml, model_family.config) if toml else {}), **settings}
    defaults = task.custom_defaults if custom else {}
    if teacher:
        defaults = task.student_defaults(teacher.folder.spec, given)
    return task, configure(model_family, given, source, task, defaults), source


def read_training_data(
    task: TrainingTask,
    config: Config,
    source: ModelFolder | None,
    *,
    train: Data | None,
    valid: Data | None,
    encoding: str,
    teacher: Teacher | None = None,
) -> TrainingData:
    """Read and check the examples. Without `valid`, hold out a share of `train` for validation.

    A `teacher` labels its texts last, so that a mistake in the other data shows first. They are
    held out only if there is no other data.
    """
    examples, names = ([], []) if train is None else task.load(train, encoding, config)
    validation: Sequence[Any] = []
    validation_name = f"{config.valid_share:.0%} of the training data, held out"
    if valid is not None:
        reading = task.validation_config(examples, config)
        validation, validation_names = task.load(valid, encoding, reading, ["validation"])
        validation_name = ", ".join(validation_names)
    elif examples:
        examples, validation = task.split(examples, config)
    if teacher:
        labelled = teacher.label(task, config, exclude=validation)
        if not validation:
            share = min(config.valid_share, TEACHER_VALIDATION / len(labelled))
            labelled, validation = task.split(
                labelled, config.model_copy(update={"valid_share": share})
            )
            validation_name = f"{len(validation):,} of the teacher's labels, held out"
        examples = [*examples, *labelled]
    if valid is not None:
        validation = task.prepare_validation(examples, validation)
    task.check(examples, validation, config, source.spec if source else None)
    about = card_text(names, source)
    about = teacher.credit(about) if teacher else about
    name = f"validation: {validation_name}"
    return TrainingData(task, config, source, examples, validation, name, about, valid is None)


def card_text(names: list[str], source: ModelFolder | None) -> CardText:
    """Return the card's text, which credits the data sources `names` and those of `source`."""
    credits = [DataCredit(name=name) for name in names]
    if source is None:
        return CardText(data=credits)
    # The terms of the --from model's data also apply to this model.
    return CardText(
        data=[*credits, *source.manifest.data],
        terms=source.manifest.terms,
        recipe=f"Trained further from `{source.name}`.",
    )


def digest(values: Iterable[Any]) -> str:
    """Return the SHA-256 hex digest of the values' `ascii` representations, in order."""
    hasher = hashlib.sha256()
    for value in values:
        hasher.update(ascii(value).encode() + b"\n")
    return hasher.hexdigest()
