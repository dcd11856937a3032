"""The ONNX graphs of a model folder. They take their weights from the folder and its base.

The graphs depend on a model's settings and vocabularies, but not on its weights. They lie in the
folder's onnx/ directory or, if that is shipped or cannot be written to, in the user's cache.
"""

import json
import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from zoo.errors import ZooError
from zoo.export.fingerprint import code_digest, spec_digest
from zoo.export.graph_files import file_name, write_converted
from zoo.export.homes import export_home, is_shipped, locked_scratch, prune_cache
from zoo.export.int8_weights import quantize_weights
from zoo.runtime.engine import has_tensorflow, require_tensorflow
from zoo.runtime.options import Runtime
from zoo.storage.folder import ModelFolder
from zoo.storage.weights import Weights, check_fit, inference_weights

log = logging.getLogger(__name__)

DIRECTORY, INDEX = "onnx", "graphs.json"
FORMAT_VERSION = 1  # of the functions' names, inputs and outputs


class FolderGraphs:
    """A model folder's converted functions, with the weights that it had when it was opened."""

    def __init__(self, folder: ModelFolder, runtime: Runtime = "float32") -> None:
        self.spec, self.own_weights = folder.spec, folder.weights()
        directory = current_graphs(folder)
        index = _read_index(directory)
        self.shapes = index["weights"]
        self.quantized = index["quantized"] if runtime == "int8" else {}
        # Reading them now reports a missing base at once, and the first session needs them anyway.
        self._unused: Weights | None = self._read_weights(self._shapes_of(self.shapes))
        try:
            self._graphs = {
                name: (directory / file_name(name, shapes, self.quantized)).read_bytes()
                for name, shapes in self.shapes.items()
            }
        except OSError as error:
            raise ZooError(
                f"{directory} is damaged ({error}). Delete it, and it is built again."
            ) from None

    def __contains__(self, name: str) -> bool:
        return name in self._graphs

    def graph(self, name: str) -> bytes:
        """Return the ONNX file of the function `name`."""
        return self._graphs[name]

    def initializers(self, *names: str) -> Mapping[str, np.ndarray]:
        """Return the functions' weights. After the first call, a base's are read anew.

        A session makes its own copy, so keeping them would nearly double the memory in use.
        """
        if not (shapes := self._shapes_of(names)):
            return {}
        weights, self._unused = self._unused or self._read_weights(shapes), None
        return quantize_weights({path: weights[path] for path in shapes}, self.quantized)

    def _shapes_of(self, functions: Iterable[str]) -> dict[str, list[int]]:
        return {path: shape for name in functions for path, shape in self.shapes[name].items()}

    def _read_weights(self, shapes: Mapping[str, list[int]]) -> Weights:
        lacking = not shapes.keys() <= self.own_weights.keys()
        base = self.spec.family.read_base(self.spec) if lacking else {}
        weights = inference_weights({**base, **self.own_weights})
        check_fit(weights, shapes)
        return weights


def current_graphs(folder: ModelFolder) -> Path:
    """Return the directory with the folder's graphs. They are converted if none are current."""
    prune_cache()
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
    directory, identity = home / DIRECTORY, _identity(folder)
    with locked_scratch(home) as scratch:
        if identity.items() <= _read_index(directory).items():  # another process has just done it
            return directory
        _check_replaceable(directory)
        (new := scratch / "new").mkdir(parents=True)
        index = {**identity, **write_converted(folder.spec, new)}
        (new / INDEX).write_text(json.dumps(index), encoding="utf-8")
        if directory.exists():
            os.rename(directory, scratch / "old")
        return new.rename(directory)


def _check_replaceable(directory: Path) -> None:
    """Refuse a directory that may hold the user's own files, or an export with its weights."""
    names = {path.name for path in directory.glob("*")}
    only_graphs = INDEX in names and all(name.endswith(".onnx") for name in names - {INDEX})
    if directory.is_file() or (names and not only_graphs):
        raise ZooError(
            f"The model's graphs belong in {directory}, which holds other files. Move or delete it."
        )


def _identity(folder: ModelFolder) -> dict[str, object]:
    shared = ("export.conversion", "export.int8_graphs")
    code = code_digest(folder.spec.family.name, ("network", "functions"), shared)
    return {"format_version": FORMAT_VERSION, "model": spec_digest(folder.spec), "code": code}


def _read_index(directory: Path) -> dict:
    try:
        index = dict(json.loads((directory / INDEX).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
    return index if index.keys() >= {"weights", "quantized"} else {}
