"""Model folders: finding, reading and writing them."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import platformdirs
from pydantic import ValidationError

from zoo.errors import ZooError, unknown_name
from zoo.family import CHECKPOINT_FAMILY, ModelSpec, get_family
from zoo.io.files import write_atomically
from zoo.runtime.options import Runtime
from zoo.settings import validation_message
from zoo.storage.card import render_card
from zoo.storage.manifest import FORMAT_VERSION, CardText, Manifest, Measurement
from zoo.storage.notices import write_notices
from zoo.storage.pretrained.bases import is_checkpoint
from zoo.storage.pretrained.gpt2 import open_checkpoint
from zoo.storage.pretrained.keras_presets import is_preset_name, store_if_object
from zoo.storage.weights import Weights, read_arrays, write_arrays

if TYPE_CHECKING:
    import keras

MANIFEST = "model.json"
WEIGHTS = "weights.safetensors"

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the shipped models inside the package; a checkout keeps them beside it.
SHIPPED = (PACKAGE if (PACKAGE / "saved_models").is_dir() else PACKAGE.parent) / "saved_models"


class OnnxManifest(Manifest):
    """The model.json of an ONNX export."""

    onnx_format_version: int
    runtime: Literal["float32", "int8"]


@dataclass(frozen=True)
class ModelFolder:
    """An opened model folder: its path, its model.json and its spec. Weights are read on demand."""

    path: Path
    manifest: Manifest
    spec: ModelSpec

    @property
    def name(self) -> str:
        """Return the model's name, which is the folder's."""
        return self.path.name

    @property
    def is_onnx_export(self) -> bool:
        """Say whether `zoo export --format onnx` wrote the folder, which then only predicts."""
        return isinstance(self.manifest, OnnxManifest)

    @property
    def runtimes(self) -> tuple[Runtime, ...]:
        """Return the runtimes that the model can run in, the default first."""
        if isinstance(self.manifest, OnnxManifest):
            return (self.manifest.runtime,)
        if self.spec.has_int8:
            return ("float32", "int8", "savedmodel")
        return ("float32", "savedmodel")

    def choose_runtime(self, runtime: Runtime | None) -> Runtime:
        """Return `runtime`, or the default for None. Refuse one that the model cannot run in."""
        if runtime is None or runtime in self.runtimes:
            return runtime or self.runtimes[0]
        if self.is_onnx_export:
            raise ZooError(
                f"{self.path} is an ONNX export, which runs in {self.runtimes[0]} only. "
                f"For {runtime}, use the model folder that it was exported from."
            )
        raise ZooError(f"int8 is for the transformers. {self.name} runs in float32 only.")

    def weights(self) -> Weights:
        """Read the model's own weights, which leave out those frozen in its base."""
        if self.is_onnx_export:
            raise ZooError(
                f"{self.path} is an ONNX export, which can only predict. "
                "Use the model folder that it was exported from."
            )
        return read_arrays(self.path / WEIGHTS)

    def weights_stamp(self) -> tuple[int, int] | None:
        """Return a value that changes when the weights' file is replaced or deleted."""
        try:
            status = (self.path / WEIGHTS).stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns

    def network(self) -> keras.Model:
        """Build a new Keras network with the saved weights."""
        return self.spec.network(self.weights())


def shipped_names() -> list[str]:
    """Return the sorted names of the models that ship with Text Zoo."""
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{MANIFEST}"))


def path_of(model: str | os.PathLike[str]) -> Path:
    """Return the absolute path for a shipped model's name or a folder. It need not exist."""
    # A bare shipped name means the same in every working directory; "./name" is the folder.
    shipped = isinstance(model, str) and model in shipped_names()
    return SHIPPED / model if shipped else Path(os.path.abspath(os.path.expanduser(model)))


def open_folder(model: str | os.PathLike[str] | keras.Model) -> ModelFolder:
    """Open a shipped model by name, a model folder by path, or a bare checkpoint."""
    model = store_if_object(model)
    path = path_of(model)
    if not (path / MANIFEST).is_file() and (is_checkpoint(model) or is_preset_name(model)):
        path = _wrap_checkpoint(str(model))
    if not path.exists() and os.sep not in str(model):
        raise unknown_name("model", str(model), shipped_names())
    if not (path / MANIFEST).is_file() and (path / "checkpoints").is_dir():
        raise ZooError(f"The run in {model} has saved no model yet. Let it go on, or --resume it.")
    if not (path / MANIFEST).is_file():
        raise ZooError(
            f"{model} is not a model folder: there is no {path / MANIFEST}. "
            "Give the --out folder of `zoo train`, or a name from `zoo list`."
        )
    manifest, spec = read_description(path / MANIFEST)
    for name in (*manifest.assets, WEIGHTS):
        if name != Path(name).name or not (path / name).is_file():
            raise ZooError(f"{path} lacks its file {name}. Restore the folder from a copy.")
    assets = {name: (path / name).read_bytes() for name in manifest.assets}
    return ModelFolder(path, manifest, replace(spec, assets=assets))


def read_description(path: Path) -> tuple[Manifest, ModelSpec]:
    """Read the model.json at `path`, and return it with the model's spec, without assets."""
    manifest = _read_manifest(path)
    try:
        family = get_family(manifest.family)
        config = family.config.from_saved(manifest.config)
    except ZooError as error:
        raise ZooError(f"{path}: {error} A newer Text Zoo may have saved it.") from None
    # Release 0.3.0 saved a base's whole path, which must not be copied into an export.
    manifest.config = config.model_dump(mode="json", include=set(manifest.config))
    return manifest, ModelSpec(family, config, {}, manifest.base)


def cache_home() -> Path:
    """Return Text Zoo's folder in the user's cache directory."""
    return platformdirs.user_cache_path("text-zoo")


def _wrap_checkpoint(name: str) -> Path:
    """Return a cached model folder with the checkpoint `name` as its base and no own weights."""
    family = get_family(CHECKPOINT_FAMILY)
    spec = open_checkpoint(family, name)
    assert spec.base
    source = spec.base.model_dump_json().encode() + b"".join(spec.assets.values())
    parent = cache_home() / "checkpoints" / hashlib.sha256(source).hexdigest()[:12]
    path = parent / Path(spec.base.name).name
    if not (path / MANIFEST).is_file():
        write_folder(path, spec, {}, CardText())
    return path


def _read_manifest(path: Path) -> Manifest:
    try:
        fields = json.loads(path.read_bytes())
        version = fields["format_version"]
        if version <= FORMAT_VERSION:
            kind = OnnxManifest if "onnx_format_version" in fields else Manifest
            return kind.model_validate(fields)
    except (ValueError, KeyError, TypeError) as error:
        reason = validation_message(error) if isinstance(error, ValidationError) else repr(error)
        raise ZooError(f"{path} is damaged ({reason}). Restore it from a copy.") from None
    raise ZooError(
        f"{path} has format version {version}, and this Text Zoo reads up to {FORMAT_VERSION}. "
        "Upgrade Text Zoo to open it."
    )


def write_folder(path: Path, spec: ModelSpec, weights: Weights, about: CardText) -> None:
    """Write a model folder: assets, notices, weights, card and model.json, each atomically."""
    write_files(path, spec, weights, about)
    # The manifest comes last, so that a folder with one has every file that it names.
    write_manifest(path, spec, about)


def write_files(path: Path, spec: ModelSpec, weights: Weights, about: CardText) -> None:
    """Write a model folder's assets, notices and weights."""
    path.mkdir(parents=True, exist_ok=True)
    for name, content in spec.assets.items():
        write_atomically(path / name, content)
    write_notices(path, spec, about.data)
    write_arrays(path / WEIGHTS, weights)


def write_manifest(
    path: Path, spec: ModelSpec, about: CardText, metrics: Sequence[Measurement] = ()
) -> None:
    """Write model.json, and the card that follows from it."""
    manifest = Manifest(
        **about.model_dump(include=set(CardText.model_fields)),
        family=spec.family.name,
        config=spec.config.model_dump(mode="json"),
        assets=sorted(spec.assets),
        base=spec.base,
        needs_tensorflow_text=spec.family.needs_tensorflow_text(spec.config),
        metrics=list(metrics),
    )
    write_description(path, path.resolve().name, manifest)


def write_description(path: Path, name: str, manifest: Manifest) -> None:
    """Write the card of the model `name`, and then `manifest` as its model.json."""
    write_atomically(path / "README.md", render_card(name, manifest).encode())
    write_atomically(path / MANIFEST, manifest.model_dump_json(indent=2).encode() + b"\n")
