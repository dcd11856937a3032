"""SavedModel exports, in TensorFlow Serving's layout of numbered versions."""

import hashlib
import importlib.metadata
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from zoo.errors import ZooError
from zoo.io.files import reporting_full_disk
from zoo.runtime.options import Runtime
from zoo.storage.folder import MANIFEST, PACKAGE, WEIGHTS, ModelFolder, cache_home
from zoo.storage.manifest import Manifest
from zoo.storage.notices import write_notices

log = logging.getLogger(__name__)

# TensorFlow Serving ignores what it does not know in assets.extra/.
FINGERPRINT = "assets.extra/zoo_fingerprint.txt"
DESCRIPTION = f"assets.extra/{MANIFEST}"  # so that an export can be served without its folder
INT8 = "assets.extra/int8"
UNFINISHED, LOCK = ".export", ".export.lock"


def fingerprint(folder: ModelFolder) -> str:
    """Hash everything that decides an export's answers: settings, assets, weights and code."""
    spec = folder.spec
    parts = [spec.config.model_dump_json().encode(), (folder.path / WEIGHTS).read_bytes()]
    parts += [spec.assets[name] for name in sorted(spec.assets)]
    parts += [spec.base.sha256.encode()] if spec.base else []
    parts += [path.read_bytes() for path in sorted(PACKAGE.rglob("*.py"))]
    parts += [importlib.metadata.version(name).encode() for name in ("tensorflow", "keras")]
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def versions(directory: Path) -> dict[Path, int]:
    """Map each numbered export in `directory` to its number, newest first."""
    found = {path: int(path.name) for path in directory.glob("[0-9]*") if path.name.isdecimal()}
    return dict(sorted(found.items(), key=lambda each: -each[1]))


def export_home(folder: ModelFolder) -> Path:
    """Return the directory for a model's exports.

    This is the model's own folder or, if that is installed or read-only, one in the user's cache.
    """
    if not folder.path.is_relative_to(PACKAGE) and os.access(folder.path, os.W_OK):
        return folder.path
    place = hashlib.sha256(os.fsencode(folder.path)).hexdigest()[:12]
    return cache_home() / f"{folder.name}-{place}"


def is_current(folder: ModelFolder, version: Path) -> bool:
    """Return whether the export `version` matches the folder's present fingerprint."""
    return _has_fingerprint(version, fingerprint(folder))


def _has_fingerprint(version: Path, stamp: str) -> bool:
    return (version / FINGERPRINT).is_file() and (
        version / FINGERPRINT
    ).read_bytes() == stamp.encode()


def matching_exports(folder: ModelFolder) -> list[Path]:
    """Return the folder's up-to-date exports, newest first. Build one if there is none."""
    wanted, home = fingerprint(folder), export_home(folder)

    def find() -> list[Path]:
        return [
            path
            for path in versions(folder.path) | versions(home)
            if _has_fingerprint(path, wanted)
        ]

    if found := find():
        return found
    log.info("Building the export of %s. This happens once.", folder.name)
    with _export_lock(home):
        return find() or [_add_version(folder, home)]  # another process may have just built it


def current_export(folder: ModelFolder, runtime: Runtime = "float32") -> Path:
    """Return the path of an up-to-date export that supports `runtime`, building it if needed."""
    found = matching_exports(folder)
    if runtime == "float32":
        return found[0]
    for version in found:
        if (version / INT8).exists() or os.access(version.parent, os.W_OK):
            add_int8(folder, version)
            return version
    return export(folder, export_home(folder), runtime)


def export(folder: ModelFolder, directory: Path, runtime: Runtime = "float32") -> Path:
    """Export the model to `directory/<next number>/`, and return that path."""
    with _export_lock(directory):
        return _add_version(folder, directory, runtime)


@contextmanager
def _export_lock(directory: Path) -> Iterator[None]:
    """Lock `directory` for an export, and clear its scratch folder before and after."""
    directory.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(directory / LOCK), reporting_full_disk(directory):
        shutil.rmtree(directory / UNFINISHED, ignore_errors=True)  # what a killed process left
        try:
            yield
        finally:
            shutil.rmtree(directory / UNFINISHED, ignore_errors=True)


def _add_version(folder: ModelFolder, directory: Path, runtime: Runtime = "float32") -> Path:
    """Build an export in a scratch folder, rename it to the next number and return its path."""
    # Hash first: if training replaces the weights meanwhile, the export counts as stale.
    stamp, scratch = fingerprint(folder), directory / UNFINISHED
    _save_float32(folder, scratch)
    (scratch / FINGERPRINT).parent.mkdir()
    (scratch / FINGERPRINT).write_text(stamp)
    (scratch / DESCRIPTION).write_bytes(folder.manifest.model_dump_json(indent=2).encode())
    write_notices((scratch / DESCRIPTION).parent, folder.spec)
    if runtime == "int8":
        _save_int8(folder, scratch / INT8)
    return scratch.rename(directory / str(max(versions(directory).values(), default=0) + 1))


def add_int8(folder: ModelFolder, version: Path) -> None:
    """Give an export of `folder` its int8 runtime, unless it has one."""
    if (version / INT8).exists():
        return
    log.info("Building the int8 runtime of %s. This happens once.", folder.name)
    with _export_lock(version.parent):
        if not (version / INT8).exists():
            _save_int8(folder, version.parent / UNFINISHED)
            (version.parent / UNFINISHED).rename(version / INT8)


def _inference_network(folder: ModelFolder) -> tuple[Any, list[Any]]:
    """Build the network with its adapters merged. Return it and the weights that it still uses."""
    import keras

    from zoo.layers.lora import merge_adapters
    from zoo.layers.traversal import sublayers

    network = folder.network()
    weights = merge_adapters(network)
    for layer in sublayers(network):
        if hasattr(layer, "use_cudnn"):  # traced on a GPU machine, it would not run on a CPU
            layer.use_cudnn = False
        if isinstance(layer, keras.layers.LSTMCell):  # it would draw its masks, only to ignore them
            layer.recurrent_dropout = 0.0
    return network, weights


def _save_float32(folder: ModelFolder, path: Path) -> None:
    network, weights = _inference_network(folder)
    graph = folder.spec.graph(network)
    graph.save(path, [weight.value for weight in weights])


def _save_int8(folder: ModelFolder, path: Path) -> None:
    from zoo.export import int8

    network, _ = _inference_network(folder)
    int8.save(lambda: folder.spec.graph(network), path)


def load_export(manifest: Manifest, path: Path, runtime: Runtime = "float32") -> Any:
    """Load the SavedModel at `path` for `runtime`. Raise a ZooError if it is damaged."""
    import tensorflow as tf

    if manifest.needs_tensorflow_text:
        import tensorflow_text  # noqa: F401  (registers its ops)

    try:
        if runtime == "int8":
            from zoo.export import int8

            return int8.load(path / INT8)
        return tf.saved_model.load(str(path))
    except (OSError, IndexError, ValueError, tf.errors.OpError) as error:
        reason = str(error).strip().partition("\n")[0][:200]
        raise ZooError(
            f"The export {path} is damaged ({reason}). Delete it, and it is built again."
        ) from None
