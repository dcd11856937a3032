"""Distillation: a trained model labels texts, and a new model learns from its answers."""

import functools
import gzip
import hashlib
import json
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import zoo
from training.data.readers.unlabelled import read_unlabelled
from training.data.sources import Data
from training.engine import run_directory
from training.engine.cluster import Cluster
from training.tasks.base import TrainingTask, get_training_task, supports
from zoo.errors import ZooError
from zoo.export.fingerprint import spec_digest
from zoo.family import Result
from zoo.io.chunks import chunked
from zoo.io.files import write_atomically
from zoo.settings import Config
from zoo.storage.folder import WEIGHTS, ModelFolder
from zoo.storage.manifest import CardText, DataCredit

log = logging.getLogger(__name__)

CHUNK_CHARACTERS = 50_000  # the answers are saved after each such chunk
REPORT_SECONDS = 30


@dataclass
class Teacher:
    """A model, and the texts that it labels for the run in `out`.

    Its answers are saved in the run's folder as they come, so that they are computed only once.
    """

    model: ModelFolder | zoo.Model
    unlabelled: Data
    encoding: str
    out: Path
    cluster: Cluster
    deadline: float  # a `time.monotonic` value
    source_names: Sequence[str] = ()

    @property
    def folder(self) -> ModelFolder:
        """Return the teacher's model folder."""
        return self.model.folder if isinstance(self.model, zoo.Model) else self.model

    def check(self, family: str) -> None:
        """Refuse a student of a `family` that cannot learn from this teacher."""
        own = self.folder.spec.family
        if own.name != family:
            raise ZooError(
                f"--teacher {self.folder.name} is a {own.name} model, not a {family} one."
            )
        if not supports(get_training_task(own), "examples_from_teacher"):
            raise ZooError(f"The family {family} cannot learn from a teacher. Use --train.")

    def label(self, task: TrainingTask, config: Config, exclude: Sequence[Any]) -> list[Any]:
        """Return an example for each unlabelled text, except for those among `exclude`."""
        spec = self.folder.spec
        if column := getattr(config, "text_column", None):
            spec = replace(spec, config=spec.config.model_copy(update={"text_column": column}))
        inputs, self.source_names = read_unlabelled(
            self.unlabelled, spec, self.encoding, config.header
        )
        examples: list[Any] = []
        options = task.teacher_options(spec, config)
        done, reported, started = 0, time.monotonic(), time.monotonic()
        log.info("%s labels %s texts.", self.folder.name, f"{len(inputs):,}")
        for chunk in chunked(inputs, CHUNK_CHARACTERS, spec.task().length):
            answer = functools.partial(self._answers, task, chunk, options)
            examples += task.examples_from_teacher(chunk, self.cluster.run_on_chief(answer))
            done += len(chunk)
            if (now := time.monotonic()) > reported + REPORT_SECONDS and done < len(inputs):
                left = timedelta(seconds=round((now - started) * (len(inputs) / done - 1)))
                log.info("Labelled %s texts. %s left.", f"{done:,}", left)
                reported = now
        held_out = set(task.texts(exclude))
        texts = task.texts(examples)
        kept = [each for each, text in zip(examples, texts, strict=True) if text not in held_out]
        vars(self).pop("_loaded", None)  # which frees its memory
        if len(kept) < len(inputs):
            log.info(
                "Left out %d texts that got no label, and %d that are validation data.",
                *(len(inputs) - len(examples), len(examples) - len(kept)),
            )
        if not kept:
            raise ZooError(
                "No unlabelled text is left to learn from. Give texts like the teacher's."
            )
        return kept

    def credit(self, about: CardText) -> CardText:
        """Add the texts and the teacher to a card. The terms of the teacher's data apply too."""
        teacher = self.folder
        note = "Labelled by a model."
        texts = [DataCredit(name=name, note=note) for name in self.source_names]
        return CardText(
            data=[*about.data, *texts, *teacher.manifest.data],
            terms="; ".join(dict.fromkeys(filter(None, [about.terms, teacher.manifest.terms]))),
            recipe=f"{about.recipe} Distilled from `{teacher.name}`.".strip(),
        )

    def _answers(
        self, task: TrainingTask, inputs: list[Any], options: Mapping[str, Any]
    ) -> list[Result]:
        """Return the teacher's results for a chunk: those that were saved, or else new ones."""
        key = json.dumps([self._identity, inputs, *options.items()], default=repr).encode()
        name = f".answers-{hashlib.sha256(key).hexdigest()[:24]}.json.gz"
        path = self.out / run_directory.CHECKPOINTS / name
        if not path.exists():
            if time.monotonic() >= self.deadline:
                raise ZooError("Paused while the teacher labels. Run the same command to go on.")
            results = list(map(task.condense_answer, self._loaded.predict(inputs, **options)))
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, gzip.compress(json.dumps(results).encode(), 1))
        return json.loads(gzip.decompress(path.read_bytes()))

    @functools.cached_property
    def _identity(self) -> list[str]:
        """Return digests that change whenever the teacher's answers may."""
        with (self.folder.path / WEIGHTS).open("rb") as file:
            weights = hashlib.file_digest(file, "sha256").hexdigest()
        return [spec_digest(self.folder.spec), weights, getattr(self.model, "runtime", "float32")]

    @functools.cached_property
    def _loaded(self) -> zoo.Model:
        if isinstance(self.model, zoo.Model):
            return self.model.without_defaults()  # an option could change the answers' form
        return zoo.Model(self.model)
