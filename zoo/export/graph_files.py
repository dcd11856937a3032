"""Writing a model's converted graphs as files, without bringing TensorFlow into this process.

Importing TensorFlow prints notes, takes a gigabyte for good and is unsafe before a fork. So unless
it is running here already, another interpreter converts the model.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Container, Iterable
from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.family import ModelSpec, get_family
from zoo.storage.folder import PACKAGE

_IMPORTING_PROCESS = os.getpid()


def file_name(function: str, weights: Iterable[str], quantized: Container[str]) -> str:
    """Name a function's file. One with no weights to quantise serves both runtimes."""
    return function + (".int8.onnx" if any(path in quantized for path in weights) else ".onnx")


def write_converted(spec: ModelSpec, directory: Path) -> dict[str, Any]:
    """Write each function's graphs, and return their weights' shapes and kinds of quantisation."""
    if "tensorflow" in sys.modules and os.getpid() == _IMPORTING_PROCESS:
        return _write(spec, directory)
    # The working directory may be a model folder, from which nothing must be imported.
    search = [path for path in sys.path if path]
    if str(PACKAGE.parent) not in search:
        search.insert(0, str(PACKAGE.parent))
    finished = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps((spec.family.name, spec.config, dict(spec.assets), directory)),
        env={**os.environ, "PYTHONPATH": os.pathsep.join(search)},
        capture_output=True,
    )
    if finished.returncode:
        reason = finished.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ZooError(f"The conversion to ONNX ended with status {finished.returncode}: {reason}")
    if isinstance(result := pickle.loads(finished.stdout), Exception):
        raise result
    return result


def _write(spec: ModelSpec, directory: Path) -> dict[str, Any]:
    from zoo.export.conversion import convert_model
    from zoo.export.int8_graphs import find_quantizable, quantize_graph

    models, shapes = convert_model(spec), {}
    quantized = find_quantizable(models.values()) if spec.has_int8 else {}
    for name, model in models.items():
        shapes[name] = {t.name: list(t.dims) for t in model.graph.initializer if t.external_data}
        for kinds in ({}, quantized):
            path = directory / file_name(name, shapes[name], kinds)
            path.write_bytes(quantize_graph(model, kinds).SerializeToString())
    return {"weights": shapes, "quantized": quantized}


def _main() -> None:
    """Do the work of `write_converted` for a parent process."""
    family, config, assets, directory = pickle.load(sys.stdin.buffer)
    with os.fdopen(os.dup(1), "wb") as parent:
        os.dup2(2, 1)  # libraries print too
        try:
            pickle.dump(_write(ModelSpec(get_family(family), config, assets), directory), parent)
        except (ZooError, OSError) as error:
            pickle.dump(error, parent)


if __name__ == "__main__":
    _main()
