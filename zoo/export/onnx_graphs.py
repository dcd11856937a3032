"""The ONNX graphs of a model folder. They take their weights from the folder and its base.

The graphs depend on a model's settings and vocabularies, but not on its weights. They lie in the
folder's onnx/ directory or, if that is shipped or cannot be written to, in the user's cache.
"""

import json
import logging
import os
from collections.abc import Container, Iterable, Mapping
from pathlib import Path

import numpy as np

from zoo.errors import ZooError
from zoo.export.fingerprint import code_digest, spec_digest
from zoo.export.homes import export_home, is_shipped, locked_scratch
from zoo.export.int8_weights import quantize_weights
from zoo.family import ModelSpec
from zoo.runtime.engine import has_tensorflow, require_tensorflow
from zoo.runtime.options import Runtime
from zoo.storage.folder import ModelFolder
from zoo.storage.weights import check_fit, inference_weights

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
        try:
            self._graphs = {
                name: (directory / _file_name(name, shapes, self.quantized)).read_bytes()
                for name, shapes in self.shapes.items()
            }
        except OSError as error:
            raise ZooError(
                f"{directory} is damaged ({error}). Delete it, and it is built again."
            ) from None

    def graph(self, name: str) -> bytes:
        """Return the ONNX file of the function `name`."""
        return self._graphs[name]

    def initializers(self, *names: str) -> Mapping[str, np.ndarray]:
        """Return the functions' weights. A base's are read anew, so that no copy is kept."""
        if not (shapes := {path: s for name in names for path, s in self.shapes[name].items()}):
            return {}
        lacking = not shapes.keys() <= self.own_weights.keys()
        base = self.spec.family.read_base(self.spec) if lacking else {}
        weights = inference_weights({**base, **self.own_weights})
        check_fit(weights, shapes)
        return quantize_weights({path: weights[path] for path in shapes}, self.quantized)


def _file_name(function: str, weights: Iterable[str], quantized: Container[str]) -> str:
    """Name a function's file. One with no weights to quantise serves both runtimes."""
    return function + (".int8.onnx" if any(path in quantized for path in weights) else ".onnx")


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
    directory, identity = home / DIRECTORY, _identity(folder)
    with locked_scratch(home) as scratch:
        if identity.items() <= _read_index(directory).items():  # another process has just done it
            return directory
        (new := scratch / "new").mkdir(parents=True)
        index = {**identity, **_convert(folder.spec, new)}
        (new / INDEX).write_text(json.dumps(index), encoding="utf-8")
        if directory.exists():
            if not (directory / INDEX).exists():
                raise ZooError(f"{directory} is not Text Zoo's. Move it out of the model's folder.")
            os.rename(directory, scratch / "old")
        return new.rename(directory)


def _convert(spec: ModelSpec, directory: Path) -> dict[str, object]:
    """Write each function's graphs, and return their weights' shapes and kinds of quantisation."""
    from zoo.export.conversion import convert_model
    from zoo.export.int8_graphs import find_quantizable, quantize_graph

    models, shapes = convert_model(spec), {}
    quantized = find_quantizable(models.values()) if spec.family.has_int8 else {}
    for name, model in models.items():
        shapes[name] = {t.name: list(t.dims) for t in model.graph.initializer if t.external_data}
        for kinds in ({}, quantized):
            path = directory / _file_name(name, shapes[name], kinds)
            path.write_bytes(quantize_graph(model, kinds).SerializeToString())
    return {"weights": shapes, "quantized": quantized}


def _identity(folder: ModelFolder) -> dict[str, object]:
    shared = ("export.conversion", "export.int8_graphs")
    code = code_digest(folder.spec.family.name, ("network", "functions"), shared)
    return {"format_version": FORMAT_VERSION, "model": spec_digest(folder.spec), "code": code}


def _read_index(directory: Path) -> dict:
    try:
        return dict(json.loads((directory / INDEX).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
