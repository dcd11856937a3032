"""ONNX exports: folders that hold a model's graphs and all its weights, for one runtime.

Each graph points at its weights by their offsets in weights.safetensors. Any ONNX Runtime thus
opens it as it is, and the graphs share one copy.
"""

import json
import os
import weakref
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors

from zoo.errors import ZooError
from zoo.export.homes import new_folder
from zoo.export.onnx_graphs import DIRECTORY, FORMAT_VERSION, INDEX, FolderGraphs
from zoo.runtime.engine import require_tensorflow
from zoo.runtime.options import Runtime
from zoo.storage.folder import WEIGHTS, ModelFolder, OnnxManifest, write_description, write_files


class ExportedGraphs:
    """The graphs and weights of an ONNX export. They stay readable if the folder is deleted."""

    def __init__(self, path: Path, manifest: OnnxManifest) -> None:
        if (version := manifest.onnx_format_version) != FORMAT_VERSION:
            advice = "Upgrade Text Zoo" if version > FORMAT_VERSION else "Export the model again"
            raise ZooError(
                f"{path} is an ONNX export of format version {version}, and this Text Zoo runs "
                f"version {FORMAT_VERSION}. {advice}."
            )
        try:
            self._weight_names = json.loads((path / INDEX).read_bytes())["weights"]
            self._graphs = {n: (path / f"{n}.onnx").read_bytes() for n in self._weight_names}
            self._path, self._descriptor = path, os.open(path / WEIGHTS, os.O_RDONLY)
            weakref.finalize(self, os.close, self._descriptor)
            self._first_stamp = self._stamp()
            # Mapped pages would stay in memory beside the sessions' own copies.
            self._file = safetensors.safe_open(path / WEIGHTS, "np", backend="pread")
            if lacking := set().union(*self._weight_names.values()) - set(self._file.keys()):
                raise ValueError(f"it lacks {min(lacking)}")
        except (OSError, ValueError, LookupError, TypeError, safetensors.SafetensorError) as error:
            raise ZooError(f"{path} is damaged ({error}). Export the model again.") from None

    def __contains__(self, name: str) -> bool:
        return name in self._graphs

    def graph(self, name: str) -> bytes:
        """Return the ONNX file of the function `name`."""
        return self._graphs[name]

    def initializers(self, name: str) -> Mapping[str, np.ndarray]:
        """Read the function's weights."""
        if self._stamp() != self._first_stamp:  # the open file has been written over in place
            raise ZooError(f"{self._path} has changed since the model was loaded. Load it again.")
        return {key: self._file.get_tensor(key) for key in self._weight_names[name]}

    def _stamp(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns


def export(folder: ModelFolder, directory: Path, runtime: Runtime) -> None:
    """Write the model for `runtime` to a new or empty `directory`, whole or not at all."""
    require_tensorflow("Exporting")
    import onnx

    runtime = folder.choose_runtime(runtime)
    if directory.resolve() == (folder.path / DIRECTORY).resolve():
        raise ZooError(f"The model keeps its own graphs in {directory}. Give --to another folder.")
    with new_folder(directory) as scratch:
        graphs, names = FolderGraphs(folder, runtime), dict[str, list[str]]()
        write_files(scratch, folder.spec, graphs.initializers(*graphs.shapes), folder.manifest)
        places = _byte_ranges(scratch / WEIGHTS)
        for name in graphs.shapes:
            model = onnx.load_from_string(graphs.graph(name))
            tensors = [tensor for tensor in model.graph.initializer if tensor.external_data]
            for tensor in tensors:
                del tensor.external_data[:]
                for key, value in {"location": WEIGHTS, **places[tensor.name]}.items():
                    tensor.external_data.add(key=key, value=str(value))
            (scratch / f"{name}.onnx").write_bytes(model.SerializeToString())
            names[name] = [tensor.name for tensor in tensors]
        (scratch / INDEX).write_text(json.dumps({"weights": names}), encoding="utf-8")
        write_description(scratch, directory.resolve().name, _manifest(folder, runtime))


def _manifest(folder: ModelFolder, runtime: Runtime) -> OnnxManifest:
    manifest = OnnxManifest.model_validate(
        {**dict(folder.manifest), "onnx_format_version": FORMAT_VERSION, "runtime": runtime}
    )
    note = f"This is an ONNX export in {runtime}. It holds all the weights, and only predicts."
    if manifest.metrics and runtime == "int8":
        note += " The metrics were measured in float32."
    manifest.summary = f"{manifest.summary or folder.spec.family.summary}\n\n{note}"
    return manifest


def _byte_ranges(path: Path) -> dict[str, dict[str, int]]:
    """Return the offset and length of each array in a safetensors file, from its header."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    ranges = {name: entry["data_offsets"] for name, entry in header.items()}
    return {name: {"offset": start + a, "length": b - a} for name, (a, b) in ranges.items()}
