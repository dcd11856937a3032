"""Writing SavedModel exports, in TensorFlow Serving's layout of numbered versions."""

import importlib.metadata
import logging
import shutil
from pathlib import Path

from zoo.export.fingerprint import code_digest, digest, spec_digest
from zoo.export.homes import (
    FINGERPRINT,
    FINGERPRINT_PREFIX,
    export_home,
    is_shipped,
    locked_scratch,
    prune_cache,
)
from zoo.runtime.engine import require_tensorflow
from zoo.storage.folder import MANIFEST, WEIGHTS, ModelFolder, cache_home
from zoo.storage.notices import write_notices
from zoo.tokenizers import KINDS

log = logging.getLogger(__name__)

DESCRIPTION = f"assets.extra/{MANIFEST}"  # so that an export can be served without its folder

_SHARED_CODE = (
    *("export.saved_model", "runtime.tensorflow_engine"),
    *(f"tokenizers.{in_graph.partition(':')[0]}" for in_graph, _ in KINDS.values()),
)


def fingerprint(folder: ModelFolder) -> str:
    """Digest all that decides an export's answers: settings, assets, weights and code."""
    spec = folder.spec
    code = code_digest(spec.family.name, ("network", "functions", "signatures"), _SHARED_CODE)
    versions = map(importlib.metadata.version, ("tensorflow", "keras"))
    texts = [spec_digest(spec), code, spec.base.sha256 if spec.base else "", *versions]
    return FINGERPRINT_PREFIX + digest(
        [(folder.path / WEIGHTS).read_bytes(), *map(str.encode, texts)]
    )


def versions(directory: Path) -> dict[Path, int]:
    """Return the numbered exports in `directory` with their numbers, newest first."""
    found = {path: int(path.name) for path in directory.glob("[0-9]*") if path.name.isdecimal()}
    return dict(sorted(found.items(), key=lambda each: -each[1]))


def is_current(folder: ModelFolder, version: Path) -> bool:
    """Say whether the export in `version` is of the folder as it is now."""
    return _read_fingerprint(version) == fingerprint(folder)


def _read_fingerprint(version: Path) -> str | None:
    path = version / FINGERPRINT
    return path.read_text(encoding="latin-1") if path.is_file() else None


def matching_exports(folder: ModelFolder) -> list[Path]:
    """Return the exports of the folder as it is now, newest first. If there is none, build one."""
    folder.choose_runtime("savedmodel")
    require_tensorflow("A SavedModel")
    prune_cache()
    wanted, home = fingerprint(folder), export_home(folder)

    def find() -> list[Path]:
        return [p for p in versions(folder.path) | versions(home) if _read_fingerprint(p) == wanted]

    if found := find():
        return found
    log.info("Building the export of %s. This happens once.", folder.name)
    with locked_scratch(home) as scratch:
        if found := find():  # another process has just built it
            return found
        built = _add_version(folder, home, scratch)
        # In a user's own folder, an earlier version is the way back from a bad update.
        if is_shipped(folder) or home.is_relative_to(cache_home()):
            for stale in versions(home):
                if _read_fingerprint(stale) not in (None, _read_fingerprint(built)):
                    shutil.rmtree(stale, ignore_errors=True)
        return [built]


def export(folder: ModelFolder, directory: Path) -> Path:
    """Write the model into `directory`, as its next numbered version, and return that path."""
    folder.choose_runtime("savedmodel")
    require_tensorflow("A SavedModel")
    with locked_scratch(directory) as scratch:
        return _add_version(folder, directory, scratch)


def _add_version(folder: ModelFolder, directory: Path, scratch: Path) -> Path:
    # This comes first: if training replaces the weights meanwhile, the export counts as stale.
    stamp = fingerprint(folder)
    _save(folder, scratch)
    (scratch / FINGERPRINT).parent.mkdir()
    (scratch / FINGERPRINT).write_text(stamp)
    (scratch / DESCRIPTION).write_bytes(folder.manifest.model_dump_json(indent=2).encode())
    write_notices((scratch / DESCRIPTION).parent, folder.spec, folder.manifest.data)
    return scratch.rename(directory / str(max(versions(directory).values(), default=0) + 1))


def _save(folder: ModelFolder, path: Path) -> None:
    """Save the bare variables, and not the Keras model, which would store each a second time."""
    import tensorflow as tf

    from zoo.layers.inference import prepare_for_inference

    network, root = folder.network(), tf.Module()
    root.weights = [weight.value for weight in prepare_for_inference(network)]
    engine = folder.spec.trace(network)
    root.resources = engine.owner.resources
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(root, str(path), signatures=dict(engine.traced), options=options)
