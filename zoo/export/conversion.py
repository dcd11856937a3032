"""Converting a model's functions from TensorFlow to ONNX graphs, which hold no weights."""

import logging.handlers
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import keras
import onnx
import tensorflow as tf
from tf2onnx.optimizer import IdentityOptimizer, optimize_graph
from tf2onnx.tfonnx import process_tf_graph

from zoo.export import onnx_handlers
from zoo.family import ModelSpec
from zoo.layers.fusion import MICROSOFT, recording_fused_ops
from zoo.layers.inference import prepare_for_inference
from zoo.runtime.backend import Arrays, Function
from zoo.runtime.tensorflow_engine import tensor_specs

OPSET = 18
# The others are slow, and ONNX Runtime does their work when it loads a graph.
_OPTIMIZERS = {"remove_identity": IdentityOptimizer}


def convert_model(spec: ModelSpec) -> dict[str, onnx.ModelProto]:
    """Convert each of the model's functions. No trained or pretrained weights are read."""
    network = spec.family.module("network").build_network(spec.config, spec.assets)
    weights = prepare_for_inference(network)
    return {name: convert(name, each, weights) for name, each in spec.functions(network).items()}


def convert(name: str, function: Function, weights: Sequence[keras.Variable]) -> onnx.ModelProto:
    """Convert one function. The weights that it uses become external initializers, named by path.

    An output that has the name of an input gets the prefix "new_".
    """

    def stateless(inputs: Arrays, values: list[tf.Tensor]) -> Arrays:
        with keras.StatelessScope(zip(weights, values, strict=True)):
            return function.run(inputs)

    weight_specs = [tf.TensorSpec(weight.shape, weight.dtype) for weight in weights]
    with recording_fused_ops() as fused:
        traced = tf.function(stateless, autograph=False).get_concrete_function(
            tensor_specs(function.inputs), weight_specs
        )
    if traced.captured_inputs:
        raise RuntimeError(f"{name} uses a tensor or variable that is not a weight of its network.")
    inputs = [*sorted(function.inputs), *(weight.path for weight in weights)]
    outputs = [f"new_{key}" if key in inputs else key for key in sorted(traced.structured_outputs)]
    tensors = [tensor.name for tensor in (*traced.inputs, *traced.outputs)]
    with _raising_logged_errors(), tf.Graph().as_default() as graph:
        tf.import_graph_def(traced.graph.as_graph_def(add_shapes=True), name="")
        converted = process_tf_graph(
            graph,
            opset=OPSET,
            extra_opset=[onnx.helper.make_opsetid(MICROSOFT, 1)],
            custom_op_handlers=onnx_handlers.handlers(fused),
            input_names=tensors[: len(inputs)],
            output_names=tensors[len(inputs) :],
            tensors_to_rename=dict(zip(tensors, inputs + outputs, strict=True)),
        )
    model = optimize_graph(converted, False, _OPTIMIZERS).make_model(name)
    _declare_weights(model.graph, {weight.path: weight for weight in weights})
    return model


@contextmanager
def _raising_logged_errors() -> Iterator[None]:
    """Raise what tf2onnx only logs, such as an operation that it cannot convert."""
    logger, handler = logging.getLogger("tf2onnx"), logging.handlers.BufferingHandler(sys.maxsize)
    handler.setLevel(logging.ERROR)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
    if handler.buffer:
        raise RuntimeError(f"The conversion to ONNX failed: {handler.buffer[0].getMessage()}")


def _declare_weights(graph: onnx.GraphProto, weights: Mapping[str, keras.Variable]) -> None:
    """Turn the inputs that stand for weights into initializers, and drop those that are unused."""
    used = _used_names(graph)
    for value in [each for each in graph.input if each.name in weights]:
        graph.input.remove(value)
        if value.name in used:
            graph.initializer.append(external_tensor(value.name, weights[value.name].shape))


def external_tensor(name: str, shape: Sequence[int], kind: int = onnx.TensorProto.FLOAT) -> Any:
    """Declare an initializer whose values are supplied when the graph is loaded."""
    tensor = onnx.TensorProto(name=name, data_type=kind, dims=shape)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights")
    return tensor


def _used_names(graph: onnx.GraphProto) -> set[str]:
    """Return the inputs of all nodes, including those in the bodies of loops and branches."""
    bodies = (a.g for node in graph.node for a in node.attribute if a.HasField("g"))
    return {name for node in graph.node for name in node.input}.union(*map(_used_names, bodies))
