"""Running signatures that belong to no model on either engine."""

from types import SimpleNamespace

from zoo.export.conversion import convert
from zoo.runtime.onnx_engine import OnnxBackend
from zoo.runtime.tensorflow_engine import TensorFlowBackend, TensorFlowEngine

ENGINES = ("onnx", "tensorflow")


def signatures_on(engine, functions, build):
    """Return the signatures that `build(backend)` makes around `functions`, which have no weights."""
    if engine == "tensorflow":
        backend = TensorFlowBackend(functions)
        return TensorFlowEngine(build(backend), backend)
    graphs = SimpleNamespace(
        graph=lambda name: convert(name, functions[name], []).SerializeToString(),
        initializers=lambda name: {},
    )
    return build(OnnxBackend(graphs, threads=1))
