"""Loading one version of a model on either engine, and warming it up."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo import Model, ZooError
from zoo.export.saved_model import DESCRIPTION
from zoo.family import ModelSpec, Task
from zoo.model import Predictor
from zoo.runtime.engine import Engine, require_tensorflow
from zoo.storage.folder import MANIFEST, read_description
from zoo.storage.manifest import Manifest

if TYPE_CHECKING:
    from zoo.runtime.tensorflow_engine import TensorFlowEngine


class SavedModel:
    """A loaded SavedModel, with its SignatureDefs by name in TensorFlow Serving's JSON format."""

    def __init__(self, path: Path, signatures: Any) -> None:
        from google.protobuf.json_format import MessageToDict
        from tensorflow.core.protobuf import saved_model_pb2

        self.signatures: TensorFlowEngine = signatures
        # They are read now, because the files may be deleted while it serves.
        saved = saved_model_pb2.SavedModel.FromString((path / "saved_model.pb").read_bytes())
        self.signature_defs = {
            name: MessageToDict(
                each, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
            )
            for name, each in saved.meta_graphs[0].signature_def.items()
        }

    def input_specs(self, name: str) -> dict[str, Any]:
        """Return the `TensorSpec` of each input of the signature `name`."""
        return self.signatures.traced[name].structured_input_signature[1]


class Version:
    """One version of a model, loaded in memory.

    Args:
        number: The version's number.
        manifest: The contents of its model.json.
        spec: Its family and settings.
        signatures: The engine that answers every route but TensorFlow Serving's.
        saved_model: The SavedModel for those routes, or a function that loads it when needed.
    """

    def __init__(
        self,
        number: int,
        manifest: Manifest,
        spec: ModelSpec,
        signatures: Engine,
        saved_model: SavedModel | Callable[[], SavedModel],
    ) -> None:
        self.number, self.manifest, self.spec, self.signatures = number, manifest, spec, signatures
        self.created = int(time.time())
        self._saved_model, self._lock = saved_model, threading.Lock()

    @classmethod
    def of(cls, model: Model, number: int = 1) -> Version:
        """Wrap a `zoo.Model` as a version. One that runs a SavedModel has that export's number."""
        folder = model.folder
        if model.runtime == "savedmodel":
            saved = SavedModel(model.export_path, model.signatures)
            number = int(model.export_path.name)
            return cls(number, folder.manifest, model.spec, model.signatures, saved)

        def load_saved_model() -> SavedModel:
            instead = f"Post to /api/{model.name}/{next(iter(model.spec.tasks))}"
            if folder.is_onnx_export:
                raise ZooError(
                    f"This route answers from a SavedModel, and {model.name} is an ONNX export. "
                    f"{instead}, or serve the model that it was exported from."
                )
            require_tensorflow(f"{instead}. This route answers from a SavedModel, and so")
            loaded = model.on("savedmodel")
            return SavedModel(loaded.export_path, loaded.signatures)

        return cls(number, folder.manifest, model.spec, model.signatures, load_saved_model)

    def saved_model(self) -> SavedModel:
        """Return the version's SavedModel. The first call may have to build and load it."""
        with self._lock:
            if not isinstance(self._saved_model, SavedModel):
                self._saved_model = self._saved_model()
            return self._saved_model

    @property
    def loaded_saved_model(self) -> SavedModel | None:
        """Return the version's SavedModel if it has been loaded."""
        return self._saved_model if isinstance(self._saved_model, SavedModel) else None


def load_export(path: Path) -> Version:
    """Load a numbered SavedModel export as a version, and warm it up."""
    require_tensorflow("A SavedModel")
    from zoo.runtime.tensorflow_engine import load_saved_model

    description_path = next(
        (p for p in (path / DESCRIPTION, path.parent / MANIFEST) if p.is_file()), None
    )
    if description_path is None:
        raise ZooError(f"{path} has no {DESCRIPTION}. Write it anew with `zoo export`.")
    manifest, spec = read_description(description_path)
    saved = SavedModel(path, load_saved_model(path, manifest.needs_tensorflow_text))
    warm_up(Predictor(spec, saved.signatures))
    texts = dict.fromkeys(saved.input_specs("serving_default"), np.array(["a"], object))
    saved.signatures["serving_default"](**texts)
    return Version(int(path.name), manifest, spec, saved.signatures, saved)


def warm_up(model: Predictor) -> None:
    """Run each task, because the first call of a signature can take seconds."""
    for name, task in model.spec.tasks.items():
        usual, *flagged = _warm_up_options(task)
        model.predict(task.examples[:1], name, **usual)
        for options in flagged:
            with suppress(ZooError):  # a model may lack what a flag asks for
                model.predict(task.examples[:1], name, **options)
        if task.stream:
            single = {"num_beams": 1, "num_return_sequences": 1, "max_new_tokens": 2}
            list(model.stream(task.examples[0], name, **single))


def _warm_up_options(task: Task) -> list[dict[str, Any]]:
    """Return sets of options that reach the task's signatures, since a flag may pick another."""
    fields = task.options.model_fields
    if "max_new_tokens" in fields:
        return [{"max_new_tokens": 2}]
    return [{}, *({name: True} for name, field in fields.items() if field.default is False)]
