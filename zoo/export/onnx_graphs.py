"""The ONNX graphs of a model folder. They take their weights from the folder and its base.

The graphs depend on a model's settings and vocabularies, but not on its weights. They lie in the
folder's onnx/ directory or, if that is shipped or cannot be written to, in the user's cache.
"""

import json
import logging
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from zoo.errors import ZooError
from zoo.export.fingerprint import code_digest, spec_digest
from zoo.export.homes import export_home, is_shipped, locked_scratch
from zoo.runtime.engine import has_tensorflow, require_tensorflow
from zoo.storage.folder import ModelFolder
from zoo.storage.weights import check_fit, inference_weights

log = logging.getLogger(__name__)

DIRECTORY, INDEX = "onnx", "graphs.json"
FORMAT_VERSION = 1  # of the functions' names, inputs and outputs


class FolderGraphs:
    """A model folder's converted functions, with the weights that it had when it was opened."""

    def __init__(self, folder: ModelFolder) -> None:
        self.spec, self.own_weights = folder.spec, folder.weights()
        directory = current_graphs(folder)
        self.shapes = _read_index(directory)["weights"]
        self._graphs = {name: (directory / f"{name}.onnx").read_bytes() for name in self.shapes}

    def graph(self, name: str) -> bytes:
        """Return the ONNX file of the function `name`."""
        return self._graphs[name]

    def initializers(self, name: str) -> Mapping[str, np.ndarray]:
        """Return the function's weights. A base's are read anew, so that no copy is kept."""
        if not (shapes := self.shapes[name]):
            return {}
        lacking = not shapes.keys() <= self.own_weights.keys()
        base = self.spec.family.read_base(self.spec) if lacking else {}
        weights = inference_weights({**base, **self.own_weights})
        check_fit(weights, shapes)
        return {path: weights[path] for path in shapes}


def current_graphs(folder: ModelFolder) -> Path:
    """Return the directory with the folder's graphs. They are converted if none are current."""
    wanted = _identity(folder)
    # A shipped model's own graphs are only ever written by its recipe, or by `make graphs`.
    home = export_home(folder, in_cache=is_shipped(folder))
    candidates = [folder.path / DIRECTORY, home / DIRECTORY]
    if not has_tensorflow():  # it cannot convert, and graphs of the same format still answer right
        del wanted["code"]
    for directory in candidates:
        if wanted.items() <= _read_index(directory).items():
            return directory
    require_tensorflow(
        f"{folder.path} has no current ONNX graphs. Converting it, which happens once,"
    )
    log.info("Converting %s to ONNX. This happens once.", folder.name)
    return write_graphs(folder, home)


def write_graphs(folder: ModelFolder, home: Path) -> Path:
    """Convert the model into `home`/onnx, which replaces any earlier graphs, and return that."""
    from zoo.export.conversion import convert_model

    directory, identity = home / DIRECTORY, _identity(folder)
    with locked_scratch(home) as scratch:
        if identity.items() <= _read_index(directory).items():  # another process has just done it
            return directory
        (new := scratch / "new").mkdir(parents=True)
        shapes = {}
        for name, model in convert_model(folder.spec).items():
            (new / f"{name}.onnx").write_bytes(model.SerializeToString())
            shapes[name] = {
                t.name: list(t.dims) for t in model.graph.initializer if t.external_data
            }
        (new / INDEX).write_text(json.dumps({**identity, "weights": shapes}), encoding="utf-8")
        if directory.exists():
            if not (directory / INDEX).exists():
                raise ZooError(f"{directory} is not Text Zoo's. Move it out of the model's folder.")
            os.rename(directory, scratch / "old")
        return new.rename(directory)


def _identity(folder: ModelFolder) -> dict[str, object]:
    code = code_digest(folder.spec.family.name, ("network", "functions"), ("export.conversion",))
    return {"format_version": FORMAT_VERSION, "model": spec_digest(folder.spec), "code": code}


def _read_index(directory: Path) -> dict:
    try:
        return dict(json.loads((directory / INDEX).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
