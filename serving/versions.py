"""Loading one version of a model's export, and warming it up."""

import functools
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from zoo import Model, ZooError
from zoo.export.saved_model import DESCRIPTION, INT8, load_export
from zoo.family import ModelSpec, Signatures, Task
from zoo.model import Predictor
from zoo.runtime.options import Runtime
from zoo.runtime.tensorflow_internals import cancellable
from zoo.storage.folder import MANIFEST, read_description
from zoo.storage.manifest import Manifest


@dataclass(frozen=True, eq=False)
class Version:
    """One numbered export, loaded in memory, with its manifest and spec."""

    path: Path
    manifest: Manifest
    spec: ModelSpec
    loaded: Any  # has the signatures, and owns their variables
    created: int = field(default_factory=lambda: int(time.time()))

    @classmethod
    def of(cls, model: Model) -> "Version":
        """Wrap a `zoo.Model` as a version."""
        return cls(model.export_path, model.folder.manifest, model.spec, model)

    @property
    def number(self) -> int:
        """Return the version number, which is the name of the export's folder."""
        return int(self.path.name)

    @property
    def signatures(self) -> Signatures:
        """Return the export's callable signatures by name."""
        return self.loaded.signatures

    def cancellable(self) -> AbstractContextManager[Callable[[], None]]:
        """Return a context manager that yields a function to cancel signature calls inside it."""
        return cancellable()

    @functools.cached_property
    def signature_defs(self) -> dict[str, Any]:
        """Return the SignatureDefs by name, in TensorFlow Serving's JSON format."""
        from google.protobuf.json_format import MessageToDict
        from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

        graph = SavedModel.FromString((self.path / "saved_model.pb").read_bytes()).meta_graphs[0]
        json_options = {
            "always_print_fields_with_no_presence": True,
            "preserving_proto_field_name": True,
        }
        return {
            name: MessageToDict(each, **json_options) for name, each in graph.signature_def.items()
        }


def load_version(path: Path, runtime: Runtime) -> Version:
    """Load an export and warm up each task, because a signature's first call takes seconds."""
    import tensorflow as tf

    description_path = next(
        (p for p in (path / DESCRIPTION, path.parent / MANIFEST) if p.is_file()), None
    )
    if description_path is None:
        raise ZooError(f"{path} has no {DESCRIPTION}. Write it anew with `zoo export`.")
    manifest, spec = read_description(description_path)
    runtime = runtime if spec.family.has_int8 else "float32"
    if runtime == "int8" and not (path / INT8).exists():
        raise ZooError("it has no int8 runtime. Write it anew with `zoo export --quantize int8`.")
    version = Version(path, manifest, spec, load_export(manifest, path, runtime))
    _ = version.signature_defs  # read now, because the files may be deleted while it serves
    model = Predictor(spec, version.signatures)
    for name, task in spec.tasks.items():
        for options in _warm_up_options(task):
            model.predict(task.examples[:1], name, **options)
        if task.stream:
            single = {"num_beams": 1, "num_return_sequences": 1, "max_new_tokens": 2}
            list(model.stream(task.examples[0], name, **single))
    default: Any = version.signatures["serving_default"]
    default(**dict.fromkeys(default.structured_input_signature[1], tf.constant(["a"])))
    return version


def _warm_up_options(task: Task) -> list[dict[str, Any]]:
    """Return sets of options that reach the task's signatures, since a flag may pick another."""
    fields = task.options.model_fields
    if "max_new_tokens" in fields:
        return [{"max_new_tokens": 2}]
    return [{}, *({name: True} for name, field in fields.items() if field.default is False)]
